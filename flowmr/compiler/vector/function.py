"""A user's function, ready to run over vectors.

A program raises nothing for a bad row. It *trips* the row: the row gives no values, and the caller
must run the real function on it, and put the results in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from flowmr.compiler.compile import read_function
from flowmr.compiler.ir.tree import Argument, Expression, Generator, NotCompilable
from flowmr.compiler.vector.containers import as_list
from flowmr.compiler.vector.evaluator import prepare, slot_of
from flowmr.compiler.vector.scope import Evaluator, Frame
from flowmr.kernels._native import Vector, rows_of_items, rows_where


@dataclass(frozen=True, slots=True)
class Outcome:
    # What the rows that did not trip gave, in order.
    values: Vector
    # The rows that tripped, in order.
    tripped: list[int]
    # Works out the row that gave each value, as ints that never decrease.
    parents: Callable[[], Vector]


class VectorFunction:
    def __init__(self, tree: Expression) -> None:
        self.tree = tree

    def map(self, *arguments: Vector) -> Outcome:
        """The function's result for each row."""
        frame, results = _evaluate(self._results, *arguments)
        return Outcome(frame.live_values(results), frame.tripped_rows(), frame.live_rows)

    def verdicts(self, records: Vector) -> Outcome:
        """The truth of the function's result for each row."""
        frame, verdicts = _evaluate(self._verdicts, records)
        truths = frame.live_values(frame.truth(verdicts))
        return Outcome(truths, frame.tripped_rows(), frame.live_rows)

    def lists(self, records: Vector) -> Outcome:
        """The function's result for each row, as a list."""
        frame, results = _evaluate(self._items, records)
        lists = frame.live_values(results if results.kind == "list" else frame.constant([]))
        return Outcome(lists, frame.tripped_rows(), frame.live_rows)

    def filter(self, records: Vector) -> Outcome:
        """The records for which the function's result is true."""
        frame, verdicts = _evaluate(self._verdicts, records)
        rows = rows_where(frame.fates, frame.truth(verdicts), True)
        kept = records if len(rows) == len(records) else records.take(rows)
        return Outcome(kept, frame.tripped_rows(), lambda: rows)

    def flat_map(self, records: Vector) -> Outcome:
        """The items of the function's result for each row."""
        outcome = self.lists(records)
        lists = outcome.values
        return Outcome(
            lists.flatten(), outcome.tripped, lambda: outcome.parents().take(rows_of_items(lists))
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


def compile_function(
    function: object, arity: int = 1, *, owner: bool = False
) -> VectorFunction | NotCompilable:
    tree = read_function(function, arity, owner=owner)
    return tree if isinstance(tree, NotCompilable) else VectorFunction(tree)
