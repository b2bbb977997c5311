"""Parking a stream, so that the driver can look at it before it decides what comes next.

The runtime keeps each batch on the worker that made it. A summary depends on the rows that are
held, and not on the order in which they came.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from flowmr import pickling
from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.memory.spill import Backlog
from flowmr.operators.protocols import MaterializingReducer, Route

_SAMPLE_ROWS = 4096
_SAMPLE_BYTES = 2 << 20
_FEWEST_SAMPLED = 32
# A prime, so that the sample does not fall into step with records that alternate.
_THINNING = 7


class Preparation(Protocol):
    """Work that is done to records before they are held."""

    def open(self, context: Context) -> Callable[[Batch], Records]:
        """Gives what is held for a batch: for each record, a tuple that begins with its rank."""

    def key_of(self, held: Any) -> Any:
        """The part of one held item that belongs in the sample."""


@dataclass(frozen=True)
class Summary:
    records: int
    # About what they take in memory.
    nbytes: int
    # With a preparation: the ranks and keys of some records, each standing for `weight` records.
    sample: list[tuple[int, Any]]
    weight: int


@dataclass(frozen=True)
class Materialize:
    label: Label
    prepare: Preparation | None = None

    def combiner(self, context: Context, side: int) -> _Preparer:
        return _Preparer(self.prepare.open(context) if self.prepare else None)

    def route(self, context: Context) -> Route:
        return lambda batch, reducers: [(context.worker % reducers, batch)]

    def reducer(self, context: Context) -> MaterializingReducer:
        return _Materializer(
            context, _Sample(self.label, self.prepare.key_of) if self.prepare else None
        )

    def explain(self, options: Options) -> str:
        return f"{self.label}  [held, to be {'sampled' if self.prepare else 'measured'}]"


@dataclass(frozen=True)
class _Preparer:
    prepare: Callable[[Batch], Records] | None

    def add(self, batch: Batch) -> Iterable[Batch]:
        return [batch.derive(self.prepare(batch)) if self.prepare and len(batch) else batch]

    def flush(self) -> Iterable[Batch]:
        return ()


class _Materializer(MaterializingReducer):
    """The reducer of a `Materialize`: it gives back the batches that it took."""

    def __init__(self, context: Context, sample: _Sample | None) -> None:
        self._backlog = Backlog(context)
        self._sample = sample

    def add(self, batch: Batch) -> None:
        if self._sample:
            self._sample.add(batch)
        self._backlog.append(batch)

    def summary(self) -> Summary:
        sample, weight = (self._sample.keys(), self._sample.stride) if self._sample else ([], 1)
        return Summary(self._backlog.records, self._backlog.weight, sample, weight)

    def drain(self) -> Iterator[Batch]:
        return self._backlog.drain()

    def save(self) -> Iterator[Batch]:
        return iter(self._backlog)


class _Sampled(NamedTuple):
    rank: int
    key: Any
    weight: int


class _Sample:
    """The keys of the rows whose rank is a multiple of a stride, which grows to keep them few."""

    def __init__(self, label: Label, key_of: Callable[[Any], Any]) -> None:
        self._label = label
        self._key_of = key_of
        self._rows: list[_Sampled] = []
        self._weight = 0
        self.stride = 1

    def add(self, batch: Batch) -> None:
        # A batch that an epoch saved has been stamped anew, so its own rank is not its rows'.
        first = batch.records[0][0] if batch else 0
        row = -first % self.stride
        while row < len(batch):
            key = self._key_of(batch.records[row])
            self._rows.append(_Sampled(first + row, key, estimate_bytes([key])))
            self._weight += self._rows[-1].weight
            if self._is_too_large():
                self._thin()
            row += self.stride - (first + row) % self.stride

    def keys(self) -> list[tuple[int, Any]]:
        keys = [(each.rank, each.key) for each in self._rows]
        try:
            pickling.dumps(keys)  # They go to the driver in a reply, which could name no step.
        except Exception as error:
            advice = "Keys must be picklable. Use a number, a string or a flat tuple."
            raise self._label.failure(error, advice=advice) from error
        return keys

    def _is_too_large(self) -> bool:
        return len(self._rows) > (_FEWEST_SAMPLED if self._weight > _SAMPLE_BYTES else _SAMPLE_ROWS)

    def _thin(self) -> None:
        self.stride *= _THINNING
        self._rows = [each for each in self._rows if each.rank % self.stride == 0]
        self._weight = sum(each.weight for each in self._rows)
