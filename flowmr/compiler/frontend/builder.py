"""Builds the expressions for Python's operators, from symbolic values.

An operation on constants is folded. Any other is bound to a variable on the current path, so it
is evaluated for every row that takes the path, and can raise, even if its result is unused.
"""

from typing import Any

from flowmr.compiler.frontend.captures import Captures
from flowmr.compiler.frontend.paths import CodePath
from flowmr.compiler.frontend.values import (
    CONTAINERS,
    NONE,
    AlwaysRaises,
    Atom,
    Captured,
    GeneratorValue,
    KnownContainer,
    LoopIterator,
    SliceValue,
    Unsupported,
    Value,
    as_dict,
    describe,
    is_namedtuple,
    lift,
    make_dict,
    require_constant,
)
from flowmr.compiler.ir.tree import (
    Call,
    CapturedTable,
    Constant,
    Dict,
    Expression,
    Identity,
    List,
    Tuple,
)
from flowmr.compiler.kept_tables import kind_of
from flowmr.compiler.library.constants import CONSTANT_OPERATIONS, is_decimal, is_library_constant
from flowmr.compiler.library.operations import OPERATIONS, Result
from flowmr.structs import struct

# The most items that a captured container can have and still be expanded, or looped over.
MAX_UNROLLED = 64
# Operations whose result can be far larger than their operands, so that folding may be costly.
_GROWING = ("mul", "pow", "lshift")


