"""The actions that give one value: `count`, `sum` and `reduce`.

Workers make one part of each split, and the driver merges the parts in the flow's order.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import cached_property
from operator import length_hint
from time import perf_counter
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.config.options import Options
from flowmr.kernels._native import Vector
from flowmr.operators.aggregate.accumulators import accumulator_for
from flowmr.operators.aggregate.fold_plans import Plan, plan_for, refuse_async
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.protocols import Sink


class _Total(Sink, ABC):
    """A sink whose whole state is the merge of the parts so far."""

    # Empty until there is a part.
    _total: list[Any]

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        self._total = list(saved or ())

    def accept(self, part: Any) -> None:
        self._total = [self._merge(self._total[0], part) if self._total else part]

    def prepare(self) -> Any:
        return self._total

    def finish(self) -> Any:
        return self._total[0] if self._total else self._of_nothing()

    @abstractmethod
    def _merge(self, total: Any, part: Any) -> Any: ...

    def _of_nothing(self) -> Any:
        return 0


class Count(_Total):
    def __init__(self) -> None:
        self.collector = CountCollector()

    def fingerprint(self) -> str:
        return "count()"

    def _merge(self, total: int, part: int) -> int:
        return total + part


class Sum(_Total):
    def __init__(self, label: Label) -> None:
        self.label = label
        self.collector = _Summing(label)

    def fingerprint(self) -> str:
        return "sum()"

    def _merge(self, total: Any, part: Any) -> Any:
        return _fold(self.label, operator.add, total, Batch([part]))


class Reduce(_Total):
    """The function must be associative. It need not be commutative."""

    def __init__(self, label: Label, function: Function) -> None:
        refuse_async(label, function)
        self.label = label
        self.function = function
        self.functions = (function,)
        self.collector = _Reducing(label, function)

    def fingerprint(self) -> str:
        return f"reduce({self.label.argument})"

    @cached_property
    def _loaded(self) -> Any:
        return self.function.load()

    def _merge(self, total: Any, part: Any) -> Any:
        return _fold(self.label, self._loaded, total, Batch([part]))

    def _of_nothing(self) -> Any:
        raise self.label.failure(
            TypeError("the flow has no records, so there is nothing to reduce"),
            advice="To get a value even then, begin with from_iterable([start]).union(flow).",
        )


class CountCollector:
    """The one collector that looks inside no record."""

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, share: int | None, /
    ) -> AsyncIterator[int]:
        count = 0
        async for batch in batches:
            count += len(batch)
        yield count


@dataclass(frozen=True)
class _Summing:
    label: Label

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, share: int | None, /
    ) -> AsyncIterator[Any]:
        total, empty = 0, True
        async for batch in batches:
            empty = empty and not batch
            try:
                total = sum(_condensed(batch.records, "add") or batch.objects(), total)
            except Exception:
                # Only a loop can tell which record it was.
                total = _fold(self.label, operator.add, total, batch)
        if not empty:
            yield total


@dataclass(frozen=True)
class _Reducing:
    label: Label
    function: Function

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, share: int | None, /
    ) -> AsyncIterator[Any]:
        if self not in context.shared:
            loaded = self.function.load()
            context.shared[self] = loaded, plan_for(loaded, context.options)
        function, plan = context.shared[self]
        total: list[Any] = []
        async for batch in batches:
            if not isinstance(plan, NotCompilable) and (
                condensed := _condensed(batch.records, plan)
            ):
                context.counters.native_calls += len(batch) - 1
                batch = batch.derive(condensed)
            if not total:
                total, batch = batch.slice(0, 1).objects(), batch.slice(1, len(batch))
            if batch:
                began = perf_counter()
                total = [_fold(self.label, function, total[0], batch)]
                context.counters.python_seconds[str(self.label)] += perf_counter() - began  # type: ignore[assignment]
                context.counters.python_calls += len(batch)
        for part in total:
            yield part


def _condensed(records: Records, plan: Plan) -> list[Any] | None:
    """A list of the one value that the kernels fold these records to, if they can."""
    accumulator = accumulator_for(plan)
    if isinstance(records, list) or not accumulator.accepts(records):
        return None
    one_group = Vector.constant(0, len(records))
    assert one_group is not None
    accumulator.add(one_group, records)
    return Batch(accumulator.values(0, 1)).objects()


def _fold(label: Label, function: Callable[[Any, Any], Any], total: Any, batch: Batch) -> Any:
    remaining = iter(batch.objects())
    try:
        for record in remaining:
            total = function(total, record)
    except (Exception, SystemExit) as error:
        raise label.failure(error, batch, len(batch) - length_hint(remaining) - 1) from error
    return total
