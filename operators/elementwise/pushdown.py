"""What a run of element-wise steps needs of its source.

A row that trips a guard is given to the real function, and must then hold all that the function
looks at. So only a function whose whole code is in its tree can do without a column.
"""

from collections.abc import Sequence
from typing import Any

from flowmr.compiler.compile import compile_function
from flowmr.compiler.ir.tree import (
    Argument,
    Call,
    Constant,
    Dict,
    Expression,
    If,
    Let,
    NotCompilable,
    Variable,
    children,
    walk,
)
from flowmr.config.options import Options
from flowmr.operators.calls.on_error import DeadLetter
from flowmr.operators.elementwise.steps import Filter, FlatMap, Map
from flowmr.operators.protocols import Step
from flowmr.pushdown import Condition, Pushdown

Columns = frozenset[str] | None
# Comparisons of a column with a constant; None stands for any other work.
Tests = list[Condition | None]

_FALSE = (Constant(False), Constant(None), Constant(0))

# Each comparison's symbol, with the column on the left and with it on the right.
_SYMBOLS: dict[str, Any] = {
    "eq": ("==", "=="),
    "ne": ("!=", "!="),
    "lt": ("<", ">"),
    "le": ("<=", ">="),
    "gt": (">", "<"),
    "ge": (">=", "<="),
}


def plan_pushdown(steps: Sequence[Step], options: Options, *, whole: bool) -> Pushdown:
    """`whole` is False if what follows the steps only counts their records."""
    if not options.native:
        return Pushdown()
    columns = _columns(steps, None if whole else frozenset())
    return Pushdown(columns, _conditions(steps), _optional(steps, columns or frozenset()))


def _tree_of(step: Step) -> Expression | None:
    """The step's function, if nothing else sees the step's records."""
    if not isinstance(step, Map | FlatMap | Filter) or isinstance(step.on_error, DeadLetter):
        return None
    reading = compile_function(step.function.load(), owns_record=not isinstance(step, Filter))
    return None if isinstance(reading, NotCompilable) or not reading.complete else reading.tree


def _columns(steps: Sequence[Step], last: Columns) -> Columns:
    """The columns that `steps` need, when whatever follows them needs `last`."""
    if not steps:
        return last
    step, *rest = steps
    tree = _tree_of(step)
    if tree is None:
        return None
    passes_on = isinstance(step, Filter)
    found: set[str] = set()
    pending = [(tree, isinstance(step, Map))]
    while pending:
        node, is_result = pending.pop()
        match node:
            case Argument() if not is_result:
                return None
            case Argument():
                passes_on = True
            case Call(
                "getitem" | "dict.get" | "contains", (Argument(), Constant(str(name)), *more)
            ):
                found.add(name)
                pending += [(each, False) for each in more]
            case Call("or", (Dict() as new, other) | (other, Dict() as new)):
                pending += (new, False), (other, is_result)
            case If() | Let():
                first, *results = children(node)
                pending += [(first, False), *((each, is_result) for each in results)]
            case _:
                pending += [(each, False) for each in children(node)]
    if not passes_on:
        return frozenset(found)
    later = _columns(rest, last)
    return None if later is None else later | found


def _optional(steps: Sequence[Step], columns: frozenset[str]) -> frozenset[str]:
    """The columns that are only ever read with `get`, and no default."""
    for tree in filter(None, map(_tree_of, steps if columns else ())):
        for node in walk(tree):
            match node:
                case Call("getitem" | "contains", (_, Constant(str(name)))):
                    columns -= {name}
                case Call("dict.get", (_, Constant(str(name)), _)):
                    columns -= {name}
                # Defaults, which the record's None would replace.
                case Call("or", (Dict(keys), _)):
                    columns -= set(keys)
    return columns


def _conditions(steps: Sequence[Step]) -> tuple[Condition, ...]:
    tree = _tree_of(steps[0]) if steps and isinstance(steps[0], Filter) else None
    if tree is None:
        return ()
    tests = [*_tests(tree, {}), None]
    return tuple(filter(None, tests[: tests.index(None)]))


def _tests(node: Expression, bound: dict[Expression, str | Tests]) -> Tests:
    """What `node` does, in order, on the way to being true.

    `bound` gives the column that each variable holds, or the tests that computed it.
    """
    match node:
        case Variable() if isinstance(tests := bound.get(node), list):
            return tests
        case Call("bool", (operand,)):
            return _tests(operand, bound)
        case Call(operation, (left, right)) if operation in _SYMBOLS:
            return [_comparison(operation, left, right, bound)]
        case If(condition, then, otherwise) if otherwise in (condition, *_FALSE):
            return _tests(condition, bound) + _tests(then, bound)
        # A bound value could raise, so it must be the very next thing that is tested.
        case Let(variable, value, body) if (column := _column(value)) is not None:
            tests = _tests(body, bound | {variable: column})
            return tests if tests[0] and tests[0].column == column else [None]
        case Let(variable, value, body):
            first = _tests(value, bound)
            tests = _tests(body, bound | {variable: first})
            return tests if tests[: len(first)] == first else [None]
    return [None]


def _comparison(
    operation: str, left: Expression, right: Expression, bound: dict[Expression, str | Tests]
) -> Condition | None:
    for cell, other, symbol in zip((left, right), (right, left), _SYMBOLS[operation], strict=True):
        column = bound.get(cell, _column(cell))
        if isinstance(column, str) and isinstance(other, Constant) and other.value is not None:
            return Condition(column, symbol, other.value)
    return None


def _column(node: Expression) -> str | None:
    match node:
        case Call("getitem", (Argument(), Constant(str(name)))):
            return name
    return None
