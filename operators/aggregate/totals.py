"""The actions that give one value: `count`, `sum` and `reduce`.

Workers make one part of each split, and the driver merges the parts in the flow's order.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from operator import length_hint
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.kernels._native import Vector
from flowmr.operators.aggregate.accumulators import make_accumulator
from flowmr.operators.aggregate.fold_function import FoldFunction, describe_fold
from flowmr.operators.aggregate.fold_plans import FoldPlan, refuse_async
from flowmr.operators.aggregate.general_folds import Accumulators
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.native_path import NO_VECTOR, PYTHON_FASTER
from flowmr.operators.context import Context
from flowmr.operators.protocols import Operator, Sink
from flowmr.operators.records import objects, vectorise
from flowmr.operators.sync_core import SyncCollector
from flowmr.structs import struct

_SUBTOTALS = "to merge the subtotals of batches"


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
        return self._total[0] if self._total else self._result_if_empty()

    @abstractmethod
    def _merge(self, total: Any, part: Any) -> Any: ...

    def _result_if_empty(self) -> Any:
        return 0


class Count(_Total):
    accepts_quickly = True

    def __init__(self) -> None:
        self.collector = CountCollector()

    def fingerprint(self) -> str:
        return "count()"

    def _merge(self, total: int, part: int) -> int:
        return total + part


class Sum(_Total):
    accepts_quickly = True

    def __init__(self, label: Label) -> None:
        self.label = label
        self.collector = _SumCollector(label)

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
        self.collector = _ReduceCollector(label, function)

    def fingerprint(self) -> str:
        return f"reduce({self.label.argument})"

    def explain_functions(self, options: Options) -> str:
        return f"  [{describe_fold(self.function.load(), None, options)}]"

    @cached_property
    def _loaded_function(self) -> Any:
        return self.function.load()

    def _merge(self, total: Any, part: Any) -> Any:
        return _fold(self.label, self._loaded_function, total, Batch([part]))

    def _result_if_empty(self) -> Any:
        raise self.label.failure(
            TypeError("the flow has no records, so there is nothing to reduce"),
            advice="To get a value even then, begin with from_iterable([start]).union(flow).",
        )


class CountCollector(SyncCollector):
    """The one collector that looks inside no record, so its source need read no column."""

    def operator(self, context: Context, partition: int | None) -> Operator[int]:
        return _PartialCount()


@struct(frozen=True)
class _SumCollector(SyncCollector):
    label: Label

    def operator(self, context: Context, partition: int | None) -> Operator[Any]:
        return _PartialSum(self.label)


@struct(frozen=True)
class _ReduceCollector(SyncCollector):
    label: Label
    function: Function

    def operator(self, context: Context, partition: int | None) -> Operator[Any]:
        merger = context.cached(
            self, lambda: FoldFunction(self.label, self.function.load(), context)
        )
        return _PartialReduce(merger)


class _PartialCount(Operator[int]):
    def __init__(self) -> None:
        self._count = 0

    def process(self, batch: Batch) -> Iterable[int]:
        self._count += len(batch)
        return ()

    def flush(self) -> Iterable[int]:
        return (self._count,)


class _PartialSum(Operator[Any]):
    def __init__(self, label: Label) -> None:
        self._label = label
        self._total: Any = 0
        self._empty = True

    def process(self, batch: Batch) -> Iterable[Any]:
        self._empty = self._empty and not batch
        records = batch.records
        # Where ints and floats are mixed, a subtotal would round differently.
        is_typed = isinstance(records, Vector) and records.kind != "mixed"
        try:
            subtotal = _fold_natively(records, "add") if is_typed else None
            self._total = sum(subtotal or batch.objects(), self._total)
        except Exception:
            # Only a loop can tell which record it was.
            self._total = _fold(self._label, operator.add, self._total, batch)
        return ()

    def flush(self) -> Iterable[Any]:
        return () if self._empty else (self._total,)


class _PartialReduce(Operator[Any]):
    def __init__(self, merger: FoldFunction) -> None:
        self._merger = merger
        self._total = Accumulators(merger)

    def process(self, batch: Batch) -> Iterable[Any]:
        merger = self._merger
        if not batch:
            return ()
        if merger.plan and (folded := _fold_natively(batch.records, merger.plan)):
            merger.count_native_calls(len(batch) - 1)
            self._add(folded, batch.derive(folded), _SUBTOTALS)
            return ()
        with merger.choose(batch.records) as way:
            if way or not merger.compiled:
                self._add(batch.objects(), batch, PYTHON_FASTER)
            else:
                self._add(vectorise(batch.records), batch, NO_VECTOR)
        return ()

    def flush(self) -> Iterable[Any]:
        self._total.collect()
        parts = self._total.get(0, len(self._total))
        return [total for _, totals in parts for total in objects(totals)]

    def _add(self, values: Records, batch: Batch, reason: str) -> None:
        self._total.add(_one_group(len(values)), 1, values, batch, reason)


def _one_group(rows: int) -> Vector:
    groups = Vector.constant(0, rows)
    assert groups is not None
    return groups


def _fold_natively(records: Records, plan: FoldPlan) -> list[Any] | None:
    """A list of the one value that the kernels fold these records to, if they can."""
    accumulator = make_accumulator(plan)
    if isinstance(records, list) or not accumulator.accepts(records):
        return None
    accumulator.add(_one_group(len(records)), records)
    return Batch(accumulator.values(0, 1)).objects()


def _fold(label: Label, function: Callable[[Any, Any], Any], total: Any, batch: Batch) -> Any:
    remaining = iter(batch.objects())
    try:
        for record in remaining:
            total = function(total, record)
    except (Exception, SystemExit) as error:
        raise label.failure(error, batch, len(batch) - length_hint(remaining) - 1) from error
    return total
