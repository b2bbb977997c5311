"""A keyed verb over live windows: each window has a reducer of its own, which goes when it closes.

Only the reducers differ from the verb's usual exchange. They find a record's window in its key.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import Vector, rows_by_partition
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.keys.key_columns import kernel_keys, new_key_table
from flowmr.operators.keys.pairs import keys_of
from flowmr.operators.protocols import Combiner, Exchange, Reducer, Route, WindowReducer
from flowmr.operators.records import objects, take
from flowmr.operators.window.grid import Window, microseconds

# A window's rows wait until there are this many, since each reducer costs every other some time.
_WAITING_ROWS = 256


@dataclass(frozen=True)
class ByWindow:
    label: Label
    exchange: Exchange

    def combiner(self, context: Context, side: int) -> Combiner:
        return self.exchange.combiner(context, side)

    def route(self, context: Context) -> Route:
        return self.exchange.route(context)

    def reducer(self, context: Context) -> WindowReducer:
        return _Panes(self.label, partial(self.exchange.reducer, context))

    def explain(self, options: Options) -> str:
        return f"{self.exchange.explain(options)}  [as each window closes]"


class _Panes(WindowReducer):
    """One share of every open window. A window is known by its end, as a plain number."""

    def __init__(self, label: Label, new_reducer: Callable[[], Reducer]) -> None:
        self._label = label
        self._new_reducer = new_reducer
        self._open: dict[float, _Pane] = {}
        self._closed: dict[float, _Pane] = {}

    def add(self, batch: Batch) -> None:
        ends = self._ends(keys_of(batch.records))
        groups, firsts = new_key_table().insert(kernel_keys(self._label, batch, ends))
        for rows in rows_by_partition(groups, len(firsts)):
            end = ends[rows[0]]
            if end not in self._open:
                self._open[end] = _Pane(self._new_reducer)
            records = batch.records if len(firsts) == 1 else take(batch.records, rows)
            self._open[end].add(Batch(records, side=batch.side))

    def close(self, watermark: float) -> list[float]:
        ends = [end for end in self._open if end <= watermark]
        self._closed.update((end, self._open.pop(end)) for end in ends)
        return ends

    def results(self, end: float) -> Iterator[Batch]:
        return self._closed.pop(end).settled().drain()

    def drain(self) -> Iterator[Batch]:
        for end in sorted(self.close(float("inf"))):
            yield from self.results(end)

    def save(self) -> Iterator[Batch]:
        for pane in self._open.values():
            yield from pane.save()

    def _ends(self, keys: Records) -> Records:
        if isinstance(keys, Vector) and (windows := _window_column(keys)):
            return windows.children[1]
        return [self._end(key) for key in objects(keys)]

    def _end(self, key: object) -> float:
        if (window := _window_in(key)) is None:
            raise StepError(
                f"{self._label} is given windows of a live flow, but the key {key!r:.200} holds "
                "no Window, so it could never be finished.\n"
                "  Keep the window in the key, as in (key, window).",
                str(self._label),
                key,
            )
        return microseconds(window.end) if isinstance(window.end, datetime) else window.end


class _Pane:
    def __init__(self, new_reducer: Callable[[], Reducer]) -> None:
        self._new_reducer = new_reducer
        self._reducer: Reducer | None = None
        self._waiting: list[Batch] = []
        self._rows = 0

    def add(self, batch: Batch) -> None:
        self._rows += len(batch)
        if self._rows >= _WAITING_ROWS:
            self.settled().add(batch)
        elif isinstance(batch.records, Vector):
            self._waiting.append(replace(batch, records=batch.records.compact()))
        else:
            self._waiting.append(batch)

    def settled(self) -> Reducer:
        if self._reducer is None:
            self._reducer = self._new_reducer()
            for batch in self._waiting:
                self._reducer.add(batch)
            self._waiting.clear()
        return self._reducer

    def save(self) -> Iterator[Batch]:
        return iter(self._waiting) if self._reducer is None else self._reducer.save()


def _window_column(keys: Vector) -> Vector | None:
    if keys.kind != "tuple" or keys.has_nulls:
        return None
    if keys.record_class is Window:
        return keys
    # The last is the newest, where a flow has been windowed twice.
    return next(filter(None, map(_window_column, reversed(keys.children))), None)


def _window_in(key: object) -> Window | None:
    if isinstance(key, Window):
        return key
    parts = reversed(key) if isinstance(key, tuple) else ()
    return next(filter(None, map(_window_in, parts)), None)
