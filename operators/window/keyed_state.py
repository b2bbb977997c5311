"""`map_with_state`. Values cross the shuffle with their ranks, so timing cannot reorder them.

A flow that ends is grouped and sorted, which spills. A live one keeps each key's state in memory,
up to its worker's share of `memory`, and is taken a split at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter
from time import perf_counter
from typing import Any

from flowmr.batch import POSITION_BITS, Batch
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import count_from
from flowmr.operators.calls.batch_size import MAX_SLICE_ROWS
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.group.group_by_key import Grouping
from flowmr.operators.group.map_groups import MapGroups
from flowmr.operators.keys.encoding import StandIns
from flowmr.operators.keys.key_columns import dict_keys
from flowmr.operators.keys.pairs import keys_of, make_pairs, values_of
from flowmr.operators.memory.budget import estimate_bytes, resident_bytes
from flowmr.operators.protocols import Combiner, Reducer, StateReducer

# The side on which a checkpoint's states come back.
_STATES = 1
# The states are weighed each time that this many rows have been applied, by this many of them.
_WEIGHING_ROWS, _SAMPLE = 4096, 8


@dataclass(frozen=True)
class MapWithState(Grouping):
    function: Function
    live: bool

    def combiner(self, context: Context, side: int) -> Combiner:
        return _Ranker(super().combiner(context, side), within_split=self.live)

    def reducer(self, context: Context) -> Reducer:
        if self.live:
            return _KeyedState(self.label, self.function.load(), context)
        scan = Function.bind(partial(_scan, self.function.load()), self.label)
        return MapGroups(self.label, scan, Function.bind(_rank, self.label)).reducer(context)

    def explain(self, options: Options) -> str:
        return f"{self.label}  [Python; {'state in memory' if self.live else 'grouped by sorting'}]"


@dataclass(frozen=True)
class _Ranker:
    """Makes `(key, (rank, value))`. An endless flow's ranks would outgrow 64 bits in time."""

    checker: Combiner
    within_split: bool

    def add(self, batch: Batch) -> Iterable[Batch]:
        first = batch.rank % (1 << POSITION_BITS) if self.within_split else batch.rank
        for pairs in self.checker.add(batch):
            ranked = make_pairs(count_from(first, len(pairs)), values_of(pairs.records))
            yield pairs.derive(make_pairs(keys_of(pairs.records), ranked))

    def flush(self) -> Iterable[Batch]:
        return ()


class _KeyedState(StateReducer):
    """One share of a live flow's keys. Rows wait here until their whole split has come."""

    def __init__(self, label: Label, function: Callable[..., Any], context: Context) -> None:
        self._label, self._function, self._counters = label, function, context.counters
        self._states: dict[Any, Any] = {}
        self._stand_in = StandIns()
        self._waiting: dict[int, list[Batch]] = {}
        self._memory, self._baseline, self._unweighed = context.memory, resident_bytes(), 0

    def add(self, batch: Batch) -> None:
        if batch.side == _STATES:
            self._states.update((self._stand_in(key), state) for key, state in batch.objects())
        else:
            self._waiting.setdefault(batch.rank >> POSITION_BITS, []).append(batch)

    def advance(self, last: int) -> Iterator[Batch]:
        for split in sorted(each for each in self._waiting if each <= last):
            # One mapper sent all of a split, so its batches came in order.
            for batch in self._waiting.pop(split):
                for start in range(0, len(batch), MAX_SLICE_ROWS):
                    yield self._apply(
                        batch.slice(start, start + MAX_SLICE_ROWS), split << POSITION_BITS
                    )

    def drain(self) -> Iterator[Batch]:
        return self.advance(max(self._waiting, default=0))

    def save(self) -> Iterator[Batch]:
        remaining = iter(self._states.items())
        while pairs := list(islice(remaining, MAX_SLICE_ROWS)):
            yield Batch(pairs, side=_STATES)

    def _apply(self, batch: Batch, base: int) -> Batch:
        states, function, started = self._states, self._function, perf_counter()
        rows, outputs = batch.objects(), []
        names = dict_keys(self._label, batch, keys_of(rows), self._stand_in)
        for name, (key, (place, value)) in zip(names, rows, strict=True):
            try:
                state, output = _checked(function(states.get(name), value))
            except (Exception, SystemExit) as error:
                raise self._label.failure(error, Batch([(key, value)])) from error
            if state is None:
                states.pop(name, None)
            else:
                states[name] = state
            outputs.append((base + place, (key, output)))
        self._counters.python_calls += len(rows)
        self._counters.python_seconds[str(self._label)] += perf_counter() - started  # type: ignore[assignment]
        self._unweighed += len(rows)
        if self._unweighed >= _WEIGHING_ROWS:
            self._unweighed = 0
            self._refuse_excess()
        return Batch(outputs)

    def _refuse_excess(self) -> None:
        """The process's growth may be another step's, and an estimate may be wrong: both count."""
        if resident_bytes() - self._baseline <= self._memory:
            return
        sample = list(islice(self._states.items(), _SAMPLE))
        if sample and estimate_bytes(sample) * len(self._states) // len(sample) > self._memory:
            raise StepError(
                f"{self._label} holds the states of {len(self._states):,} keys on one worker, "
                f"which is more than its {self._memory:,} bytes of memory. Over a live flow, "
                "states do not spill.\n"
                "  Return None as the state of a key that is finished, or raise the memory option.",
                str(self._label),
            )


def in_source_order(outputs: Iterable[Batch]) -> list[Any]:
    """The records of what several shares gave for the same splits."""
    placed = sorted((row for batch in outputs for row in batch.objects()), key=itemgetter(0))
    return [record for _, record in placed]


def _scan(function: Callable[..., Any], key: Any, ranked: Iterator[Any]) -> Iterator[Any]:
    state = None
    for _, value in ranked:
        state, output = _checked(function(state, value))
        yield key, output


def _rank(ranked: tuple[int, Any]) -> int:
    return ranked[0]


def _checked(result: Any) -> Any:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"the function must return (state, output), not {result!r:.200}")
    return result
