"""What the reader holds in place of a function's values.

An `Atom` is a value of the tree. The others are known, at least in shape, while the function is
read, and leave no trace in the tree unless an operation or the result needs them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from types import CodeType
from typing import Any, TypeAlias

from flowmr.compiler.ir.tree import Argument, Constant, Variable

Atom: TypeAlias = Argument | Constant | Variable

SCALARS = frozenset({int, float, bool, str, type(None)})
CONTAINERS = frozenset({tuple, list, dict, set, frozenset})


class Unsupported(Exception):
    """The path being read must run in Python. The message names the construct."""


class Raises(Unsupported):
    """The path being read ends in an exception, so few rows are likely to take it."""


@dataclass(frozen=True, eq=False)
class Captured:
    """An object from outside the function. `shared` if other steps can reach it too."""

    value: Any
    name: str
    shared: bool = False


@dataclass(frozen=True, eq=False)
class Items:
    """A tuple, namedtuple, list or dict whose length and keys are known."""

    kind: type
    values: tuple[Value, ...]
    keys: tuple[Any, ...] = ()


@dataclass(frozen=True, eq=False)
class Fresh:
    """A list or dict that the function has made and not yet used, so that it can still grow.

    Only its frame's stack and slots refer to it, so a change replaces it there, and no alias is
    missed. Each version of one object has the same `origin`. A record that the function owns is
    fresh too, with an atom for its content.
    """

    content: Items | Atom
    origin: object = field(default_factory=object)

    @property
    def list_items(self) -> tuple[Value, ...] | None:
        """What it holds, if it is a list."""
        content = self.content
        return content.values if isinstance(content, Items) and content.kind is list else None


@dataclass(frozen=True, eq=False)
class Spread:
    """Among the values of a fresh list, all the items of another list."""

    items: Atom


@dataclass(eq=False)
class Lazy:
    """A generator, already run to its end. It can be used once, in the loop that made it."""

    items: Value
    depth: int
    spent: bool = False


@dataclass(frozen=True, eq=False)
class Cursor:
    """A loop's iterator. Over known items, the loop at `head` has taken `turn` of them."""

    source: tuple[Value, ...] | Atom
    head: int | None = None
    turn: int = 0


@dataclass(frozen=True, eq=False)
class Slice:
    start: Value
    stop: Value


@dataclass(frozen=True, eq=False)
class Method:
    receiver: Value
    name: str


@dataclass(frozen=True, eq=False)
class Closure:
    """A Python function. An empty cell is None."""

    code: CodeType
    namespace: dict[str, Any]
    cells: tuple[Value | None, ...] = ()
    defaults: tuple[Value, ...] = ()
    keyword_defaults: dict[str, Value] = field(default_factory=dict)


Value: TypeAlias = (
    Atom | Captured | Items | Fresh | Spread | Lazy | Cursor | Slice | Method | Closure
)

NONE = Constant(None)


def lift(value: Any, name: str = "", shared: bool = False) -> Value:
    """The reader's view of a real object. Only exact types count: a subclass may differ."""
    if type(value) in SCALARS:
        return Constant(value)
    if type(value) is slice and value.step is None:
        return Slice(lift(value.start), lift(value.stop))
    return Captured(value, name or f"a {type(value).__name__}", shared)


def dict_of(pairs: dict[Any, Value]) -> Items:
    return Items(dict, tuple(pairs.values()), tuple(pairs))


def pairs_of(items: Items) -> dict[Any, Value]:
    return dict(zip(items.keys, items.values, strict=True))


def known(value: Value, purpose: str) -> Any:
    """The constant that `value` must be."""
    if not isinstance(value, Constant):
        raise Unsupported(f"{purpose} that is not a constant")
    return value.value


def describe(value: Value) -> str:
    match value:
        case Captured():
            kind = type(value.value).__name__
            return value.name if value.name == f"a {kind}" else f"{value.name} (a {kind})"
        case Lazy():
            return "a generator"
        case Method() | Closure():
            return "a function"
        case Items():
            return f"a {value.kind.__name__}"
    return "a computed value"


_NAMEDTUPLE_METHODS = frozenset({"__new__", "__repr__", "__getnewargs__", "__replace__"})


def is_namedtuple(cls: object) -> bool:
    """Whether `cls` is a namedtuple class that leaves the behaviour of tuples alone."""
    if not isinstance(cls, type) or cls.__bases__ != (tuple,) or "_fields" not in vars(cls):
        return False
    special = {name for name, member in vars(cls).items() if name[:2] == "__" and callable(member)}
    return all(name in _NAMEDTUPLE_METHODS or "annotate" in name for name in special)