@struct()
class Builder:
    path: CodePath
    captures: Captures
    # How many loops enclose this point, not counting those that are unrolled.
    loop_depth: int

    def apply(self, operation: str, *operands: Value) -> Value:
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
            case "len", (KnownContainer(values=values),):
                return Constant(len(values))
            case "len", (Captured() as captured,) if type(captured.value) in CONTAINERS:
                self.captures.assume_constant(captured)
                return Constant(len(captured.value))
            case "add", (KnownContainer() as left, KnownContainer() as right) if (
                left.kind is right.kind is not dict
            ):
                return KnownContainer(
                    list if left.kind is list else tuple, left.values + right.values
                )
            case "format", (value, specification):
                if require_constant(specification, "a format specification") == "":
                    return self.apply("str", value)
        constants = [each.value for each in operands if isinstance(each, Constant)]
        if operation not in CONSTANT_OPERATIONS and any(map(is_library_constant, constants)):
            raise Unsupported(f"{operation} of a date, a time, a Decimal or bytes")
        # What a Decimal gives depends on the context in which the rows run.
        is_known = len(constants) == len(operands) and not any(map(is_decimal, constants))
        if is_known and _is_cheap(operation, operands):
            return self._fold(operation, *constants)
        return self._call(operation, *map(self.expression, operands))

    def truth(self, value: Value) -> bool | None:
        """The truth of `value`, if it is the same for every row on the current path."""
        if isinstance(value, Atom):
            if not isinstance(value, Constant):
                value = self.path.computed.get(Call("bool", (value,)), value)
            return bool(value.value) if isinstance(value, Constant) else None
        if isinstance(value, KnownContainer) or _is_container(value):
            return self.truth(self.apply("len", value))
        raise Unsupported(f"a test of {describe(value)}")

    def immutable(self, value: Value) -> Value:
        """`value`, guarded so that the rows where it is a list, a dict or a set fall back."""
        if isinstance(value, Constant) or (
            isinstance(value, KnownContainer) and value.kind is tuple
        ):
            return value
        if not isinstance(value, Atom):
            raise Unsupported(f"an assignment that changes {describe(value)} in place")
        certain = self._always_gives(value, "immutable")
        return value if certain else self._call("immutable", value)

    def expression(self, value: Value) -> Expression:
        """`value` as a node of the expression tree."""
        value = self.expand(value)
        if isinstance(value, Atom):
            return value
        if not isinstance(value, KnownContainer) or value.kind in (set, frozenset):
            raise Unsupported(f"{describe(value)} used as a value")
        items = tuple(map(self.expression, value.values))
        if value.kind is list:
            return List(items, value.identities)
        if value.kind is not dict:
            return Tuple(items, None if value.kind is tuple else value.kind)
        if any(type(key) is not str for key in value.keys):
            raise Unsupported("a dict whose keys are not all strings")
        return Dict(value.keys, items, value.identities)

    def expand(self, value: Value) -> Value:
        """A small captured tuple, list or dict as a `KnownContainer`. Anything else unchanged."""
        if not isinstance(value, Captured):
            return value
        kind, real = type(value.value), value.value
        if not (kind in (tuple, list, dict) or is_namedtuple(kind)) or len(real) > MAX_UNROLLED:
            return value
        if kind in (list, dict):
            self.captures.assume_constant(value)
        keys = tuple(real) if kind is dict else ()
        if not all(isinstance(lift(key), Constant) for key in keys):
            return value
        values = real.values() if kind is dict else real
        items = tuple(lift(each, "", value.shared) for each in values)
        return KnownContainer(kind, items, keys, frozenset([Identity(id(real))]))

    def table(self, value: Value, *, lookup: bool) -> CapturedTable | None:
        """`value` as a lookup table, if it is a container that is the same for every row."""
        if isinstance(value, Captured) and kind_of(value.value) in CONTAINERS:
            return self.captures.table(value, lookup=lookup)
        if isinstance(value, KnownContainer) and all(
            isinstance(each, Constant) for each in value.values
        ):
            constants = [require_constant(each, "") for each in value.values]
            if value.kind is dict:
                return CapturedTable(dict(zip(value.keys, constants, strict=True)))
            return CapturedTable(constants)
        return None

    def iterate(self, value: Value) -> tuple[Value, ...] | Atom:
        """The items of `value` if their number is known. Otherwise the atom to iterate over."""
        match self.expand(value):
            case KnownContainer(kind, values, keys):
                return tuple(map(Constant, keys)) if kind is dict else values
            case Constant(str(text)) if len(text) <= MAX_UNROLLED:
                return tuple(map(Constant, text))
            case Captured(real) as captured if type(real) in (set, frozenset, range):
                if len(real) <= MAX_UNROLLED:
                    self.captures.assume_constant(captured)
                    return tuple(lift(each, "", captured.shared) for each in real)
            case GeneratorValue() as generator:
                if generator.consumed or generator.loop_depth != self.loop_depth:
                    raise Unsupported("a generator that may be used more than once")
                generator.consumed = True
                return self.iterate(generator.items)
            case LoopIterator(source):
                return source
        if isinstance(value, Atom):
            return value
        raise Unsupported(f"iterating over {describe(value)}")

    def to_list(self, value: Value) -> KnownContainer | Atom:
        """`list(value)`."""
        items = self.iterate(value)
        if isinstance(items, tuple):
            return KnownContainer(list, items)
        certain = isinstance(value, GeneratorValue) or self._always_gives(items, "list")
        return items if certain else self._call("list", items)

    def make_generator(self, items: Value) -> GeneratorValue:
        return GeneratorValue(items, self.loop_depth)

    def unpack(self, value: Value, count: int) -> tuple[Value, ...]:
        items = self.iterate(value)
        if isinstance(items, tuple):
            if len(items) != count:
                raise AlwaysRaises(f"unpacking {len(items)} values into {count}")
            return items
        whole = self._call("unpack", items, Constant(count))
        parts = (Call("getitem", (whole, Constant(index))) for index in range(count))
        return tuple(self.path.bind(part, required=False) for part in parts)

    def unpack_starred(self, value: Value, before: int, after: int) -> tuple[Value, ...]:
        """The values of `a, *rest, z = value`."""
        items = self.to_list(value)
        # An index that is out of range raises when there are too few items, as unpacking does.
        if before + after:
            self._subscript(items, Constant(before + after - 1))
        rest = self._subscript(items, SliceValue(Constant(before), Constant(-after or None)))
        first = [self._subscript(items, Constant(index)) for index in range(before)]
        last = [self._subscript(items, Constant(index)) for index in range(-after, 0)]
        return (*first, rest, *last)

    def concat(self, parts: list[Value]) -> Value:
        parts = [part for part in parts if part != Constant("")]
        return self.apply("concat", *parts, *[Constant("")] * (2 - len(parts)))

    def get(self, container: Value, key: Value, default: Value = NONE) -> Value:
        """`container.get(key, default)`."""
        container = self._skip_added_keys(container, key)
        if (
            isinstance(container, KnownContainer)
            and container.kind is dict
            and isinstance(key, Constant)
        ):
            return as_dict(container).get(key.value, default)
        source = self._lookup_operand(container, dict)
        rest = (key,) if default == NONE else (key, default)
        return self._call("dict.get", source, *map(self.expression, rest))

    def union(self, first: Value, second: Value) -> KnownContainer | Atom:
        """`{**first, **second}`."""
        first, second = self.expand(first), self.expand(second)
        if (
            isinstance(first, KnownContainer)
            and isinstance(second, KnownContainer)
            and first.kind is second.kind is dict
        ):
            return make_dict(as_dict(first) | as_dict(second))
        return self._call("or", self.expression(first), self.expression(second))

    def _skip_added_keys(self, container: Value, key: Value) -> Value:
        """`base`, if `container` is `{**base, ...}` and `key` is not among the added keys."""
        match self.path.source_of(container), key:
            case Call("or", (base, Dict(keys))), Constant(name) if name not in keys:
                if isinstance(base, Atom):
                    return self._skip_added_keys(base, key)
        return container

    def _subscript(self, container: Value, key: Value) -> Value:
        container = self._skip_added_keys(container, key)
        if isinstance(key, SliceValue):
            return self._slice(self.expand(container), key)
        if isinstance(key, Constant) and isinstance(container, Constant):
            return self._fold("getitem", container.value, key.value)
        if isinstance(key, Constant) and isinstance(container, KnownContainer):
            real = as_dict(container) if container.kind is dict else container.values
            item: Value = _evaluate_now("getitem", real, key.value)
            return item
        if (
            isinstance(key, Constant)
            and isinstance(container, Captured)
            and _is_container(container)
        ):
            self.captures.assume_constant(container)
            name = f"{container.name}[{key.value!r}]"
            return lift(
                _evaluate_now("getitem", container.value, key.value), name, container.shared
            )
        source = self._lookup_operand(container, dict, list, tuple)
        return self._call("getitem", source, self.expression(key))

    def _lookup_operand(self, container: Value, *kinds: type) -> Expression:
        """`container` as a lookup's first operand. A lookup table must be one of `kinds`."""
        table = self.table(container, lookup=True)
        if table and kind_of(table.value) not in kinds:
            raise AlwaysRaises(f"a lookup in {describe(container)}")
        return table or self.expression(container)

    def _slice(self, container: Value, bounds: SliceValue) -> Value:
        match container, bounds:
            case KnownContainer(kind, values), SliceValue(Constant(start), Constant(stop)) if (
                kind is not dict
            ):
                return KnownContainer(
                    list if kind is list else tuple, _evaluate_now("slice", values, start, stop)
                )
        return self.apply("slice", container, bounds.start, bounds.stop)

    def _always_gives(self, value: Value, result: Result) -> bool:
        source = self.path.source_of(value)
        return source is not None and OPERATIONS[source.operation].result == result

    def _fold(self, operation: str, *constants: Any) -> Value:
        result = _evaluate_now(operation, *constants)
        return self.expand(lift(result))

    def _call(self, operation: str, *operands: Expression) -> Atom:
        return self.path.bind(Call(operation, operands))


def _is_container(value: Value) -> bool:
    return isinstance(value, Captured) and type(value.value) in CONTAINERS


def _is_cheap(operation: str, operands: tuple[Value, ...]) -> bool:
    if operation not in _GROWING:
        return True
    left, right = (require_constant(each, "") for each in operands)
    if operation == "mul":
        return {str, bytes}.isdisjoint((type(left), type(right)))
    return type(left) is not int or type(right) is not int or left.bit_length() * right < 1024


def _evaluate_now(operation: str, *operands: Any) -> Any:
    try:
        return OPERATIONS[operation].python(*operands)
    except Exception as error:
        raise AlwaysRaises(f"an operation that always raises {type(error).__name__}") from None
