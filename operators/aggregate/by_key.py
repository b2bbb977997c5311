"""The verbs that fold each key's values into one. They differ only before the shuffle."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from flowmr.compiler.ir.tree import NotCompilable
from flowmr.compiler.vector.function import VectorFunction, compile_for_vectors
from flowmr.config.options import Options
from flowmr.operators.aggregate.fold_plans import Plan, describe, plan_for, refuse_async
from flowmr.operators.aggregate.folds import Adder, Aggregation, Counts, Fold, Merger
from flowmr.operators.aggregate.hash_aggregate import AggregateTable, TableCombiner, TableReducer
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context, Counters
from flowmr.operators.keys.partitioner import ByKey


@dataclass(frozen=True)
class _Folding(ABC):
    label: Label

    def combiner(self, context: Context, side: int) -> TableCombiner:
        return TableCombiner(self._first_table(context), context)

    def route(self, context: Context) -> ByKey:
        return ByKey()

    def reducer(self, context: Context) -> TableReducer:
        return TableReducer(partial(Fold, self._merger(context)), context)

    def explain(self, options: Options) -> str:
        return f"{self.label}  [{describe(self._plan(options))}]"

    @abstractmethod
    def _plan(self, options: Options) -> Plan | NotCompilable: ...

    @abstractmethod
    def _merger(self, context: Context) -> Merger: ...

    @abstractmethod
    def _first_table(self, context: Context) -> Callable[[], AggregateTable]:
        """Makes the tables that take the verb's input."""


@dataclass(frozen=True)
class ReduceByKey(_Folding):
    function: Function

    def __post_init__(self) -> None:
        refuse_async(self.label, self.function)

    def _plan(self, options: Options) -> Plan | NotCompilable:
        return plan_for(self.function.load(), options)

    def _merger(self, context: Context) -> Merger:
        return Merger.load(self.label, self.function, context)

    def _first_table(self, context: Context) -> Callable[[], AggregateTable]:
        return partial(Fold, self._merger(context))


@dataclass(frozen=True)
class AggregateByKey(_Folding):
    zero: Function
    add: Function
    merge: Function

    def __post_init__(self) -> None:
        refuse_async(self.label, self.zero, self.add, self.merge)

    def _plan(self, options: Options) -> Plan | NotCompilable:
        plan = plan_for(self.merge.load(), options)
        program = (
            plan if isinstance(plan, NotCompilable) else compile_for_vectors(self.add.load(), 2)
        )
        return program if isinstance(program, NotCompilable) else plan

    def _merger(self, context: Context) -> Merger:
        return Merger.load(self.label, self.merge, context)

    def _first_table(self, context: Context) -> Callable[[], AggregateTable]:
        merger, add = self._merger(context), self.add.load()
        program = compile_for_vectors(add, 2) if merger.plan else None
        adder = Adder(
            self.zero.load(), add, program if isinstance(program, VectorFunction) else None
        )
        return partial(Aggregation, merger, adder)


class _Counting(_Folding):
    def _plan(self, options: Options) -> Plan | NotCompilable:
        return plan_for(operator.add, options)

    def _merger(self, context: Context) -> Merger:
        # No function of the user's is applied, so the calls go to a counters that nobody reads.
        return Merger(
            self.label, operator.add, "add" if context.options.native else None, Counters()
        )


class CountByKey(_Counting):
    def _first_table(self, context: Context) -> Callable[[], AggregateTable]:
        return partial(Counts, self._merger(context), of_pairs=True)


class Frequencies(_Counting):
    def _first_table(self, context: Context) -> Callable[[], AggregateTable]:
        return partial(Counts, self._merger(context), of_pairs=False)
