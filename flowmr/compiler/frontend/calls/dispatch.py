"""What a call does: give a value at once, or enter a Python function that must be read in turn."""

import inspect
import operator
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, NamedTuple

from flowmr.compiler.frontend.builder import Semantics
from flowmr.compiler.frontend.calls import builtins as intrinsics
from flowmr.compiler.frontend.calls.builtins import Keywords
from flowmr.compiler.frontend.captures import has_plain_attributes
from flowmr.compiler.frontend.values import (
    CONTAINERS,
    Atom,
    Captured,
    Closure,
    Items,
    Method,
    Raises,
    Unsupported,
    Value,
    describe,
    is_namedtuple,
    lift,
)
from flowmr.compiler.ir.tree import Constant, Field


class Entry(NamedTuple):
    function: Closure
    arguments: list[Value]
    keywords: Keywords


def call(on: Semantics, callee: Value, values: list[Value], keywords: Keywords) -> Value | Entry:
    match callee:
        case Closure():
            return Entry(callee, values, keywords)
        case Method(Captured(cls), "_make") if is_namedtuple(cls) and len(values) == 1:
            return intrinsics.construct(cls, [*on.unpack(values[0], len(cls._fields))], keywords)
        case Method(Captured(real) as owner, name) if type(real) not in CONTAINERS:
            return _call_member(on, owner, name, values, keywords)
        case Method(receiver, name):
            return intrinsics.call_method(on, name, [receiver, *values], keywords)
        case Captured():
            return _call_captured(on, callee, values, keywords)
    raise Unsupported(f"a call to {describe(callee)}")


def attribute(on: Semantics, owner: Value, name: str, *, called: bool) -> Value:
    """`owner.name`. `called` if the bytecode shows that a call follows."""
    match owner:
        case Captured(real) if real is str or real is dict:
            return lift(getattr(real, name, None), f"{real.__name__}.{name}")
        case Captured():
            return on.captures.attribute(owner, name) or Method(owner, name)
        case Items(kind, values) if name in getattr(kind, "_fields", ()):
            return dict(zip(vars(kind)["_fields"], values, strict=True))[name]
    if isinstance(owner, Atom) and not (called or isinstance(owner, Constant)):
        return on.path.bind(Field(owner, name))
    if not called and not (isinstance(owner, Constant) and hasattr(owner.value, name)):
        raise Unsupported(f"the attribute .{name}")
    return Method(owner, name)


def spread(on: Semantics, callee: Value, values: Value) -> list[Value]:
    """The arguments of `callee(*values)`. A row's own list must fill every parameter."""
    items = on.iterate(values)
    if isinstance(items, tuple):
        return list(items)
    real = callee.value if isinstance(callee, Captured) else None
    if type(real) is FunctionType:
        return list(on.unpack(items, real.__code__.co_argcount))
    if is_namedtuple(real):
        return list(on.unpack(items, len(vars(real)["_fields"])))
    raise Unsupported("a call with * of something whose length varies")


def _call_captured(
    on: Semantics, callee: Captured, values: list[Value], keywords: Keywords
) -> Value | Entry:
    real, kind = callee.value, type(callee.value)

    def part(value: Any) -> Value:
        return lift(value, name_of(value), callee.shared)

    if id(real) in intrinsics.EQUIVALENTS:
        equivalent = intrinsics.EQUIVALENTS[id(real)]
        if len(values) != equivalent.__code__.co_argcount:
            raise Unsupported(f"a call to {callee.name} with {len(values)} arguments")
        return call(on, part(equivalent), values, keywords)
    if kind is FunctionType:
        return Entry(on.captures.function(callee), values, keywords)
    if kind is partial:
        preset = {name: part(value) for name, value in real.keywords.items()}
        return call(on, part(real.func), [*map(part, real.args), *values], preset | keywords)
    if kind is MethodType:
        return call(on, part(real.__func__), [part(real.__self__), *values], keywords)
    if kind is BuiltinMethodType and type(real.__self__) in (str, dict):
        return intrinsics.call_method(on, real.__name__, [part(real.__self__), *values], keywords)
    if kind in (operator.itemgetter, operator.attrgetter) and len(values) == 1 and not keywords:
        keys = real.__reduce__()[1]
        if kind is operator.itemgetter:
            items = [on.operate("getitem", values[0], part(key)) for key in keys]
        else:
            items = [attribute(on, values[0], name, called=False) for name in keys]
        return items[0] if len(items) == 1 else Items(tuple, tuple(items))
    if is_namedtuple(real):
        return intrinsics.construct(real, values, keywords)
    if isinstance(real, type) and issubclass(real, BaseException):
        raise Raises("a raise statement")
    if type(inspect.getattr_static(kind, "__call__", None)) is FunctionType:
        return call(on, part(kind.__call__), [callee, *values], keywords)
    return intrinsics.call_builtin(on, callee, values, keywords)


def _call_member(
    on: Semantics, owner: Captured, name: str, values: list[Value], keywords: Keywords
) -> Value | Entry:
    """A method that the class of a captured object defines in Python."""
    kind, full_name = type(owner.value), f"{owner.name}.{name}"
    member = inspect.getattr_static(kind, name, None)
    if type(member) is not FunctionType or not has_plain_attributes(owner.value):
        raise Unsupported(f"a call to {full_name}")
    return call(on, Captured(member, full_name, owner.shared), [owner, *values], keywords)


def name_of(value: object) -> str:
    name = getattr(value, "__qualname__", "")
    return name if isinstance(name, str) else ""
