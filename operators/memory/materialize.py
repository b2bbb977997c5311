"""Materializing a stream, so that the driver can measure it before it plans what comes next.

Each batch stays on the worker that made it. A summary depends only on the rows, and not on the
order in which they came.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from flowmr import pickling
from flowmr.batch import Batch, Records
from flowmr.batch_limits import MAX_BATCH_BYTES
from flowmr.config.options import Options
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.memory.spill import SpillableQueue
from flowmr.operators.protocols import Combiner, MaterializingReducer, Route
from flowmr.structs import struct

# The driver sorts the samples of all the workers, so they share a number of rows, within bounds.
_TOTAL_SAMPLE_ROWS = 8192
_SAMPLE_ROWS_BOUNDS = 512, 4096
_SAMPLE_BYTES = 2 << 20
_MIN_SAMPLE_ROWS = 32
# A prefix of a long key bounds a range as well. It is no row's key, so it has no row's rank.
_MAX_KEY_LENGTH, _NO_RANK = 32 << 10, (1 << 63) - 1
# A prime, so that the sample does not fall into step with records that alternate.
_STRIDE_FACTOR = 7


class Preparation(Protocol):
    """Work that is done to records before they are stored."""

    def open(self, context: Context) -> Callable[[Batch], Records]:
        """A function that gives a tuple for each record of a batch, starting with its rank."""

    def key_of(self, stored: Any) -> Any:
        """The part of one stored tuple that belongs in the sample."""


@struct(frozen=True)
class Summary:
    """What one reducer has stored. Checkpoints keep these by field name."""

    records: int
    # About what they take in memory.
    nbytes: int
    # With a preparation: the ranks and keys of some records, each standing for `weight` records.
    sample: list[tuple[int, Any]]
    weight: int


@struct(frozen=True)
class Materialize:
    """An exchange that stores its input, and moves nothing between workers."""

    label: Label
    prepare: Preparation | None = None

    def combiner(self, context: Context, side: int) -> _PreparingCombiner:
        return _PreparingCombiner(self.prepare.open(context) if self.prepare else None)

    def route(self, context: Context) -> Route:
        return lambda batch, reducers: [(context.worker % reducers, batch)]

    def reducer(self, context: Context) -> MaterializingReducer:
        if not self.prepare:
            return _Materializer(context, None)
        return _Materializer(context, _KeySample(self.label, self.prepare.key_of, context.workers))

    def explain(self, options: Options) -> str:
        return f"{self.label}  [held, to be {'sampled' if self.prepare else 'measured'}]"


@struct(frozen=True)
class _PreparingCombiner(Combiner):
    prepare: Callable[[Batch], Records] | None

    def add(self, batch: Batch) -> Iterable[Batch]:
        return [batch.derive(self.prepare(batch)) if self.prepare and len(batch) else batch]


class _Materializer(MaterializingReducer):
    """The reducer of a `Materialize`: it gives back the batches that it took."""

    def __init__(self, context: Context, sample: _KeySample | None) -> None:
        self._queue = SpillableQueue(context)
        self._sample = sample

    def add(self, batch: Batch) -> None:
        if self._sample:
            self._sample.add(batch)
        self._queue.append(batch)

    def summary(self) -> Summary:
        sample, weight = (self._sample.keys(), self._sample.stride) if self._sample else ([], 1)
        return Summary(self._queue.records, self._queue.nbytes, sample, weight)

    def drain(self) -> Iterator[Batch]:
        return self._queue.drain()

    def save(self) -> Iterator[Batch]:
        return iter(self._queue)


class _SampledKey(NamedTuple):
    rank: int
    key: Any
    nbytes: int
    is_prefix: bool


class _KeySample:
    """The keys of the rows whose rank is a multiple of a stride, which grows to keep them few."""

    def __init__(self, label: Label, key_of: Callable[[Any], Any], workers: int) -> None:
        self._label = label
        self._key_of = key_of
        least, most = _SAMPLE_ROWS_BOUNDS
        self._max_rows = min(max(least, _TOTAL_SAMPLE_ROWS // workers), most)
        self._rows: list[_SampledKey] = []
        self._nbytes = 0
        self.stride = 1

    def add(self, batch: Batch) -> None:
        # Read the rank from the first row: a batch restored from a checkpoint has a new `rank`.
        first = batch.records[0][0] if batch else 0
        while len(self._rows) + len(batch) // self.stride > self._max_rows:
            self._thin()
        row = -first % self.stride
        while row < len(batch):
            key = self._key_of(batch.records[row])
            if is_prefix := type(key) in (str, bytes) and len(key) > _MAX_KEY_LENGTH:
                key = key[:_MAX_KEY_LENGTH]
            self._rows.append(_SampledKey(first + row, key, estimate_bytes([key]), is_prefix))
            self._nbytes += self._rows[-1].nbytes
            if self._is_too_large():
                self._thin()
            row += self.stride - (first + row) % self.stride

    def keys(self) -> list[tuple[int, Any]]:
        keys = [(_NO_RANK if each.is_prefix else each.rank, each.key) for each in self._rows]
        try:
            # The keys will be pickled for the driver. Try it here, so an error names the step.
            pickling.dumps(keys)
        except Exception as error:
            advice = "Keys must be picklable. Use a number, a string or a flat tuple."
            raise self._label.failure(error, advice=advice) from error
        return keys

    def _is_too_large(self) -> bool:
        if self._nbytes > MAX_BATCH_BYTES:
            return len(self._rows) > 1
        return len(self._rows) > (
            _MIN_SAMPLE_ROWS if self._nbytes > _SAMPLE_BYTES else self._max_rows
        )

    def _thin(self) -> None:
        self.stride *= _STRIDE_FACTOR
        self._rows = [each for each in self._rows if each.rank % self.stride == 0]
        self._nbytes = sum(each.nbytes for each in self._rows)
