"""A user's function, ready to run over vectors.

A program raises nothing for a bad row. It *trips* the row: the row gives no values, and the caller
must run the real function on it, and put the results in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from flowmr.compiler.containers import as_list
from flowmr.compiler.frame import Frame
from flowmr.compiler.interpreter import Interpreter, Use, as_it_is
from flowmr.compiler.reading import read_function
from flowmr.compiler.tree import Argument, Expression, Generator, Refusal
from flowmr.kernels._native import Vector, rows_of_items, rows_where


@dataclass(frozen=True, slots=True)
class Outcome:
    # What the rows that did not trip gave, in order.
    values: Vector
    # The rows that tripped, in order.
    tripped: list[int]
    # Works out the row that gave each value, as ints that never decrease.
    parents: Callable[[], Vector]


class Program:
    def __init__(self, tree: Expression) -> None:
        self.tree = tree
        self._interpreter = Interpreter()

    def map(self, *arguments: Vector) -> Outcome:
        """The function's result for each row."""
        frame, results = self._evaluate(self.tree, arguments)
        return Outcome(frame.live_values(results), frame.tripped_rows(), frame.live_rows)

    def filter(self, records: Vector) -> Outcome:
        """The records for which the function's result is true."""
        frame, verdicts = self._evaluate(self.tree, (records,), Frame.truth)
        rows = rows_where(frame.fates, frame.truth(verdicts), True)
        kept = records if len(rows) == len(records) else records.take(rows)
        return Outcome(kept, frame.tripped_rows(), lambda: rows)

    def flat_map(self, records: Vector) -> Outcome:
        """The items of the function's result for each row."""
        tree = self.tree.items if isinstance(self.tree, Generator) else self.tree
        frame, results = self._evaluate(tree, (records,), as_list)
        lists = frame.live_values(results if results.kind == "list" else frame.constant([]))
        return Outcome(
            lists.flatten(),
            frame.tripped_rows(),
            lambda: frame.live_rows().take(rows_of_items(lists)),
        )

    def _evaluate(
        self, tree: Expression, arguments: tuple[Vector, ...], use: Use = as_it_is
    ) -> tuple[Frame, Vector]:
        frame = Frame(len(arguments[0]))
        if not frame.length:
            return frame, frame.constant(None)
        frame.variables.update({Argument(i): vector for i, vector in enumerate(arguments)})
        return frame, self._interpreter.evaluate(tree, frame, use)


def compile_function(function: object, arity: int = 1) -> Program | Refusal:
    tree = read_function(function, arity)
    return tree if isinstance(tree, Refusal) else Program(tree)
