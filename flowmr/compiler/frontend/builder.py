"""Python's operators, on the reader's values.

What can be decided while reading is decided. The rest is bound on the current path, and so is
evaluated for every row that comes this way, whether or not its result is used.
"""

from dataclasses import dataclass
from typing import Any

from flowmr.compiler.frontend.captures import Captures
from flowmr.compiler.frontend.paths import Path
from flowmr.compiler.frontend.values import (
    CONTAINERS,
    NONE,
    Atom,
    Captured,
    Cursor,
    Items,
    Lazy,
    Raises,
    Slice,
    Unsupported,
    Value,
    describe,
    dict_of,
    is_namedtuple,
    known,
    lift,
    pairs_of,
)
from flowmr.compiler.ir.tree import Call, CapturedTable, Constant, Dict, Expression, List, Tuple
from flowmr.compiler.library.operations import OPERATIONS

# The most items that a constant can have and still be written out, or looped over.
MOST_ITEMS = 64
# The operations whose result can be far larger than their operands.
_GROWING = ("mul", "pow", "lshift")
# Operations that always give a list, and some that never do.
_LISTS = ("str.split", "str.rsplit", "list", "flatten", "sorted")
_IMMUTABLES = ("int", "float", "len", "str", "concat", "round", "truediv", "str.strip", "str.lower")


