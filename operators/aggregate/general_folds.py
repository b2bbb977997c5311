"""Folds by any function. A group's accumulator is on the machine until it is evicted to Python.

kernels/c/machine/fold/fold.h explains eviction. Python's accumulators are in a list, under keys
that the kernels number. That is faster than a dict, which would look up each key twice.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import copy_context
from dataclasses import replace
from functools import reduce
from operator import length_hint
from time import perf_counter
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.batch_limits import extra_bytes
from flowmr.kernels._native import MachineFold, Vector, count_from, fold_objects, rows_by_partition
from flowmr.operators.aggregate.fold_function import FoldFunction
from flowmr.operators.calls.native_path import MANY_FALLBACKS, NO_NATIVE_FOLD, NO_VECTOR
from flowmr.operators.context import Counters, current
from flowmr.operators.keys.encoding import are_plain
from flowmr.operators.keys.group_keys import GroupKeys
from flowmr.operators.keys.pairs import make_pairs
from flowmr.operators.records import objects, split_large, take, vectorise

# In place of an accumulator that is on the machine, or whose first row has not been folded yet.
_ABSENT = object()
# The machine collects no garbage below these bytes, or below this fraction of a small budget.
_GARBAGE_BYTES, _GARBAGE_DIVISOR = 2 << 20, 16
_EVICTED = "its accumulator moved to Python: a call fell back, it grew large, or it shares a part"


class Accumulators:
    """One for each group. New groups must come in the order of their numbers."""

    def __init__(self, function: FoldFunction) -> None:
        self._function = function
        self._machine: MachineFold | None = None
        self._objects: list[Any] = []

    def __len__(self) -> int:
        return len(self._objects)

    @property
    def nbytes(self) -> int:
        """The size of the accumulators on the machine, including garbage."""
        return self._machine.nbytes if self._machine else 0

    @property
    def in_python(self) -> int:
        return self._machine.evicted_count if self._machine else len(self)

    def estimate_bytes(self) -> int:
        """The size of them all, on the machine or in Python."""
        return self.nbytes + extra_bytes(self._objects)

    def sample(self, size: int) -> list[Any]:
        """The accumulators of the newest `size` groups, leaving out those on the machine."""
        return [each for each in self._objects[-size:] if each is not _ABSENT]

    def add(self, groups: Vector, count: int, values: Records, batch: Batch, reason: str) -> None:
        """Fold a value for each row of `batch`, into `count` groups.

        A list of values is folded in Python, for the given reason.
        """
        known = len(self)
        if isinstance(values, Vector) and self._add_natively(groups, count, values, batch):
            return
        self._objects += [_ABSENT] * (count - known)
        if self._machine:
            self._machine.evict(groups, count)
            self._replay()
        # With no `zero`, a new group's first value takes no call.
        firsts = 0 if self._function.zero else count - known
        started = perf_counter()
        self._add_in_python(groups, values, batch)
        self._function.count_python_calls(len(values) - firsts, started, reason)

    def collect(self) -> None:
        """Collect garbage, which makes the snapshots that `get` reads. Call it after `add`."""
        if self._machine:
            self._machine.collect()
            self._replay()

    def get(self, start: int, stop: int) -> Iterator[tuple[Vector | None, Records]]:
        """The accumulators of these groups in parts, with their rows, or None for all the rows."""
        kept = self._objects[start:stop]
        if self._machine is None:
            yield None, _to_records(kept)
            return
        snapshots, is_evicted = self._machine.snapshots(start, stop)
        native_rows, python_rows = rows_by_partition(is_evicted, 2)
        if native_rows:
            yield native_rows if python_rows else None, snapshots
        if python_rows:
            yield python_rows, _to_records(objects(take(kept, python_rows)))

    def _add_natively(self, groups: Vector, count: int, values: Vector, batch: Batch) -> bool:
        function, started = self._function, perf_counter()
        if not function.compiled:
            return False
        if self._machine is None:
            self._machine = _new_machine_fold(function)
            self._machine.evict(count_from(0, len(self)), len(self))
        result = function.compiled.fold(self._machine, groups, count, values.compact())
        if result is None:
            return False
        self._objects += [_ABSENT] * (count - len(self))
        rows = result.fallback_rows
        is_mostly_python = 2 * result.python_seconds > perf_counter() - started
        function.count_machine_work(result)
        calls = self._replay() + len(rows)
        function.python_may_be_faster = is_mostly_python or calls > MANY_FALLBACKS * len(values)
        if rows:
            started = perf_counter()
            self._add_in_python(groups.take(rows), values.take(rows), batch, rows)
            function.count_python_calls(len(rows) - sum(result.reasons.values()), started, _EVICTED)
            for reason, stops in result.reasons.items():
                function.count_python_calls(stops, perf_counter(), reason)
        return True

    def _add_in_python(
        self, groups: Vector, values: Records, batch: Batch, rows: Vector | None = None
    ) -> None:
        function, remaining = self._function, iter(objects(values))
        try:
            fold_objects(self._objects, _ABSENT, groups, remaining, function.add, function.zero)
        except (Exception, SystemExit) as error:
            row = len(values) - length_hint(remaining) - 1
            raise function.label.failure(error, batch, rows[row] if rows else row) from error

    def _replay(self) -> int:
        """Rebuild the accumulators that were evicted. Gives the number of calls that this took."""
        assert self._machine
        if not (evicted := self._machine.take_evicted()):
            return 0
        function, started = self._function, perf_counter()
        # The machine has made these calls once, and their increments have been counted.
        uncounted = copy_context()
        uncounted.run(current.set, replace(function.context, counters=Counters()))
        try:
            calls = uncounted.run(self._rebuild, evicted)
        except Exception as error:
            raise function.label.failure(error) from error
        function.count_python_calls(calls, started, _EVICTED)
        return calls

    def _rebuild(self, evicted: list[tuple[int, tuple[Any, ...], list[Any]]]) -> int:
        add, zero, calls = self._function.add, self._function.zero, 0
        for group, snapshot, values in evicted:
            start = snapshot or ((zero(),) if zero else ())
            self._objects[group] = reduce(add, values, *start)
            calls += len(start) + len(values) - 1
        return calls


class GeneralFold:
    """`Accumulators` by key."""

    def __init__(self, function: FoldFunction) -> None:
        self._keys = GroupKeys()
        self.accumulators = Accumulators(function)

    def __len__(self) -> int:
        return len(self._keys)

    @property
    def nbytes(self) -> int:
        """The size of the keys, and of the accumulators that are on the machine."""
        return self._keys.nbytes + self.accumulators.nbytes

    def add(self, keys: Vector, values: Records, batch: Batch) -> None:
        groups = self._keys.insert(keys)
        reason = NO_VECTOR if isinstance(values, list) else NO_NATIVE_FOLD
        self.accumulators.add(groups, len(self._keys), values, batch, reason)

    def pairs(self) -> Iterator[Records]:
        self.accumulators.collect()
        for start, keys in self._keys.batches(self.accumulators.estimate_bytes()):
            for rows, values in self.accumulators.get(start, start + len(keys)):
                yield from split_large(make_pairs(take(keys, rows) if rows else keys, values))


def add_each_to_zero(function: FoldFunction, values: Vector) -> Vector | None:
    """`add(zero(), value)` for each value, if the machine can do them all."""
    fold, count = _new_machine_fold(function), len(values)
    result = function.compiled and function.compiled.fold(fold, count_from(0, count), count, values)
    if not result or result.fallback_rows:
        return None
    fold.collect()
    if fold.take_evicted():
        return None
    function.count_machine_work(result)
    return fold.snapshots(0, count)[0]


def _new_machine_fold(function: FoldFunction) -> MachineFold:
    return MachineFold(min(_GARBAGE_BYTES, function.context.memory // _GARBAGE_DIVISOR))


def _to_records(accumulators: list[Any]) -> Records:
    """Numbers, text and tuples of them become a vector, which is cheaper to shuffle."""
    return vectorise(accumulators) if are_plain(accumulators) else accumulators
