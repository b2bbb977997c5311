"""A compiled function, ready to run over vectors.

It raises nothing for a bad row. The row *falls back*: it has no value in the result, and the caller
must run the real function on it and put that result in its place.
"""

from __future__ import annotations

from functools import cached_property

from flowmr.compiler.compile import compile_function
from flowmr.compiler.ir.tree import Argument, Expression, Generator, NotCompilable
from flowmr.compiler.vector.containers import as_list
from flowmr.compiler.vector.evaluator import prepare, slot_of
from flowmr.compiler.vector.scope import Evaluator, Scope
from flowmr.kernels._native import Vector
from flowmr.structs import struct


@struct(frozen=True, slots=True)
class VectorResult:
    # A value for each row that did not fall back, in order.
    values: Vector
    # The numbers of the rows that fell back, in order.
    fallback_rows: list[int]


class VectorFunction:
    def __init__(self, tree: Expression) -> None:
        self.tree = tree

    def map(self, *arguments: Vector) -> VectorResult:
        """The function's result for each row."""
        scope, results = _evaluate(self._results, *arguments)
        return VectorResult(scope.live_values(results), scope.fallback_rows())

    def map_to_bools(self, *arguments: Vector) -> VectorResult:
        """The truth of the function's result for each row."""
        scope, results = _evaluate(self._bools, *arguments)
        truths = scope.live_values(scope.truth(results))
        return VectorResult(truths, scope.fallback_rows())

    def map_to_lists(self, *arguments: Vector) -> VectorResult:
        """The function's result for each row, as a list."""
        scope, results = _evaluate(self._lists, *arguments)
        lists = scope.live_values(results if results.kind == "list" else scope.constant([]))
        return VectorResult(lists, scope.fallback_rows())

    @cached_property
    def _results(self) -> Evaluator:
        return prepare(self.tree)

    @cached_property
    def _bools(self) -> Evaluator:
        return prepare(self.tree, Scope.truth)

    @cached_property
    def _lists(self) -> Evaluator:
        return prepare(self.tree.items if isinstance(self.tree, Generator) else self.tree, as_list)


def _evaluate(evaluator: Evaluator, *arguments: Vector) -> tuple[Scope, Vector]:
    scope = Scope(len(arguments[0]))
    for index, vector in enumerate(arguments):
        scope.slots[slot_of(Argument(index))] = vector
    return scope, evaluator(scope) if scope.length else scope.constant(None)


def compile_for_vectors(
    function: object, arity: int = 1, *, owns_record: bool = False
) -> VectorFunction | NotCompilable:
    compiled = compile_function(function, arity, owns_record=owns_record)
    return compiled if isinstance(compiled, NotCompilable) else VectorFunction(compiled.tree)
