"""Evaluates an expression tree over vectors, one node at a time for all the rows of a frame."""

from __future__ import annotations

from collections.abc import Callable

from flowmr.compiler import containers, tree
from flowmr.compiler.frame import TRIPPED, Frame, InnerFrame
from flowmr.compiler.lookups import Lookup
from flowmr.compiler.tree import Expression
from flowmr.kernels._native import Vector, count_items, regroup, rows_of_items

# Nested comprehensions multiply, and Python, which holds one row's items at a time, copes better.
MOST_ITEMS = 1 << 22

# What the reader of a value first does to it, such as taking its truth. Doing that within each
# branch lets branches of different shapes merge, as in `name and count > 0`.
Use = Callable[[Frame, Vector], Vector]


def as_it_is(frame: Frame, vector: Vector) -> Vector:
    return vector


class Interpreter:
    def __init__(self) -> None:
        # By the identity of the container, which the tree keeps alive.
        self._lookups: dict[int, Lookup] = {}

    def evaluate(self, node: Expression, frame: Frame, use: Use = as_it_is) -> Vector:
        match node:
            case tree.Let():
                return self._evaluate_let(node, frame, use)
            case tree.If():
                return frame.branch(
                    self.evaluate(node.condition, frame, Frame.truth),
                    lambda rows: self.evaluate(node.then, rows, use),
                    lambda rows: self.evaluate(node.otherwise, rows, use),
                )
            case tree.Skip():
                return frame.skip()
        return use(frame, self._compute(node, frame))

    def _compute(self, node: Expression, frame: Frame) -> Vector:
        match node:
            case tree.Call():
                return self._call(node, frame)
            case tree.Argument() | tree.Variable():
                return frame.read(node)
            case tree.Constant():
                return frame.constant(node.value)
            case tree.Tuple():
                return containers.build_tuple(frame, self._each(node.items, frame), node.named)
            case tree.List():
                return containers.build_list(frame, self._each(node.items, frame))
            case tree.Dict():
                return containers.build_dict(frame, node.keys, self._each(node.items, frame))
            case tree.Field():
                return containers.named_field(frame, self.evaluate(node.value, frame), node.name)
            case tree.Comprehension():
                return self._comprehend(node, frame)
        return frame.trip()

    def _each(self, nodes: tuple[Expression, ...], frame: Frame) -> list[Vector]:
        return [self.evaluate(node, frame) for node in nodes]

    def _call(self, node: tree.Call, frame: Frame) -> Vector:
        first = node.operands[0]
        if isinstance(first, tree.Table):
            lookup = self._lookups.setdefault(id(first.value), Lookup(first))
            return lookup.apply(frame, node.operation, *self._each(node.operands[1:], frame))
        if node.operation in ("bool", "not"):
            return frame.run(node.operation, self.evaluate(first, frame, Frame.truth))
        return containers.apply(frame, node.operation, self._each(node.operands, frame))

    def _evaluate_let(self, node: tree.Let, frame: Frame, use: Use) -> Vector:
        hidden = frame.variables.get(node.variable)
        frame.variables[node.variable] = self.evaluate(node.value, frame)
        result = self.evaluate(node.body, frame, use)
        del frame.variables[node.variable]
        if hidden is not None:
            frame.variables[node.variable] = hidden
        return result

    def _comprehend(self, node: tree.Comprehension, frame: Frame) -> Vector:
        lists = self.evaluate(node.source, frame, containers.as_list)
        if lists.kind != "list" or (count := count_items(lists)) > MOST_ITEMS:
            return frame.trip()
        if count == 0:
            return frame.constant([])
        items = InnerFrame(frame, count, lambda: rows_of_items(lists))
        items.variables[node.variable] = lists.flatten()
        results = self.evaluate(node.body, items)
        items.report(TRIPPED)
        return regroup(lists, items.live_values(results), items.fates)
