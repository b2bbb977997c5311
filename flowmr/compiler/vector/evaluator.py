"""Evaluates an expression tree over vectors, one node at a time for all the rows of a frame.

The tree is walked once, into nested functions, so that a batch pays only for its kernels.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from flowmr.compiler.ir import tree
from flowmr.compiler.ir.tree import Expression
from flowmr.compiler.vector import containers
from flowmr.compiler.vector.lookups import Lookup
from flowmr.compiler.vector.scope import TRIPPED, Evaluator, Frame, InnerFrame
from flowmr.kernels._native import Vector, count_items, regroup, rows_of_items

# Nested comprehensions multiply, and Python, which holds one row's items at a time, copes better.
MOST_ITEMS = 1 << 22

# What the reader of a value first does to it, such as taking its truth. Doing that within each
# branch lets branches of different shapes merge, as in `name and count > 0`.
Use = Callable[[Frame, Vector], Vector]


def prepare(node: Expression, use: Use | None = None) -> Evaluator:
    match node:
        case tree.Let():
            return _binding(node.variable, prepare(node.value), prepare(node.body, use))
        case tree.If():
            condition = prepare(node.condition, Frame.truth)
            then, otherwise = prepare(node.then, use), prepare(node.otherwise, use)
            return lambda frame: frame.branch(condition(frame), then, otherwise)
        case tree.Skip():
            return Frame.skip
    value = _value(node)
    return value if use is None else lambda frame: use(frame, value(frame))


def slot_of(name: tree.Argument | tree.Variable) -> int:
    """Where a frame keeps an argument or a variable."""
    return name.number if isinstance(name, tree.Variable) else ~name.index


def _value(node: Expression) -> Evaluator:
    match node:
        case tree.Argument() | tree.Variable():
            slot = slot_of(node)
            return lambda frame: frame.read(slot)
        case tree.Constant(value):
            return lambda frame: frame.constant(value)
        case tree.Call(operation, (tree.CapturedTable() as table, *operands)):
            return _applying(partial(Lookup(table).apply, operation), *map(prepare, operands))
        case tree.Call("bool" | "not" as operation, (operand,)):
            return _applying(containers.rule_for(operation), prepare(operand, Frame.truth))
        case tree.Call(operation, arguments):
            return _applying(containers.rule_for(operation), *map(prepare, arguments))
        case tree.Tuple(items, named):
            return _applying(partial(containers.build_tuple, named=named), *map(prepare, items))
        case tree.List(items):
            return _applying(containers.build_list, *map(prepare, items))
        case tree.Dict(keys, items):
            return _applying(partial(containers.build_dict, keys=keys), *map(prepare, items))
        case tree.Field(records, name):
            return _applying(partial(containers.named_field, name=name), prepare(records))
        case tree.Comprehension(variable, source, body):
            return _comprehension(variable, prepare(source, containers.as_list), prepare(body))
    # A fallback, or a generator that is wanted as a value.
    return Frame.trip


def _applying(rule: Callable[..., Vector], *operands: Evaluator) -> Evaluator:
    return lambda frame: rule(frame, *[operand(frame) for operand in operands])


def _binding(variable: tree.Variable, value: Evaluator, body: Evaluator) -> Evaluator:
    slot = slot_of(variable)

    def evaluate(frame: Frame) -> Vector:
        hidden = frame.slots.get(slot)
        frame.slots[slot] = value(frame)
        result = body(frame)
        frame.slots[slot] = hidden
        return result

    return evaluate


def _comprehension(variable: tree.Variable, source: Evaluator, body: Evaluator) -> Evaluator:
    def evaluate(frame: Frame) -> Vector:
        lists = source(frame)
        if lists.kind != "list" or (count := count_items(lists)) > MOST_ITEMS:
            return frame.trip()
        if count == 0:
            return frame.constant([])
        items = InnerFrame(frame, count, lambda: rows_of_items(lists))
        items.slots[slot_of(variable)] = lists.flatten()
        results = body(items)
        items.report(TRIPPED)
        return regroup(lists, items.live_values(results), items.fates)

    return evaluate
