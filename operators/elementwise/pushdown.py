"""Projection and predicate pushdown: the columns and rows that some steps need of their source.

A row that falls back to Python must hold every column that the real function reads. So a column
can be left out only if the function was compiled completely, every branch of it.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from flowmr.compiler.compile import compile_function
from flowmr.compiler.ir.tree import (
    Argument,
    Call,
    CompiledFunction,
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
from flowmr.compiler.native_function import NativeFunction
from flowmr.config.options import Options
from flowmr.operators.calls.native_path import compile_frozen
from flowmr.operators.calls.on_error import DeadLetter
from flowmr.operators.elementwise.steps import Filter, FlatMap, Map
from flowmr.operators.protocols import Step
from flowmr.pushdown import Condition, Pushdown

# None stands for all the columns.
_ColumnNames = frozenset[str] | None
# Comparisons of a column with a constant; None stands for any other work.
_Conditions = list[Condition | None]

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


class _RecordUse(NamedTuple):
    columns: Set[str]
    # Those for which a None would not do in place of a missing column.
    required: Set[str]
    # Whether the record, or a copy with more fields, goes on to the next step.
    passes_on: bool


def plan_pushdown(steps: Sequence[Step], options: Options, *, whole: bool) -> Pushdown:
    """`whole` is False if what follows the steps only counts their records."""
    if not options.native:
        return Pushdown()
    # Each step is compiled at most once, and only if it is looked at.
    compile_step = cache(lambda number: _compile_step(steps[number]))

    def plan(are_pairs: bool) -> Pushdown:
        compiled = ((step, compile_step(number)) for number, step in enumerate(steps))
        columns, optional = _find_columns(compiled, whole, are_pairs)
        first_filter = compile_step(0) if steps and isinstance(steps[0], Filter) else None
        return Pushdown(columns, _find_conditions(first_filter, are_pairs), optional)

    found = plan(are_pairs=False)
    # A record that is asked for a column by name is no pair.
    return found if found.columns else replace(found, second_item=plan(are_pairs=True))


def starts_with_conditions(steps: Sequence[Step]) -> bool:
    """Whether `plan_pushdown` would find any. Unlike it, this never imports the machine."""
    from flowmr.compiler.frontend import bytecode

    if not (bytecode.SUPPORTED and steps and isinstance(steps[0], Filter)):
        return False
    compiled = compile_function(steps[0].function.load_to_inspect())
    return isinstance(compiled, CompiledFunction) and bool(_list_conditions(compiled.tree, {})[0])


def _compile_step(step: Step) -> NativeFunction | None:
    """The step's function, if it compiles and nothing else reads the records."""
    if not isinstance(step, Map | FlatMap | Filter) or isinstance(step.on_error, DeadLetter):
        return None
    compiled = compile_frozen(step.function, step.result_use, step.function.load_to_inspect)
    return None if isinstance(compiled, NotCompilable) else compiled


def _find_columns(
    steps: Iterator[tuple[Step, NativeFunction | None]], whole: bool, are_pairs: bool
) -> tuple[_ColumnNames, frozenset[str]]:
    """The columns that `steps` need, and those of them that may be None where they are missing.

    With `are_pairs`, they are the columns of each record's second item.
    """
    needed: set[str] = set()
    required: set[str] = set()
    for step, function in steps:
        use = _find_use(function, step, are_pairs) if function else None
        if use is None:
            return None, frozenset()
        needed |= use.columns
        required |= use.required
        if not use.passes_on:
            break
        # A map that passes anything on has taken the second item out of its pair.
        are_pairs = are_pairs and isinstance(step, Filter)
    else:
        if whole:
            return None, frozenset()
    return frozenset(needed), frozenset(needed - required)


def _find_use(function: NativeFunction, step: Step, are_pairs: bool) -> _RecordUse | None:
    """How a step uses its record, or None if it may need all of it."""
    if are_pairs:
        tree = _make_tree_of_second_item(function)
        return None if tree is None else _find_use_in_tree(tree, step)
    # Asking for `columns` imports the machine, which a job of trees alone must not pay for.
    if function.tree is not None:
        return _find_use_in_tree(function.tree, step)
    if function.columns is None:
        return None
    required = function.columns - function.optional_columns
    return _RecordUse(function.columns, required, isinstance(step, Filter))


def _make_tree_of_second_item(function: NativeFunction) -> Expression | None:
    from flowmr.compiler.ir.pairs import as_function_of_second_item

    return function.tree and as_function_of_second_item(function.tree)


def _find_use_in_tree(tree: Expression, step: Step) -> _RecordUse | None:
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
    return _RecordUse(found, set(_find_required_columns(tree)), passes_on)


def _find_required_columns(tree: Expression) -> Iterator[str]:
    """The columns that are read in any other way than with `get` and no default."""
    for node in walk(tree):
        match node:
            case Call("getitem" | "contains", (_, Constant(str(name)))):
                yield name
            case Call("dict.get", (_, Constant(str(name)), _)):
                yield name
            # In `defaults | record`, a None for a missing column would replace its default.
            case Call("or", (Dict(keys), _)):
                yield from keys


def _find_conditions(function: NativeFunction | None, are_pairs: bool) -> tuple[Condition, ...]:
    tree = (
        (_make_tree_of_second_item(function) if are_pairs else function.tree) if function else None
    )
    if tree is None:
        return ()
    conditions = [*_list_conditions(tree, {}), None]
    return tuple(filter(None, conditions[: conditions.index(None)]))


def _list_conditions(node: Expression, bound: dict[Expression, str | _Conditions]) -> _Conditions:
    """What must hold for `node` to be true, in the order that it is evaluated.

    `bound` gives the column that each variable holds, or the conditions that computed it.
    """
    match node:
        case Variable() if isinstance(conditions := bound.get(node), list):
            return conditions
        case Call("bool", (operand,)):
            return _list_conditions(operand, bound)
        case Call(operation, (left, right)) if operation in _SYMBOLS:
            return [_match_comparison(operation, left, right, bound)]
        case If(condition, then, otherwise) if otherwise in (condition, *_FALSE):
            return _list_conditions(condition, bound) + _list_conditions(then, bound)
        # Computing a `Let`'s value could raise, so push down only if that value is tested first.
        case Let(variable, value, body) if (column := _match_column(value)) is not None:
            conditions = _list_conditions(body, bound | {variable: column})
            return conditions if conditions[0] and conditions[0].column == column else [None]
        case Let(variable, value, body):
            first = _list_conditions(value, bound)
            conditions = _list_conditions(body, bound | {variable: first})
            return conditions if conditions[: len(first)] == first else [None]
    return [None]


def _match_comparison(
    operation: str, left: Expression, right: Expression, bound: dict[Expression, str | _Conditions]
) -> Condition | None:
    for cell, other, symbol in zip((left, right), (right, left), _SYMBOLS[operation], strict=True):
        column = bound.get(cell, _match_column(cell))
        if isinstance(column, str) and isinstance(other, Constant) and other.value is not None:
            return Condition(column, symbol, other.value)
    return None


def _match_column(node: Expression) -> str | None:
    match node:
        case Call("getitem", (Argument(), Constant(str(name)))):
            return name
    return None
