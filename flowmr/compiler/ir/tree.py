"""The IR: an expression tree that says what a user's function computes.

Every expression is pure, and means what the same Python means. Where Python would raise, the row
*falls back*: it is given to the user's real function, which raises the real error. A back end may
let any other row fall back too. So a tree fixes no order of evaluation, only what must be
evaluated: every operand of a node, apart from the branch that an `If` does not take.

Nodes are never shared. A value that is needed twice is named by a `Let`, and so is one that is
unused but could raise. Any other value is inlined: `lambda a, b: a + b` is exactly
`Call("add", (Argument(0), Argument(1)))`. Nodes compare by structure.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from flowmr.structs import struct


@struct(frozen=True)
class NotCompilable:
    """Why a function stays in Python, as `explain` shows it: `line 7: a call to re.match`."""

    reason: str


@struct(frozen=True)
class Argument:
    """One of the function's arguments, by position."""

    index: int


@struct(frozen=True)
class Constant:
    """An int (of any size), float, bool, str or None, or one of library/constants.py.

    `1`, `1.0` and `True` are three constants, and `Decimal("1.0")` and `Decimal("1.00")` are two.
    """

    value: Any

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Constant) or type(self.value) is not type(other.value):
            return False
        if isinstance(self.value, int | str):
            return bool(self.value == other.value)
        return repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(self.value)


@struct(frozen=True, eq=False)
class CapturedTable:
    """A dict, set, frozenset, list or tuple that the function captured, and that nothing changes.

    It appears only as the first operand of `contains`, `getitem` and `dict.get`. It may hold
    anything, of mixed types too.
    """

    value: dict[Any, Any] | set[Any] | frozenset[Any] | list[Any] | tuple[Any, ...]


@struct(frozen=True)
class Variable:
    """The value that the nearest enclosing `Let` or `Comprehension` bound to this number."""

    number: int


@struct(frozen=True)
class Let:
    """`body`, with `variable` bound to `value`, which is evaluated even if `body` ignores it."""

    variable: Variable
    value: Expression
    body: Expression


@struct(frozen=True)
class Call:
    """One of `flowmr.compiler.library.operations.OPERATIONS`, applied to operands."""

    operation: str
    operands: tuple[Expression, ...]


@struct(frozen=True)
class Field:
    """`value.name`, of a namedtuple, an instance, a date or a time. Other rows fall back."""

    value: Expression
    name: str


@struct(frozen=True)
class If:
    """`then if condition else otherwise`. The condition is any value, tested for truth."""

    condition: Expression
    then: Expression
    otherwise: Expression


@struct(frozen=True)
class Tuple:
    """A tuple, or an instance of the namedtuple class `named`."""

    items: tuple[Expression, ...]
    named: type | None = None


class Identity(NamedTuple):
    """One list or dict of the function's. Each use of it is a node of its own."""

    token: object
    # It is made anew in each iteration of this many loops, from the outermost.
    loop_depth: int = 0


@struct(frozen=True)
class List:
    """A list of a fixed length. It may stand for any of `identities`, which are not compared."""

    items: tuple[Expression, ...]
    identities: frozenset[Identity] = frozenset()

    def _values(self) -> tuple[object, ...]:
        return (self.items,)


@struct(frozen=True)
class Dict:
    """A dict with these distinct keys, in this order. `identities` is as for a `List`."""

    keys: tuple[str, ...]
    items: tuple[Expression, ...]
    identities: frozenset[Identity] = frozenset()

    def _values(self) -> tuple[object, ...]:
        return self.keys, self.items


@struct(frozen=True)
class Comprehension:
    """The list `[body for variable in source]`, less the items for which `body` ends in `Skip`.

    `body` may use outer variables and arguments. If an item falls back, so does its row.
    """

    variable: Variable
    source: Expression
    body: Expression


@struct(frozen=True)
class Skip:
    """Leaves out the current item of a `Comprehension`.

    Only `Let` bodies and `If` branches lie between the two.
    """


@struct(frozen=True)
class Fallback:
    """A path that raises: every row that gets here falls back."""


@struct(frozen=True)
class Generator:
    """A result that can only be iterated over, as `flat_map` does. It is always the root."""

    items: Expression


Expression: TypeAlias = (
    Argument
    | Constant
    | CapturedTable
    | Variable
    | Let
    | Call
    | Field
    | If
    | Tuple
    | List
    | Dict
    | Comprehension
    | Skip
    | Fallback
    | Generator
)


class CompiledFunction(NamedTuple):
    tree: Expression
    # Whether the tree shows all that the function can do, even for a row that falls back. False
    # if the function has a `Fallback` path or an exception handler. Such a function could change
    # what the tree takes as constant, so its tree is of use only if the machine finds no obstacle.
    complete: bool


def children(node: Expression) -> tuple[Expression, ...]:
    """The expressions directly within `node`, not counting the variable that it binds."""
    match node:
        case Call():
            return node.operands
        case Tuple() | List() | Dict():
            return node.items
        case Let():
            return node.value, node.body
        case If():
            return node.condition, node.then, node.otherwise
        case Comprehension():
            return node.source, node.body
        case Field():
            return (node.value,)
        case Generator():
            return (node.items,)
    return ()


def rewrite(node: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """`node`, with `change` applied to each of its children."""
    match node:
        case Call():
            return Call(node.operation, tuple(map(change, node.operands)))
        case Tuple() | List() | Dict():
            return replace(node, items=tuple(map(change, node.items)))
        case Let():
            return Let(node.variable, change(node.value), change(node.body))
        case If():
            return If(change(node.condition), change(node.then), change(node.otherwise))
        case Comprehension():
            return Comprehension(node.variable, change(node.source), change(node.body))
        case Field():
            return Field(change(node.value), node.name)
        case Generator():
            return Generator(change(node.items))
    return node


def walk(node: Expression) -> Iterator[Expression]:
    """`node` and everything within it, parents first."""
    pending = [node]
    while pending:
        node = pending.pop()
        yield node
        pending += reversed(children(node))
