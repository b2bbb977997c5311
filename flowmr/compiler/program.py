"""A user's function, ready to run over vectors.

A program raises nothing for a bad row. It *trips* the row: the row gives no values, and the caller
must run the real function on it, and put the results in its place.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from flowmr.compiler.reading import read_function
from flowmr.compiler.tree import Expression, Refusal
from flowmr.kernels._native import Vector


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

    def map(self, *arguments: Vector) -> Outcome:
        """The function's result for each row."""
        nothing = arguments[0].slice(0, 0)
        return Outcome(nothing, list(range(len(arguments[0]))), lambda: nothing)

    def filter(self, records: Vector) -> Outcome:
        """The records for which the function's result is true."""
        return self.map(records)

    def flat_map(self, records: Vector) -> Outcome:
        """The items of the function's result for each row."""
        return self.map(records)


def compile_function(function: object, arity: int = 1) -> Program | Refusal:
    tree = read_function(function, arity)
    return tree if isinstance(tree, Refusal) else Program(tree)
