"""What builtins and methods share. Each is compiled by a handler.

A handler takes a `Builder` and then the call's arguments, and gives the call's value. Its own
signature says which arguments compile.
"""

from collections.abc import Callable
from inspect import signature
from typing import TypeAlias

from flowmr.compiler.frontend.builder import Builder
from flowmr.compiler.frontend.values import Keywords, KnownContainer, Unsupported, Value
from flowmr.compiler.library.operations import OPERATIONS

Handler: TypeAlias = Callable[..., Value]


def run_handler(
    name: str, handler: Handler, builder: Builder, values: list[Value], keywords: Keywords
) -> Value:
    try:
        signature(handler).bind(builder, *values, **keywords)
    except TypeError:
        raise Unsupported(f"a call to {name} with these arguments") from None
    return handler(builder, *values, **keywords)


def make_handler(name: str) -> Handler:
    """The handler that passes its arguments to the operation `name` unchanged."""
    operation = OPERATIONS[name]

    def handler(builder: Builder, /, *operands: Value) -> Value:
        if not operation.accepts(len(operands)):
            raise Unsupported(f"a call to {name} with {len(operands)} arguments")
        return builder.apply(name, *operands)

    return handler


def as_iterable(builder: Builder, value: Value) -> Value:
    """An operand that iterates as `value` does."""
    items = builder.iterate(value)
    return KnownContainer(list, items) if isinstance(items, tuple) else items