@dataclass
class Semantics:
    path: Path
    captures: Captures
    # How many loops over a row's own lists enclose this point.
    depth: int

    def operate(self, operation: str, *operands: Value) -> Value:
        match operation, operands:
            case "getitem", (container, key):
                return self._subscript(container, key)
            case "contains", (container, item):
                if table := self.table(container, lookup=False):
                    return self._call(operation, table, self.expression(item))
            case "bool" | "not", (value,):
                if (truth := self.truth(value)) is not None:
                    return Constant(truth == (operation == "bool"))
            case "is_none", (value,) if not isinstance(value, Atom):
                return Constant(False)
            case "len", (Items(values=values),):
                return Constant(len(values))
            case "len", (Captured() as captured,) if type(captured.value) in CONTAINERS:
                self.captures.rely_on(captured)
                return Constant(len(captured.value))
            case "add", (Items() as left, Items() as right) if left.kind is right.kind is not dict:
                return Items(list if left.kind is list else tuple, left.values + right.values)
            case "format", (value, specification):
                if known(specification, "a format specification") == "":
                    return self.operate("str", value)
        if all(isinstance(each, Constant) for each in operands) and _is_cheap(operation, operands):
            return self._fold(operation, *(known(each, "") for each in operands))
        return self._call(operation, *map(self.expression, operands))

    def truth(self, value: Value) -> bool | None:
        """The truth of `value`, if it is the same for every row that comes this way."""
        if isinstance(value, Atom):
            if not isinstance(value, Constant):
                value = self.path.computed.get(Call("bool", (value,)), value)
            return bool(value.value) if isinstance(value, Constant) else None
        if isinstance(value, Items) or _is_container(value):
            return self.truth(self.operate("len", value))
        raise Unsupported(f"a test of {describe(value)}")

    def immutable(self, value: Value) -> Value:
        """`value`, for the rows where it is a number, a string or a tuple. The others trip."""
        if isinstance(value, Constant) or (isinstance(value, Items) and value.kind is tuple):
            return value
        if not isinstance(value, Atom):
            raise Unsupported(f"an assignment that changes {describe(value)} in place")
        sure = self.path.results_from(value, _IMMUTABLES)
        return value if sure else self._call("immutable", value)

    def expression(self, value: Value) -> Expression:
        """`value` as a part of the tree."""
        value = self.written_out(value)
        if isinstance(value, Atom):
            return value
        if not isinstance(value, Items) or value.kind in (set, frozenset):
            raise Unsupported(f"{describe(value)} used as a value")
        items = tuple(map(self.expression, value.values))
        if value.kind is list:
            return List(items)
        if value.kind is not dict:
            return Tuple(items, None if value.kind is tuple else value.kind)
        if any(type(key) is not str for key in value.keys):
            raise Unsupported("a dict whose keys are not all strings")
        return Dict(value.keys, items)

    def written_out(self, value: Value) -> Value:
        """A small captured tuple, list or dict as `Items`. Anything else as it is."""
        if not isinstance(value, Captured):
            return value
        kind, real = type(value.value), value.value
        if not (kind in (tuple, list, dict) or is_namedtuple(kind)) or len(real) > MOST_ITEMS:
            return value
        if kind in (list, dict):
            self.captures.rely_on(value)
        keys = tuple(real) if kind is dict else ()
        if not all(isinstance(lift(key), Constant) for key in keys):
            return value
        values = real.values() if kind is dict else real
        return Items(kind, tuple(lift(each, "", value.shared) for each in values), keys)

    def table(self, value: Value, *, lookup: bool) -> CapturedTable | None:
        if isinstance(value, Captured) and _is_container(value):
            return self.captures.table(value, lookup=lookup)
        if isinstance(value, Items) and all(isinstance(each, Constant) for each in value.values):
            constants = [known(each, "") for each in value.values]
            if value.kind is dict:
                return CapturedTable(dict(zip(value.keys, constants, strict=True)))
            return CapturedTable(constants)
        return None

    def iterate(self, value: Value) -> tuple[Value, ...] | Atom:
        """What iterating over `value` gives: known items, or those of a value of the tree."""
        match self.written_out(value):
            case Items(kind, values, keys):
                return tuple(map(Constant, keys)) if kind is dict else values
            case Constant(str(text)) if len(text) <= MOST_ITEMS:
                return tuple(map(Constant, text))
            case Captured(real) as captured if type(real) in (set, frozenset, range):
                if len(real) <= MOST_ITEMS:
                    self.captures.rely_on(captured)
                    return tuple(lift(each, "", captured.shared) for each in real)
            case Lazy() as generator:
                if generator.spent or generator.depth != self.depth:
                    raise Unsupported("a generator that may be used more than once")
                generator.spent = True
                return self.iterate(generator.items)
            case Cursor(source):
                return source
        if isinstance(value, Atom):
            return value
        raise Unsupported(f"iterating over {describe(value)}")

    def listed(self, value: Value) -> Items | Atom:
        """`list(value)`."""
        items = self.iterate(value)
        if isinstance(items, tuple):
            return Items(list, items)
        sure = isinstance(value, Lazy) or self.path.results_from(items, _LISTS)
        return items if sure else self._call("list", items)

    def unpack(self, value: Value, count: int) -> tuple[Value, ...]:
        items = self.iterate(value)
        if isinstance(items, tuple):
            if len(items) != count:
                raise Raises(f"unpacking {len(items)} values into {count}")
            return items
        whole = self._call("unpack", items, Constant(count))
        parts = (Call("getitem", (whole, Constant(index))) for index in range(count))
        return tuple(self.path.bind(part, required=False) for part in parts)

    def unpack_starred(self, value: Value, before: int, after: int) -> tuple[Value, ...]:
        """The values of `a, *rest, z = value`."""
        items = self.listed(value)
        # An index that is out of range raises when there are too few items, as unpacking does.
        if before + after:
            self._subscript(items, Constant(before + after - 1))
        rest = self._subscript(items, Slice(Constant(before), Constant(-after or None)))
        first = [self._subscript(items, Constant(index)) for index in range(before)]
        last = [self._subscript(items, Constant(index)) for index in range(-after, 0)]
        return (*first, rest, *last)

    def concat(self, parts: list[Value]) -> Value:
        parts = [part for part in parts if part != Constant("")]
        return self.operate("concat", *parts, *[Constant("")] * (2 - len(parts)))

    def get(self, container: Value, key: Value, default: Value = NONE) -> Value:
        """`container.get(key, default)`."""
        container = self._holder(container, key)
        if isinstance(container, Items) and container.kind is dict and isinstance(key, Constant):
            return pairs_of(container).get(key.value, default)
        source = self._source(container, dict)
        rest = (key,) if default == NONE else (key, default)
        return self._call("dict.get", source, *map(self.expression, rest))

    def merge(self, first: Value, second: Value) -> Items | Atom:
        """`{**first, **second}`."""
        first, second = self.written_out(first), self.written_out(second)
        if (
            isinstance(first, Items)
            and isinstance(second, Items)
            and first.kind is second.kind is dict
        ):
            return dict_of(pairs_of(first) | pairs_of(second))
        return self._call("or", self.expression(first), self.expression(second))

    def _holder(self, container: Value, key: Value) -> Value:
        """The dict that `container` has `key` from, if it is that dict with other keys added."""
        match self.path.source_of(container), key:
            case Call("or", (base, Dict(keys))), Constant(name) if name not in keys:
                if isinstance(base, Atom):
                    return self._holder(base, key)
        return container

    def _subscript(self, container: Value, key: Value) -> Value:
        container = self._holder(container, key)
        if isinstance(key, Slice):
            return self._slice(self.written_out(container), key)
        if isinstance(key, Constant) and isinstance(container, Constant):
            return self._fold("getitem", container.value, key.value)
        if isinstance(key, Constant) and isinstance(container, Items):
            real = pairs_of(container) if container.kind is dict else container.values
            item: Value = _attempt("getitem", real, key.value)
            return item
        if (
            isinstance(key, Constant)
            and isinstance(container, Captured)
            and _is_container(container)
        ):
            self.captures.rely_on(container)
            name = f"{container.name}[{key.value!r}]"
            return lift(_attempt("getitem", container.value, key.value), name, container.shared)
        source = self._source(container, dict, list, tuple)
        return self._call("getitem", source, self.expression(key))

    def _source(self, container: Value, *kinds: type) -> Expression:
        """A container to look things up in, which must be one of `kinds` if it is a table."""
        table = self.table(container, lookup=True)
        if table and type(table.value) not in kinds:
            raise Raises(f"a lookup in {describe(container)}")
        return table or self.expression(container)

    def _slice(self, container: Value, bounds: Slice) -> Value:
        match container, bounds:
            case Items(kind, values), Slice(Constant(start), Constant(stop)) if kind is not dict:
                return Items(
                    list if kind is list else tuple, _attempt("slice", values, start, stop)
                )
        return self.operate("slice", container, bounds.start, bounds.stop)

    def _fold(self, operation: str, *constants: Any) -> Value:
        result = _attempt(operation, *constants)
        return self.written_out(lift(result))

    def _call(self, operation: str, *operands: Expression) -> Atom:
        return self.path.bind(Call(operation, operands))


def _is_container(value: Value) -> bool:
    return isinstance(value, Captured) and type(value.value) in CONTAINERS


def _is_cheap(operation: str, operands: tuple[Value, ...]) -> bool:
    if operation not in _GROWING:
        return True
    left, right = (known(each, "") for each in operands)
    if operation == "mul":
        return str not in (type(left), type(right))
    return type(left) is not int or type(right) is not int or left.bit_length() * right < 1024


def _attempt(operation: str, *operands: Any) -> Any:
    try:
        return OPERATIONS[operation].meaning(*operands)
    except Exception as error:
        raise Raises(f"an operation that always raises {type(error).__name__}") from None
