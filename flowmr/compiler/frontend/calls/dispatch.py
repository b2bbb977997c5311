"""Resolves a call or an attribute by what it is applied to. A Python function is inlined."""

import inspect
import operator
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NamedTuple

from flowmr.compiler.frontend.builder import Builder
from flowmr.compiler.frontend.calls import builtins, methods
from flowmr.compiler.frontend.calls.equivalents import EQUIVALENTS
from flowmr.compiler.frontend.captures import has_plain_attributes
from flowmr.compiler.frontend.values import (
    CONTAINERS,
    AlwaysRaises,
    Atom,
    BoundMethod,
    Captured,
    Closure,
    Keywords,
    KnownContainer,
    Unsupported,
    Value,
    describe,
    is_namedtuple,
    lift,
)
from flowmr.compiler.ir.tree import Constant, Field
from flowmr.compiler.kept_tables import kind_of
from flowmr.compiler.library.constants import (
    CONSTANT_OPERATIONS,
    is_constructor,
    is_decimal,
    is_library_constant,
    is_zone,
)


class InlinedCall(NamedTuple):
    """A call to a Python function, whose body must be executed in a new frame."""

    function: Closure
    arguments: list[Value]
    keywords: Keywords


def call(
    builder: Builder, callee: Value, values: list[Value], keywords: Keywords
) -> Value | InlinedCall:
    match callee:
        case Closure():
            return InlinedCall(callee, values, keywords)
        case BoundMethod(Captured(cls), "_make") if is_namedtuple(cls) and len(values) == 1:
            return builtins.construct_namedtuple(
                cls, [*builder.unpack(values[0], len(cls._fields))], keywords
            )
        case BoundMethod(Captured(real) as owner, name) if kind_of(real) not in CONTAINERS:
            return _call_member(builder, owner, name, values, keywords)
        case BoundMethod(receiver, name):
            return methods.call_method(builder, name, [receiver, *values], keywords)
        case Captured():
            return _call_captured(builder, callee, values, keywords)
    raise Unsupported(f"a call to {describe(callee)}")


def attribute(builder: Builder, owner: Value, name: str, *, called: bool) -> Value:
    """`owner.name`. Pass `called` if the bytecode shows that a call follows."""
    match owner:
        case Captured(real) if real is str or real is dict:
            return lift(getattr(real, name, None), f"{real.__name__}.{name}")
        case Captured(real) | Constant(real) if is_constructor(real) or is_library_constant(real):
            member = getattr(real, name, None)
            if type(member) is int or is_library_constant(member) or is_zone(member):
                return lift(member)
            if f".{name}()" in CONSTANT_OPERATIONS and isinstance(owner, Constant):
                return BoundMethod(owner, name)
            if is_constructor(member):
                return lift(member, qualified_name(member))
            owner_name = owner.name if isinstance(owner, Captured) else type(real).__name__
            raise Unsupported(f"{'a call to ' if callable(member) else ''}{owner_name}.{name}")
        case Captured():
            return builder.captures.attribute(owner, name) or BoundMethod(owner, name)
        case KnownContainer(kind, values) if name in getattr(kind, "_fields", ()):
            return dict(zip(getattr(kind, "_fields", ()), values, strict=True))[name]
    if isinstance(owner, Atom) and not (called or isinstance(owner, Constant)):
        return builder.path.bind(Field(owner, name))
    if not called and not (isinstance(owner, Constant) and hasattr(owner.value, name)):
        raise Unsupported(f"the attribute .{name}")
    return BoundMethod(owner, name)


def unpack_arguments(builder: Builder, callee: Value, values: Value) -> list[Value]:
    """The arguments of `callee(*values)`. A row's own list must fill every parameter."""
    items = builder.iterate(values)
    if isinstance(items, tuple):
        return list(items)
    real = callee.value if isinstance(callee, Captured) else None
    if type(real) is FunctionType:
        return list(builder.unpack(items, real.__code__.co_argcount))
    if is_namedtuple(real):
        return list(builder.unpack(items, len(getattr(real, "_fields", ()))))
    raise Unsupported("a call with * of something whose length varies")


def _call_captured(
    builder: Builder, callee: Captured, values: list[Value], keywords: Keywords
) -> Value | InlinedCall:
    real, kind = callee.value, type(callee.value)

    def capture(value: Any) -> Value:
        return lift(value, qualified_name(value), callee.shared)

    if id(real) in EQUIVALENTS:
        equivalent = EQUIVALENTS[id(real)]
        if len(values) != equivalent.__code__.co_argcount:
            raise Unsupported(f"a call to {callee.name} with {len(values)} arguments")
        return call(builder, capture(equivalent), values, keywords)
    if kind is FunctionType:
        return InlinedCall(builder.captures.function(callee), values, keywords)
    if kind is partial:
        preset = {name: capture(value) for name, value in real.keywords.items()}
        return call(
            builder, capture(real.func), [*map(capture, real.args), *values], preset | keywords
        )
    if kind is MethodType:
        return call(builder, capture(real.__func__), [capture(real.__self__), *values], keywords)
    if kind is BuiltinMethodType and type(real.__self__) in (str, dict):
        return methods.call_method(
            builder, real.__name__, [capture(real.__self__), *values], keywords
        )
    if kind in (operator.itemgetter, operator.attrgetter) and len(values) == 1 and not keywords:
        keys = real.__reduce__()[1]
        if kind is operator.itemgetter:
            items = [builder.apply("getitem", values[0], capture(key)) for key in keys]
        else:
            items = [attribute(builder, values[0], name, called=False) for name in keys]
        return items[0] if len(items) == 1 else KnownContainer(tuple, tuple(items))
    if is_namedtuple(real):
        return builtins.construct_namedtuple(real, values, keywords)
    if is_constructor(real):
        return _construct_constant(callee, values, keywords)
    if isinstance(real, type) and issubclass(real, BaseException):
        raise AlwaysRaises("a raise statement")
    if type(inspect.getattr_static(kind, "__call__", None)) is FunctionType:
        return call(builder, capture(kind.__call__), [callee, *values], keywords)
    return builtins.call_builtin(builder, callee, values, keywords)


def _construct_constant(callee: Captured, values: list[Value], keywords: Keywords) -> Value:
    """A date, a Decimal, a zone or the like, whose arguments are all known."""

    def unwrap(value: Value) -> Any:
        if isinstance(value, Constant) or (isinstance(value, Captured) and is_zone(value.value)):
            return value.value
        raise Unsupported(f"a call to {callee.name}")

    positional, named = list(map(unwrap, values)), {k: unwrap(v) for k, v in keywords.items()}
    try:
        result = callee.value(*positional, **named)
    except Exception:
        raise Unsupported(f"a call to {callee.name} that raises") from None
    # A context may trap the making of a Decimal from a float.
    if is_decimal(result) and float in map(type, [*positional, *named.values()]):
        raise Unsupported(f"a call to {callee.name} with a float")
    return lift(result)


def _call_member(
    builder: Builder, owner: Captured, name: str, values: list[Value], keywords: Keywords
) -> Value | InlinedCall:
    """A method that the class of a captured object defines in Python."""
    kind, full_name = type(owner.value), f"{owner.name}.{name}"
    member = inspect.getattr_static(kind, name, None)
    if type(member) is not FunctionType or not has_plain_attributes(owner.value):
        raise Unsupported(f"a call to {full_name}")
    return call(builder, Captured(member, full_name, owner.shared), [owner, *values], keywords)


def qualified_name(value: object) -> str:
    name = getattr(value, "__qualname__", "")
    return name if isinstance(name, str) else ""
