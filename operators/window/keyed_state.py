"""`map_with_state`. Values cross the shuffle with their ranks, so timing cannot reorder them.

A flow that ends is grouped and sorted, which spills. A live one keeps each key's state in memory,
up to its worker's part of `memory`, and applies its rows a split at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from operator import itemgetter
from time import perf_counter
from typing import Any

from flowmr.batch import POSITION_BITS, Batch
from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import count_from
from flowmr.operators.calls.batch_size import MAX_SLICE_ROWS
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.group.group_by_key import Grouping
from flowmr.operators.group.map_groups import MapGroups
from flowmr.operators.keys.encoding import CanonicalKeys
from flowmr.operators.keys.key_columns import dict_keys
from flowmr.operators.keys.pairs import keys_of, make_pairs, values_of
from flowmr.operators.memory.budget import estimate_bytes, resident_bytes
from flowmr.operators.protocols import Combiner, Reducer, StateReducer
from flowmr.structs import struct

# Marks the batches of saved states, which come back through `add` like the input.
_STATE_SIDE = 1
_ROWS_PER_MEMORY_CHECK = 4096
_SAMPLE_SIZE = 8


@struct(frozen=True)
class MapWithState(Grouping):
    function: Function
    live: bool

    def combiner(self, context: Context, side: int) -> Combiner:
        return _RankingCombiner(super().combiner(context, side), within_split=self.live)

    def reducer(self, context: Context) -> Reducer:
        if self.live:
            return _KeyedState(self.label, self.function.load(), context)
        return self._as_map_groups().reducer(context)

    def explain(self, options: Options) -> str:
        if self.live:
            return f"{self.label}  [state in memory]  [Python: the flow is live]"
        return self._as_map_groups().explain_function(options)

    def _as_map_groups(self) -> MapGroups:
        scan = Function.bind(partial(_scan, self.function.load()), self.label)
        return MapGroups(self.label, scan, Function.bind(_rank, self.label))


@struct(frozen=True)
class _RankingCombiner(Combiner):
    """Makes `(key, (rank, value))`. A live flow ranks `within_split`, so as to fit 64 bits."""

    checker: Combiner
    within_split: bool

    def add(self, batch: Batch) -> Iterable[Batch]:
        first = batch.rank % (1 << POSITION_BITS) if self.within_split else batch.rank
        for pairs in self.checker.add(batch):
            ranked = make_pairs(count_from(first, len(pairs)), values_of(pairs.records))
            yield pairs.derive(make_pairs(keys_of(pairs.records), ranked))


class _KeyedState(StateReducer):
    """One partition of a live flow's keys. Rows wait here until their whole split has come."""

    def __init__(self, label: Label, function: Callable[..., Any], context: Context) -> None:
        self._label, self._function, self._counters = label, function, context.counters
        self._states: dict[Any, Any] = {}
        self._canonical = CanonicalKeys()
        self._waiting: dict[int, list[Batch]] = {}
        self._memory, self._baseline, self._unchecked_rows = context.memory, resident_bytes(), 0

    def add(self, batch: Batch) -> None:
        if batch.side == _STATE_SIDE:
            self._states.update((self._canonical(key), state) for key, state in batch.objects())
        else:
            self._waiting.setdefault(batch.rank >> POSITION_BITS, []).append(batch)

    def advance(self, last: int) -> Iterator[Batch]:
        for split in sorted(each for each in self._waiting if each <= last):
            # One mapper sent all of a split, so its batches came in order.
            for batch in self._waiting.pop(split):
                for start in range(0, len(batch), MAX_SLICE_ROWS):
                    rows = batch.slice(start, start + MAX_SLICE_ROWS)
                    yield self._apply(rows, split << POSITION_BITS)

    def drain(self) -> Iterator[Batch]:
        return self.advance(max(self._waiting, default=0))

    def save(self) -> Iterator[Batch]:
        remaining = iter(self._states.items())
        while pairs := list(islice(remaining, MAX_SLICE_ROWS)):
            yield Batch(pairs, side=_STATE_SIDE)

    def _apply(self, batch: Batch, base: int) -> Batch:
        states, function, started = self._states, self._function, perf_counter()
        rows, outputs = batch.objects(), []
        canonical_keys = dict_keys(self._label, batch, keys_of(rows), self._canonical)
        for dict_key, (key, (position, value)) in zip(canonical_keys, rows, strict=True):
            try:
                state, output = _check_result(function(states.get(dict_key), value))
            except (Exception, SystemExit) as error:
                raise self._label.failure(error, Batch([(key, value)])) from error
            if state is None:
                states.pop(dict_key, None)
            else:
                states[dict_key] = state
            outputs.append((base + position, (key, output)))
        self._counters.add_python_work(str(self._label), len(rows), perf_counter() - started)
        self._unchecked_rows += len(rows)
        if self._unchecked_rows >= _ROWS_PER_MEMORY_CHECK:
            self._unchecked_rows = 0
            self._check_memory()
        return Batch(outputs)

    def _check_memory(self) -> None:
        """Fail only if both resident memory and an estimate are over: either alone can mislead."""
        if resident_bytes() - self._baseline <= self._memory:
            return
        sample = list(islice(self._states.items(), _SAMPLE_SIZE))
        if sample and estimate_bytes(sample) * len(self._states) // len(sample) > self._memory:
            raise StepError(
                f"{self._label} holds the states of {len(self._states):,} keys on one worker, "
                f"which is more than its {self._memory:,} bytes of memory. Over a live flow, "
                "states do not spill.\n"
                "  Return None as the state of a key that is finished, or raise the memory option.",
                str(self._label),
            )


def reorder_outputs(outputs: list[Block], context: Context) -> Iterator[Batch]:
    """The reducers' results of `advance` for the same splits, in the order of those splits."""
    rows = (row for block in outputs for row in block.decode().objects())
    records = [record for _, record in sorted(rows, key=itemgetter(0))]
    for start in range(0, len(records), MAX_SLICE_ROWS):
        yield Batch(records[start : start + MAX_SLICE_ROWS])


def _scan(function: Callable[..., Any], key: Any, ranked: Iterator[Any]) -> Iterator[Any]:
    state = None
    for _, value in ranked:
        state, output = _check_result(function(state, value))
        yield key, output


def _rank(ranked: tuple[int, Any]) -> int:
    return ranked[0]


def _check_result(result: Any) -> Any:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"the function must return (state, output), not {result!r:.200}")
    return result
