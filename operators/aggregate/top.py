"""`top`: the greatest records, as `heapq.nlargest` gives them from the flow in order; NaN is least.

Each split gives its own best, and the driver keeps the best of those.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.protocols import Sink
from flowmr.operators.records import objects
from flowmr.operators.sort.key_order import SortOrder
from flowmr.operators.sort.rows import SortRows

# Keys and records, the greatest first. Checkpoints store one.
Part = tuple[Records, Records]


class _Leaders:
    """The best `count` of the records so far. Of two that tie, the earlier is better."""

    def __init__(self, label: Label, count: int) -> None:
        self._order = SortOrder(label, reverse=True)
        self._count = count
        self._candidates: list[SortRows] = []
        self._held = self._seen = 0
        # The worst leader, once there are enough of them: only rows before it can matter.
        self._bar: SortRows | None = None

    def add(self, keys: Records, records: Records) -> None:
        if not len(records) or not self._count:
            return
        rows = SortRows.ranked(self._seen, records, keys)
        self._seen += len(rows)
        if self._bar and self._bar.native_key() and rows.native_key():
            rows = rows.take(self._order.divide(rows, self._bar)[0])
        elif len(rows) > self._count:
            rows = self._order.first(rows, self._count)
        if len(rows):
            self._candidates.append(rows.compact())
            self._held += len(rows)
        if self._held >= 2 * self._count:
            self._narrow()

    def best(self) -> Part:
        if not self._candidates:
            return [], []
        leaders = self._narrow()
        return leaders.keys, leaders.records

    def _narrow(self) -> SortRows:
        leaders = self._order.first(SortRows.concat(self._candidates), self._count).compact()
        self._candidates, self._held = [leaders], len(leaders)
        if len(leaders) == self._count:
            self._bar = leaders.slice(self._count - 1, self._count)
        return leaders


@dataclass(frozen=True)
class _TopOfSplit:
    label: Label
    count: int
    function: Function | None

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, share: int | None, /
    ) -> AsyncIterator[Part]:
        if self.function and self not in context.shared:
            context.shared[self] = Caller(self.label, self.function, context)
        caller = context.shared.get(self)
        leaders = _Leaders(self.label, self.count)
        async for batch in batches:
            leaders.add(caller.results(batch) if caller else batch.records, batch.records)
        yield leaders.best()


class Top(Sink):
    """The sink of `top(count, key=function)`."""

    def __init__(self, label: Label, count: int, function: Function | None = None) -> None:
        self.collector: _TopOfSplit = _TopOfSplit(label, max(count, 0), function)
        self.functions = (function,)

    def fingerprint(self) -> str:
        return f"top({self.collector.count})"

    def open(self, options: Options, saved: Part | None, endless: bool) -> None:
        self._leaders = _Leaders(self.collector.label, self.collector.count)
        if saved:
            self.accept(saved)

    def accept(self, part: Part) -> None:
        self._leaders.add(*part)

    def prepare(self) -> Part:
        return self._leaders.best()

    def finish(self) -> list[Any]:
        return objects(self._leaders.best()[1])
