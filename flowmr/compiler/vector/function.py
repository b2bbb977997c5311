"""A user's function, ready to run over vectors.

A program raises nothing for a bad row. It *trips* the row: the row gives no values, and the caller
must run the real function on it, and put the results in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from flowmr.compiler.compile import compile_function
from flowmr.compiler.ir.tree import Argument, Expression, Generator, NotCompilable
from flowmr.compiler.vector.containers import as_list
from flowmr.compiler.vector.evaluator import prepare, slot_of
from flowmr.compiler.vector.scope import Evaluator, Frame
from flowmr.kernels._native import Vector, rows_of_items, rows_where


@dataclass(frozen=True, slots=True)
class VectorResult:
    # What the rows that did not trip gave, in order.
    values: Vector
    # The rows that tripped, in order.
    fallback_rows: list[int]
    # Works out the row that gave each value, as ints that never decrease.
    parents: Callable[[], Vector]


class VectorFunction:
    def __init__(self, tree: Expression) -> None:
        self.tree = tree

    def map(self, *arguments: Vector) -> VectorResult:
        """The function's result for each row."""
        frame, results = _evaluate(self._results, *arguments)
        return VectorResult(frame.live_values(results), frame.tripped_rows(), frame.live_rows)

    def map_to_bools(self, records: Vector) -> VectorResult:
        """The truth of the function's result for each row."""
        frame, verdicts = _evaluate(self._verdicts, records)
        truths = frame.live_values(frame.truth(verdicts))
        return VectorResult(truths, frame.tripped_rows(), frame.live_rows)

    def map_to_lists(self, records: Vector) -> VectorResult:
        """The function's result for each row, as a list."""
        frame, results = _evaluate(self._items, records)
        lists = frame.live_values(results if results.kind == "list" else frame.constant([]))
        return VectorResult(lists, frame.tripped_rows(), frame.live_rows)

    def filter(self, records: Vector) -> VectorResult:
        """The records for which the function's result is true."""
        frame, verdicts = _evaluate(self._verdicts, records)
        rows = rows_where(frame.fates, frame.truth(verdicts), True)
        kept = records if len(rows) == len(records) else records.take(rows)
        return VectorResult(kept, frame.tripped_rows(), lambda: rows)

    def flat_map(self, records: Vector) -> VectorResult:
        """The items of the function's result for each row."""
        outcome = self.map_to_lists(records)
        lists = outcome.values
        return VectorResult(
            lists.flatten(),
            outcome.fallback_rows,
            lambda: outcome.parents().take(rows_of_items(lists)),
        )

    @cached_property
    def _results(self) -> Evaluator:
        return prepare(self.tree)

    @cached_property
    def _verdicts(self) -> Evaluator:
        return prepare(self.tree, Frame.truth)

    @cached_property
    def _items(self) -> Evaluator:
        return prepare(self.tree.items if isinstance(self.tree, Generator) else self.tree, as_list)


def _evaluate(evaluator: Evaluator, *arguments: Vector) -> tuple[Frame, Vector]:
    frame = Frame(len(arguments[0]))
    for index, vector in enumerate(arguments):
        frame.slots[slot_of(Argument(index))] = vector
    return frame, evaluator(frame) if frame.length else frame.constant(None)


def compile_for_vectors(
    function: object, arity: int = 1, *, owns_record: bool = False
) -> VectorFunction | NotCompilable:
    compiled = compile_function(function, arity, owns_record=owns_record)
    return compiled if isinstance(compiled, NotCompilable) else VectorFunction(compiled.tree)
