"""The symbolic values that stand for a function's real values while it is compiled.

An `Atom` is a leaf of the expression tree. The others exist only at compile time, when at least
their shape is known. They reach the tree only if an operation or the result needs them.
"""

from __future__ import annotations

from dataclasses import field
from functools import cached_property
from types import CodeType
from typing import Any, TypeAlias

from flowmr.compiler.ir.tree import Argument, Constant, Identity, Variable
from flowmr.compiler.library.constants import is_library_constant
from flowmr.kernels._native import is_plain_namedtuple
from flowmr.structs import struct

Atom: TypeAlias = Argument | Constant | Variable

SCALARS = frozenset({int, float, bool, str, type(None)})
CONTAINERS = frozenset({tuple, list, dict, set, frozenset})
_MAX_KNOWN_VALUES = 2000


class Unsupported(Exception):
    """The current path does not compile. The message names the construct, for `explain`."""


class AlwaysRaises(Unsupported):
    """The current path ends in an exception, so few rows are likely to take it."""


@struct(frozen=True, eq=False)
class Captured:
    """An object from outside the function. `shared` if other steps can reach it too."""

    value: Any
    name: str
    shared: bool = False


@struct(frozen=True, eq=False)
class KnownContainer:
    """A tuple, namedtuple, list or dict whose length and keys are known."""

    kind: type
    values: tuple[Value, ...]
    keys: tuple[Any, ...] = ()
    # There are several after paths have merged.
    identities: frozenset[Identity] = field(default_factory=lambda: frozenset([Identity(object())]))

    def __post_init__(self) -> None:
        # A tree shares no nodes, so each `pair = (pair, pair)` doubles its size.
        if self.size > _MAX_KNOWN_VALUES:
            raise Unsupported("a value with too many parts")

    @cached_property
    def size(self) -> int:
        return 1 + sum(getattr(each, "size", 1) for each in self.values)


@struct(frozen=True, eq=False)
class Unaliased:
    """A list or dict that the function has made, and that has not escaped its frame.

    Only the frame's stack and slots refer to it, so a mutation can be compiled by replacing it
    there with a new version. All the versions of one object have the same `identity`. A record
    that the function owns is unaliased too, with an atom for its content.
    """

    content: KnownContainer | Atom
    identity: object = field(default_factory=object)
    loop_depth: int = 0

    @property
    def list_items(self) -> tuple[Value, ...] | None:
        """Its items, or None if it is not a list."""
        content = self.content
        return (
            content.values if isinstance(content, KnownContainer) and content.kind is list else None
        )


@struct(frozen=True, eq=False)
class Starred:
    """`*items` among the values of an unaliased list: all the items of another list."""

    items: Atom


@struct(eq=False)
class GeneratorValue:
    """A generator, as the list of all that it yields.

    It can be consumed once, and not inside a deeper loop than the one that made it.
    """

    items: Value
    loop_depth: int
    consumed: bool = False


@struct(frozen=True, eq=False)
class LoopIterator:
    """A `for` loop's iterator.

    While a loop is unrolled, `head` is the position of its `for_iter` and `index` is the next item.
    """

    source: tuple[Value, ...] | Atom
    head: int | None = None
    index: int = 0


@struct(frozen=True, eq=False)
class SliceValue:
    start: Value
    stop: Value


@struct(frozen=True, eq=False)
class BoundMethod:
    receiver: Value
    name: str


@struct(frozen=True, eq=False)
class Closure:
    """A Python function. An empty cell is None."""

    code: CodeType
    namespace: dict[str, Any]
    cells: tuple[Value | None, ...] = ()
    defaults: tuple[Value, ...] = ()
    keyword_defaults: dict[str, Value] = field(default_factory=dict)


Value: TypeAlias = (
    Atom
    | Captured
    | KnownContainer
    | Unaliased
    | Starred
    | GeneratorValue
    | LoopIterator
    | SliceValue
    | BoundMethod
    | Closure
)

Keywords: TypeAlias = dict[str, Value]

NONE = Constant(None)


def lift(value: Any, name: str = "", shared: bool = False) -> Value:
    """The symbolic value of a real object. Types match exactly, since a subclass may differ."""
    if type(value) in SCALARS or is_library_constant(value):
        return Constant(value)
    if type(value) is slice and value.step is None:
        return SliceValue(lift(value.start), lift(value.stop))
    return Captured(value, name or f"a {type(value).__name__}", shared)


def make_dict(pairs: dict[Any, Value]) -> KnownContainer:
    return KnownContainer(dict, tuple(pairs.values()), tuple(pairs))


def as_dict(items: KnownContainer) -> dict[Any, Value]:
    return dict(zip(items.keys, items.values, strict=True))


def require_constant(value: Value, purpose: str) -> Any:
    """The real value of a `Constant`. For anything else, the error names its `purpose`."""
    if not isinstance(value, Constant):
        raise Unsupported(f"{purpose} that is not a constant")
    return value.value


def describe(value: Value) -> str:
    """What to call `value` in a message."""
    match value:
        case Captured():
            kind = type(value.value).__name__
            return value.name if value.name == f"a {kind}" else f"{value.name} (a {kind})"
        case GeneratorValue():
            return "a generator"
        case BoundMethod() | Closure():
            return "a function"
        case KnownContainer():
            return f"a {value.kind.__name__}"
    return "a computed value"


_NAMEDTUPLE_METHODS = frozenset({"__new__", "__repr__", "__str__", "__getnewargs__", "__replace__"})


def is_namedtuple(cls: object) -> bool:
    """Whether `cls` is a namedtuple, or a subclass, that leaves the behaviour of tuples alone."""
    if not isinstance(cls, type) or not is_plain_namedtuple(cls):
        return False
    members = vars(next(base for base in cls.__mro__ if base.__base__ is tuple))
    special = {name for name, member in members.items() if name[:2] == "__" and callable(member)}
    return all(name in _NAMEDTUPLE_METHODS or "annotate" in name for name in special)
