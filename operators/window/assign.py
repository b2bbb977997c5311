"""`window`, in two halves: each pair is timed, and then given to its windows.

Timestamps needs nothing but the pair. Over a live flow, the second half also needs to know which
windows the earlier splits have closed. Between them a record is `(pair, stamp)`, where a stamp is
the three numbers that `assign_windows` takes, and whether the time was an aware datetime.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import cache, cached_property, partial
from numbers import Integral
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.compiler.vector.function import VectorFunction, compile_for_vectors
from flowmr.config.options import Options
from flowmr.kernels._native import Vector, assign_windows
from flowmr.operators.calls.native_path import ResultUse
from flowmr.operators.context import Context
from flowmr.operators.elementwise.function_step import is_number
from flowmr.operators.elementwise.steps import MapValues
from flowmr.operators.join.index import Column
from flowmr.operators.keys.pairs import keys_of, make_pairs, values_of
from flowmr.operators.protocols import Operator
from flowmr.operators.records import BATCH_ROWS, objects, repeat_like, take, vectorise
from flowmr.operators.sync_core import Stateless, SyncStep
from flowmr.operators.window.grid import FARTHEST, Grid, Window, is_aware, microseconds, moment_at

# The highest window that is closed, while none is.
NONE_CLOSED = -2 * FARTHEST


class _Formula:
    """One of the grid's functions, over a column."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._program = compile_for_vectors(function)

    def __call__(self, column: Records) -> Records:
        if isinstance(column, Vector) and isinstance(self._program, VectorFunction):
            outcome = self._program.map(column)
            if not outcome.fallback_rows:
                return outcome.values
        return vectorise(list(map(self._function, objects(column))))


@dataclass(frozen=True)
class Timestamps(MapValues):
    """The first half. Its function gives a value's time."""

    grid: Grid = field(kw_only=True)

    result_use = ResultUse.KEY

    def make_output(self, batch: Batch, results: Records) -> Batch:
        times, aware = self._plain(results)
        try:
            counts = {offset: formula(times) for offset, formula in self._counters.items()}
        except (OverflowError, ValueError):
            raise ValueError(f"the time {results[0]!r} is in no window") from None
        columns = [*(counts[offset] for offset in self._offsets), aware]
        return batch.derive(make_pairs(batch.records, Vector.tuple_of(list(map(_vector, columns)))))

    @property
    def _offsets(self) -> tuple[float, float, float]:
        return self.grid.rest, 0, self.grid.rest + self.grid.lateness

    @cached_property
    def _counters(self) -> dict[float, _Formula]:
        return {offset: _Formula(self.grid.counter(offset)) for offset in self._offsets}

    def _plain(self, times: Records) -> tuple[Records, Records]:
        if self.grid.dated:
            moments = list(map(_moment, objects(times)))
            return vectorise(list(map(microseconds, moments))), list(map(is_aware, moments))
        times = vectorise(times)
        if isinstance(times, list) or times.kind not in ("int", "float") or times.has_nulls:
            times = vectorise(list(map(_seconds, objects(times))))
        return times, repeat_like(False, times)


class WindowAssigner:
    """The second half."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._bounds = _Formula(grid.bounds())

    def assign(self, timed: Batch, closed: int | None, context: Context) -> Iterator[Batch]:
        """Windows up to `closed` take no rows, and rows close more. With None, none closes."""
        grid, step = self._grid, max(1, BATCH_ROWS // (self._grid.width + 1))
        for start in range(0, len(timed), step):
            batch = timed.slice(start, start + step)
            before, last, due, aware = window_steps_of(batch)
            if closed is None:
                never = _vector(repeat_like(NONE_CLOSED, last))
                rows, numbers, _, _ = assign_windows(before, last, never, grid.width, NONE_CLOSED)
            else:
                rows, numbers, late, closed = assign_windows(before, last, due, grid.width, closed)
                context.counters.late += late
            if not rows:
                continue
            pairs = keys_of(batch.records)
            keys, values = keys_of(pairs), values_of(pairs)
            if grid.size > grid.every:
                keys, values = take(keys, rows), Column([values]).take(rows)
            elif len(rows) < len(batch):
                keys, values = take(keys, rows), take(values, rows)
            windows = (
                self._dated(numbers, aware.take(rows)) if grid.dated else self._bounds(numbers)
            )
            yield batch.derive(make_pairs(make_pairs(keys, windows), values), rows.__getitem__)

    def _dated(self, numbers: Vector, aware: Vector) -> list[Window]:
        bounds = self._grid.bounds()

        @cache
        def window(number: int, is_aware: bool) -> Window:
            return Window(*(moment_at(edge, is_aware) for edge in bounds(number)))

        return list(map(window, numbers.to_list(), aware.to_list()))


class BoundedWindows(SyncStep):
    """Both halves as one step, for a flow in which no record is late."""

    def __init__(self, timing: Timestamps) -> None:
        self._timing = timing
        self.label = timing.label

    def explain(self, options: Options) -> str:
        return self._timing.explain(options)

    @property
    def waits(self) -> bool:
        return self._timing.waits

    def operators(self, context: Context) -> list[Operator[Batch]]:
        assign = partial(WindowAssigner(self._timing.grid).assign, closed=None, context=context)
        return [*self._timing.operators(context), Stateless(assign)]


def window_steps_of(timed: Batch) -> tuple[Vector, ...]:
    return _vector(values_of(timed.records)).children


def _vector(column: Records) -> Vector:
    vector = vectorise(column)
    assert isinstance(vector, Vector)
    return vector


def _moment(time: object) -> datetime:
    if not isinstance(time, datetime) or time != time:
        hint = " For times in seconds, give the size as a number." if is_number(time) else ""
        raise TypeError(
            f"the size is a timedelta, so a time must be a datetime, not {time!r}.{hint}"
        )
    return time


def _seconds(time: Any) -> float:
    if is_number(time) or isinstance(time, Decimal):
        return int(time) if isinstance(time, Integral) else float(time)
    hint = " For datetimes, give the size as a timedelta." if isinstance(time, datetime) else ""
    raise TypeError(f"a time must be a number of seconds, not {time!r:.200}.{hint}")
