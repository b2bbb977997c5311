"""`window`, in two halves: `Timestamps` finds each pair's time, and `WindowAssigner` its windows.

The first half needs nothing but the pair. Over a live flow, the second also needs to know which
windows the earlier splits have closed. Between the halves a record is `(pair, steps)`, and `steps`
is `(before, last, due, aware)`. At the pair's time, window `before - grid.width` is the last that
has ended, `last` the last that has begun, and `due - grid.width` the last whose lateness has run
out. `aware` is whether the time was an aware datetime.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cached_property, partial
from numbers import Integral
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.compiler.vector.function import VectorFunction, compile_for_vectors
from flowmr.config.options import Options
from flowmr.kernels._native import Vector, assign_windows, datetimes_to_microseconds
from flowmr.operators.arguments import is_number
from flowmr.operators.calls.native_path import ResultUse
from flowmr.operators.context import Context
from flowmr.operators.elementwise.steps import MapValues
from flowmr.operators.join.index import ValueColumn
from flowmr.operators.keys.key_columns import new_key_table
from flowmr.operators.keys.pairs import keys_of, make_pairs, values_of
from flowmr.operators.protocols import Operator
from flowmr.operators.records import BATCH_ROWS, objects, repeat_like, take, vectorise
from flowmr.operators.sync_core import Stateless, SyncStep
from flowmr.operators.window.grid import (
    MAX_WINDOW_NUMBER,
    Grid,
    Window,
    from_microseconds,
    is_aware,
    to_microseconds,
)

# Stands for the number of the highest closed window, while no window is closed.
NONE_CLOSED = -2 * MAX_WINDOW_NUMBER


class _ColumnFunction:
    """One of the grid's functions, applied to a whole column: natively if it can be."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._compiled = compile_for_vectors(function)

    def __call__(self, column: Records) -> Records:
        if isinstance(column, Vector) and isinstance(self._compiled, VectorFunction):
            result = self._compiled.map(column)
            if not result.fallback_rows:
                return result.values
        return vectorise(list(map(self._function, objects(column))))


@dataclass(frozen=True)
class Timestamps(MapValues):
    """The first half. Its function gives a value's time."""

    grid: Grid = field(kw_only=True)

    result_use = ResultUse.KEY

    def make_output(self, batch: Batch, results: Records) -> Batch:
        times, aware = self._to_numbers(results)
        try:
            counts = {offset: count(times) for offset, count in self._step_counters.items()}
        except (OverflowError, ValueError):
            raise ValueError(f"the time {results[0]!r} is in no window") from None
        columns = [*(counts[offset] for offset in self._offsets), aware]
        steps = Vector.tuple_of(list(map(_to_vector, columns)))
        return batch.derive(make_pairs(batch.records, steps))

    @property
    def _offsets(self) -> tuple[float, float, float]:
        """How far past a grid step a window ends, starts, and closes."""
        return self.grid.remainder, 0, self.grid.remainder + self.grid.lateness

    @cached_property
    def _step_counters(self) -> dict[float, _ColumnFunction]:
        return {offset: _ColumnFunction(self.grid.step_counter(offset)) for offset in self._offsets}

    def _to_numbers(self, times: Records) -> tuple[Records, Records]:
        times = vectorise(times)
        if self.grid.dated:
            if isinstance(times, Vector) and (converted := datetimes_to_microseconds(times)):
                return converted
            moments = list(map(_check_datetime, objects(times)))
            return vectorise(list(map(to_microseconds, moments))), list(map(is_aware, moments))
        if isinstance(times, list) or times.kind not in ("int", "float") or times.has_nulls:
            times = vectorise(list(map(_to_seconds, objects(times))))
        return times, repeat_like(False, times)


class WindowAssigner:
    """The second half."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._bounds = _ColumnFunction(grid.bounds())

    def assign(self, timed: Batch, closed: int | None, context: Context) -> Iterator[Batch]:
        """`((key, window), value)` for each row and each of its windows that is open.

        Windows numbered up to `closed` are closed, and each row may close more. With None, no
        window ever closes.
        """
        grid, step = self._grid, max(1, BATCH_ROWS // (self._grid.width + 1))
        for start in range(0, len(timed), step):
            batch = timed.slice(start, start + step)
            before, last, due, aware = window_steps_of(batch)
            if closed is None:
                never = _to_vector(repeat_like(NONE_CLOSED, last))
                rows, numbers, _, _ = assign_windows(before, last, never, grid.width, NONE_CLOSED)
            else:
                rows, numbers, late, closed = assign_windows(before, last, due, grid.width, closed)
                context.counters.late += late
            if not rows:
                continue
            pairs = keys_of(batch.records)
            keys, values = keys_of(pairs), values_of(pairs)
            if grid.size > grid.every:
                keys, values = take(keys, rows), ValueColumn(values).take(rows)
            elif len(rows) < len(batch):
                keys, values = take(keys, rows), take(values, rows)
            windows = (
                self._make_dated_windows(numbers, aware.take(rows), like=values)
                if grid.dated
                else self._bounds(numbers)
            )
            yield batch.derive(make_pairs(make_pairs(keys, windows), values), rows.__getitem__)

    def _make_dated_windows(self, numbers: Vector, aware: Vector, like: Records) -> Records:
        """Each row's window, in the form of `like`. Only the distinct ones are made in Python."""
        bounds, wanted = self._grid.bounds(), Vector.tuple_of((numbers, aware))
        groups, firsts = new_key_table().insert(wanted)
        windows = [
            Window(*(from_microseconds(edge, is_aware) for edge in bounds(number)))
            for number, is_aware in wanted.take(firsts).to_list()
        ]
        return take(vectorise(windows) if isinstance(like, Vector) else windows, groups)


class BoundedWindows(SyncStep):
    """Both halves as one step, for a flow in which no record is late."""

    def __init__(self, timestamps: Timestamps) -> None:
        self._timestamps = timestamps
        self.label = timestamps.label

    def explain(self, options: Options) -> str:
        return self._timestamps.explain(options)

    @property
    def waits(self) -> bool:
        return self._timestamps.waits

    def operators(self, context: Context) -> list[Operator[Batch]]:
        assign = partial(WindowAssigner(self._timestamps.grid).assign, closed=None, context=context)
        return [*self._timestamps.operators(context), Stateless(assign)]


def window_steps_of(timed: Batch) -> tuple[Vector, ...]:
    """The four columns of `steps`, in a batch that `Timestamps` made."""
    return _to_vector(values_of(timed.records)).children


def _to_vector(column: Records) -> Vector:
    vector = vectorise(column)
    assert isinstance(vector, Vector)
    return vector


def _check_datetime(time: object) -> datetime:
    if not isinstance(time, datetime) or time != time:
        hint = " For times in seconds, give the size as a number." if is_number(time) else ""
        raise TypeError(
            f"the size is a timedelta, so a time must be a datetime, not {time!r}.{hint}"
        )
    return time


def _to_seconds(time: Any) -> float:
    if is_number(time) or isinstance(time, Decimal):
        return int(time) if isinstance(time, Integral) else float(time)
    hint = " For datetimes, give the size as a timedelta." if isinstance(time, datetime) else ""
    raise TypeError(f"a time must be a number of seconds, not {time!r:.200}.{hint}")
