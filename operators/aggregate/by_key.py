"""The verbs that fold each key's values into one. They differ only before the shuffle."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from flowmr.compiler.native_function import NativeFunction, compile_native
from flowmr.config.options import Options
from flowmr.operators.aggregate.aggregate_fold import AggregateFold
from flowmr.operators.aggregate.fold_function import FoldFunction, describe_fold
from flowmr.operators.aggregate.fold_plans import refuse_async
from flowmr.operators.aggregate.folds import CountFold, Fold
from flowmr.operators.aggregate.hash_aggregate import AggregateTable, TableCombiner, TableReducer
from flowmr.operators.calls.describe import describe_function
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context, Counters
from flowmr.operators.keys.partitioner import ByKey
from flowmr.structs import struct


@struct(frozen=True)
class _FoldByKey(ABC):
    label: Label

    def combiner(self, context: Context, side: int) -> TableCombiner:
        return TableCombiner(self._input_table_factory(context), context)

    def route(self, context: Context) -> ByKey:
        return ByKey()

    def reducer(self, context: Context) -> TableReducer:
        # Each window has a reducer, and they share one compiled function.
        merger = context.cached(self, lambda: self._make_merger(context))
        return TableReducer(partial(Fold, merger, of_partials=True), context)

    @abstractmethod
    def _make_merger(self, context: Context) -> FoldFunction: ...

    @abstractmethod
    def _input_table_factory(self, context: Context) -> Callable[[], AggregateTable]:
        """A function that makes the combiner's tables, which take the verb's input."""


@struct(frozen=True)
class ReduceByKey(_FoldByKey):
    function: Function

    def __post_init__(self) -> None:
        refuse_async(self.label, self.function)

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{describe_fold(self.function.load(), None, options)}]"

    def _make_merger(self, context: Context) -> FoldFunction:
        return FoldFunction(self.label, self.function.load(), context)

    def _input_table_factory(self, context: Context) -> Callable[[], AggregateTable]:
        return partial(Fold, self._make_merger(context))


@struct(frozen=True)
class AggregateByKey(_FoldByKey):
    zero: Function
    add: Function
    merge: Function

    def __post_init__(self) -> None:
        refuse_async(self.label, self.zero, self.add, self.merge)

    def explain(self, options: Options) -> str:
        add = describe_fold(self.add.load(), self.zero.load(), options)
        merge = describe_fold(self.merge.load(), None, options)
        return f"{self.label}  [{add}]" + (f"  [merge: {merge}]" if merge != add else "")

    def _make_merger(self, context: Context) -> FoldFunction:
        return FoldFunction(self.label, self.merge.load(), context)

    def _input_table_factory(self, context: Context) -> Callable[[], AggregateTable]:
        merger = self._make_merger(context)
        add = self.add.load()
        adder = FoldFunction(self.label, add, context, self.zero.load())
        compiled = compile_native(add, 2) if merger.plan else None
        tree = compiled if isinstance(compiled, NativeFunction) and compiled.tree else None
        return partial(AggregateFold, merger, adder, tree)


class _CountExchange(_FoldByKey):
    def explain(self, options: Options) -> str:
        return f"{self.label}  [{describe_function(None, options)}]"

    def _make_merger(self, context: Context) -> FoldFunction:
        # No function of the user's is applied, so the calls go to counters that nobody reads.
        return FoldFunction(
            self.label, operator.add, replace(context, counters=Counters()), plan="add"
        )


class CountByKey(_CountExchange):
    def _input_table_factory(self, context: Context) -> Callable[[], AggregateTable]:
        return partial(CountFold, self._make_merger(context), of_pairs=True)


class Frequencies(_CountExchange):
    def _input_table_factory(self, context: Context) -> Callable[[], AggregateTable]:
        return partial(CountFold, self._make_merger(context), of_pairs=False)
