"""Compiles calls to builtins and to library functions.

A function is matched by identity, so a user's function of the same name is not mistaken for it.
The function that defines an operation compiles to that operation with no code here. This file has
the builtins that need more: keywords, constant folding, or several operations.
"""

import operator
from functools import partial, reduce
from typing import Any

from flowmr.compiler.frontend.builder import MAX_UNROLLED, Builder
from flowmr.compiler.frontend.calls.handlers import Handler, as_iterable, make_handler, run_handler
from flowmr.compiler.frontend.calls.methods import METHODS
from flowmr.compiler.frontend.values import (
    NONE,
    AlwaysRaises,
    Atom,
    Captured,
    Keywords,
    KnownContainer,
    Unsupported,
    Value,
    lift,
    make_dict,
    require_constant,
)
from flowmr.compiler.ir.tree import Constant
from flowmr.compiler.library.operations import OPERATIONS, TYPES


def call_builtin(
    builder: Builder, callee: Captured, values: list[Value], keywords: Keywords
) -> Value:
    handler = _BUILTINS.get(id(callee.value))
    if handler is None:
        raise Unsupported(f"a call to {callee.name}")
    return run_handler(callee.name, handler, builder, values, keywords)


def construct_namedtuple(cls: Any, values: list[Value], keywords: Keywords) -> Value:
    """An instance of the namedtuple class `cls`."""
    given = dict(zip(cls._fields, values, strict=False))
    defaults = {name: lift(value, name, shared=True) for name, value in cls._field_defaults.items()}
    fields = defaults | given | keywords
    if len(values) > len(given) or given.keys() & keywords or fields.keys() != set(cls._fields):
        raise AlwaysRaises(f"a call that does not fit the fields of {cls.__name__}")
    return KnownContainer(cls, tuple(fields[name] for name in cls._fields))


def _known_items(builder: Builder, value: Value, purpose: str) -> tuple[Value, ...]:
    items = builder.iterate(value)
    if not isinstance(items, tuple):
        raise Unsupported(f"{purpose} of something whose length varies")
    return items


def _min_or_max(name: str, builder: Builder, first: Value, /, *rest: Value) -> Value:
    items = (first, *rest) if rest else builder.iterate(first)
    if not isinstance(items, tuple):
        return builder.apply(name, items)
    if not items:
        raise AlwaysRaises(f"{name} of nothing")
    return reduce(partial(builder.apply, name), items)


def _any_or_all(name: str, builder: Builder, values: Value, /) -> Value:
    items = builder.iterate(values)
    if not isinstance(items, tuple):
        return builder.apply(name, items)
    truths = [builder.apply("bool", item) for item in items] or [Constant(name == "all")]
    return reduce(partial(builder.apply, "and" if name == "all" else "or"), truths)


def _round(builder: Builder, /, number: Value, ndigits: Value = NONE) -> Value:
    return builder.apply("round", number, *([] if ndigits == NONE else [ndigits]))


def _format(builder: Builder, value: Value, specification: Value | None = None, /) -> Value:
    return builder.apply("format", value, specification or Constant(""))


def _list(builder: Builder, values: Value | None = None, /) -> Value:
    return builder.to_list(values) if values else KnownContainer(list, ())


def _tuple(builder: Builder, values: Value, /) -> Value:
    return KnownContainer(tuple, _known_items(builder, values, "a tuple"))


def _dict(builder: Builder, source: Value | None = None, /, **keywords: Value) -> Value:
    source = make_dict({}) if source is None else builder.expand(source)
    if isinstance(source, Atom) or (isinstance(source, KnownContainer) and source.kind is dict):
        return builder.union(source, make_dict(keywords))
    pairs = [builder.unpack(pair, 2) for pair in _known_items(builder, source, "a dict")]
    entries = {require_constant(key, "a dict key"): value for key, value in pairs}
    return make_dict(entries | keywords)


def _zip(builder: Builder, /, *sources: Value, strict: Value = NONE) -> Value:
    columns = [builder.iterate(source) for source in sources]
    lengths = {len(column) for column in columns if isinstance(column, tuple)}
    is_strict = require_constant(strict, "a strict argument")
    if len(lengths) != 1:
        if is_strict or not sources:
            raise Unsupported("a strict zip of sequences whose lengths vary")
        lists = [
            KnownContainer(list, each) if isinstance(each, tuple) else each for each in columns
        ]
        return builder.make_generator(builder.apply("zip", *lists))
    # A row whose own list has another length falls back.
    (length,) = lengths
    same = [each if isinstance(each, tuple) else builder.unpack(each, length) for each in columns]
    rows = (KnownContainer(tuple, row) for row in zip(*same, strict=True))
    return builder.make_generator(KnownContainer(list, tuple(rows)))


def _enumerate(builder: Builder, /, iterable: Value, start: Value | None = None) -> Value:
    first = 0 if start is None else require_constant(start, "a start")
    if type(first) is not int:
        raise Unsupported("a start that is not an int")
    items = builder.iterate(iterable)
    if not isinstance(items, tuple):
        return builder.make_generator(builder.apply("enumerate", Constant(first), items))
    pairs = (KnownContainer(tuple, (Constant(n), item)) for n, item in enumerate(items, first))
    return builder.make_generator(KnownContainer(list, tuple(pairs)))


def _is_instance(builder: Builder, value: Value, classes: Value, /) -> Value:
    classes = builder.expand(classes)
    if not (isinstance(classes, KnownContainer) and classes.kind is tuple):
        classes = KnownContainer(tuple, (classes,))
    names = []
    for each in classes.values:
        real = each.value if isinstance(each, Captured) else None
        if type(real) is not type or real not in TYPES.values():
            raise Unsupported("isinstance of anything but the built-in types")
        names.append(real.__name__)
    return builder.apply("isinstance", value, Constant(" ".join(names)))


def _range(builder: Builder, first: Value, /, *rest: Value) -> Value:
    bounds = [require_constant(each, "a range") for each in (first, *rest)]
    try:
        numbers = range(*bounds)
    except (TypeError, ValueError):
        raise AlwaysRaises("a range that always raises") from None
    if numbers[MAX_UNROLLED:]:
        raise Unsupported(f"a range of more than {MAX_UNROLLED} numbers")
    return Captured(numbers, "a range")


def _itemgetter(builder: Builder, first: Value, /, *rest: Value) -> Value:
    keys = [require_constant(key, "a key for itemgetter") for key in (first, *rest)]
    return Captured(operator.itemgetter(*keys), "an itemgetter")


_HANDLERS: dict[Any, Handler] = {
    **{operation.python: make_handler(name) for name, operation in OPERATIONS.items()},
    **{getattr(str, name): each for name, each in METHODS.items() if hasattr(str, name)},
    **{getattr(dict, name): each for name, each in METHODS.items() if hasattr(dict, name)},
    **{function: partial(_min_or_max, function.__name__) for function in (min, max)},
    **{function: partial(_any_or_all, function.__name__) for function in (any, all)},
    sum: lambda builder, values, /: builder.apply("sum", as_iterable(builder, values)),
    sorted: lambda builder, values, /: builder.apply("sorted", as_iterable(builder, values)),
    operator.truth: make_handler("bool"),
    operator.itemgetter: _itemgetter,
    dict: _dict,
    enumerate: _enumerate,
    format: _format,
    isinstance: _is_instance,
    list: _list,
    range: _range,
    round: _round,
    tuple: _tuple,
    zip: _zip,
}
_BUILTINS = {id(function): handler for function, handler in _HANDLERS.items()}
