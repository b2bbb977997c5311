"""Calls to builtins and to the methods of built-in types.

A builtin is matched by identity, so a function of the user's with the same name is not mistaken
for it. Those that take a function, such as `map`, are written here in Python, and read like the
user's own code.
"""

import operator
import string
from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from inspect import signature
from itertools import pairwise
from typing import Any, TypeAlias

from flowmr.compiler.frontend.builder import MOST_ITEMS, Semantics
from flowmr.compiler.frontend.values import (
    NONE,
    Atom,
    Captured,
    Items,
    Lazy,
    Raises,
    Unsupported,
    Value,
    describe,
    dict_of,
    known,
    lift,
)
from flowmr.compiler.ir.tree import Constant
from flowmr.compiler.library.operations import OPERATIONS, TYPES

Keywords: TypeAlias = dict[str, Value]


def call_builtin(on: Semantics, callee: Captured, values: list[Value], keywords: Keywords) -> Value:
    handler = _BUILTINS.get(id(callee.value))
    if handler is None:
        raise Unsupported(f"a call to {callee.name}")
    return _checked(callee.name, handler, on, values, keywords)


def call_method(on: Semantics, name: str, values: list[Value], keywords: Keywords) -> Value:
    """A method of a string or a dict. The first of `values` is the receiver."""
    handler = _METHODS.get(name)
    if handler is None:
        raise Unsupported(f"a call to the method .{name}()")
    return _checked(f".{name}()", handler, on, values, keywords)


def construct(cls: Any, values: list[Value], keywords: Keywords) -> Value:
    """An instance of the namedtuple class `cls`."""
    given = dict(zip(cls._fields, values, strict=False))
    defaults = {name: lift(value, name, shared=True) for name, value in cls._field_defaults.items()}
    fields = defaults | given | keywords
    if len(values) > len(given) or given.keys() & keywords or fields.keys() != set(cls._fields):
        raise Raises(f"a call that does not fit the fields of {cls.__name__}")
    return Items(cls, tuple(fields[name] for name in cls._fields))


def _checked(
    name: str, handler: Callable[..., Value], on: Semantics, values: list[Value], keywords: Keywords
) -> Value:
    try:
        signature(handler).bind(on, *values, **keywords)
    except TypeError:
        raise Unsupported(f"a call to {name} with these arguments") from None
    return handler(on, *values, **keywords)


def _operation(name: str) -> Callable[..., Value]:
    _, least, most = OPERATIONS[name]

    def handler(on: Semantics, /, *operands: Value) -> Value:
        if not least <= len(operands) <= (most or len(operands)):
            raise Unsupported(f"a call to {name} with {len(operands)} arguments")
        return on.operate(name, *operands)

    return handler


def _known_items(on: Semantics, value: Value, purpose: str) -> tuple[Value, ...]:
    items = on.iterate(value)
    if not isinstance(items, tuple):
        raise Unsupported(f"{purpose} of something whose length varies")
    return items


def _iterable(on: Semantics, value: Value) -> Value:
    """An operand that iterates as `value` does."""
    items = on.iterate(value)
    return Items(list, items) if isinstance(items, tuple) else items


def _extreme(name: str, on: Semantics, first: Value, /, *rest: Value) -> Value:
    items = (first, *rest) if rest else on.iterate(first)
    if not isinstance(items, tuple):
        return on.operate(name, items)
    if not items:
        raise Raises(f"{name} of nothing")
    return reduce(partial(on.operate, name), items)


def _quantifier(name: str, on: Semantics, values: Value, /) -> Value:
    items = on.iterate(values)
    if not isinstance(items, tuple):
        return on.operate(name, items)
    truths = [on.operate("bool", item) for item in items] or [Constant(name == "all")]
    return reduce(partial(on.operate, "and" if name == "all" else "or"), truths)


def _round(on: Semantics, /, number: Value, ndigits: Value = NONE) -> Value:
    return on.operate("round", number, *([] if ndigits == NONE else [ndigits]))


def _dict(on: Semantics, source: Value | None = None, /, **keywords: Value) -> Value:
    source = dict_of({}) if source is None else on.written_out(source)
    if isinstance(source, Atom) or (isinstance(source, Items) and source.kind is dict):
        return on.merge(source, dict_of(keywords))
    pairs = [on.unpack(pair, 2) for pair in _known_items(on, source, "a dict")]
    return dict_of({known(key, "a dict key"): value for key, value in pairs} | keywords)


def _zip(on: Semantics, /, *sources: Value, strict: Value = NONE) -> Value:
    columns = [on.iterate(source) for source in sources]
    lengths = {len(column) for column in columns if isinstance(column, tuple)}
    is_strict = known(strict, "a strict argument")
    if len(lengths) != 1:
        if is_strict or not sources:
            raise Unsupported("a strict zip of sequences whose lengths vary")
        lists = [Items(list, each) if isinstance(each, tuple) else each for each in columns]
        return Lazy(on.operate("zip", *lists), on.depth)
    # A row whose own list has another length trips, and Python deals with it.
    (length,) = lengths
    same = [each if isinstance(each, tuple) else on.unpack(each, length) for each in columns]
    return Lazy(Items(list, tuple(Items(tuple, row) for row in zip(*same, strict=True))), on.depth)


def _enumerate(on: Semantics, /, iterable: Value, start: Value | None = None) -> Value:
    first = 0 if start is None else known(start, "a start")
    if type(first) is not int:
        raise Unsupported("a start that is not an int")
    items = on.iterate(iterable)
    if not isinstance(items, tuple):
        return Lazy(on.operate("enumerate", Constant(first), items), on.depth)
    pairs = (Items(tuple, (Constant(n), item)) for n, item in enumerate(items, first))
    return Lazy(Items(list, tuple(pairs)), on.depth)


def _is_instance(on: Semantics, value: Value, classes: Value, /) -> Value:
    classes = on.written_out(classes)
    names = []
    for each in (
        classes.values if isinstance(classes, Items) and classes.kind is tuple else [classes]
    ):
        real = each.value if isinstance(each, Captured) else None
        if type(real) is not type or real not in TYPES.values():
            raise Unsupported("isinstance of anything but the built-in types")
        names.append(real.__name__)
    return on.operate("isinstance", value, Constant(" ".join(names)))


def _range(on: Semantics, first: Value, /, *rest: Value) -> Value:
    bounds = [known(each, "a range") for each in (first, *rest)]
    try:
        numbers = range(*bounds)
    except (TypeError, ValueError):
        raise Raises("a range that always raises") from None
    if numbers[MOST_ITEMS:]:
        raise Unsupported(f"a range of more than {MOST_ITEMS} numbers")
    return Captured(numbers, "a range")


def _itemgetter(on: Semantics, first: Value, /, *rest: Value) -> Value:
    keys = [known(key, "a key for itemgetter") for key in (first, *rest)]
    return Captured(operator.itemgetter(*keys), "an itemgetter")


def _split(
    name: str, on: Semantics, text: Value, /, sep: Value = NONE, maxsplit: Value | None = None
) -> Value:
    rest = [sep, maxsplit] if maxsplit else [] if sep == NONE else [sep]
    return on.operate(name, text, *rest)


def _affix(name: str, on: Semantics, text: Value, affixes: Value, /) -> Value:
    choices = on.written_out(affixes)
    if not (isinstance(choices, Items) and choices.kind is tuple and choices.values):
        return on.operate(name, text, affixes)
    return reduce(partial(on.operate, "or"), [on.operate(name, text, v) for v in choices.values])


def _join(on: Semantics, separator: Value, parts: Value, /) -> Value:
    items = _iterable(on, parts)
    if (
        isinstance(items, Items)
        and isinstance(separator, Constant)
        and type(separator.value) is str
    ):
        return on.concat([each for item in items.values for each in (separator, item)][1:])
    return on.operate("str.join", separator, items)


def _format(on: Semantics, template: Value, /, *values: Value, **keywords: Value) -> Value:
    """`str.format`, where the fields are all `{}`, or all numbers or plain names."""
    try:
        fields = list(string.Formatter().parse(known(template, "a format string")))
    except (TypeError, ValueError):
        raise Raises("a format string that always raises") from None
    names = [name for _, name, _, _ in fields if name is not None]
    available = {str(index): value for index, value in enumerate(values)} | keywords
    automatic = iter(range(len(names))) if not any(map(str.isdigit, names)) else iter(())
    parts: list[Value] = []
    for text, name, specification, conversion in fields:
        parts.append(Constant(text))
        if name is not None:
            value = available.get(name or str(next(automatic, "")))
            if value is None or conversion or "{" in (specification or ""):
                raise Unsupported(f"the format field {{{name}}}")
            parts.append(on.operate("format", value, Constant(specification)))
    return on.concat(parts)


def _view(name: str, on: Semantics, mapping: Value, /) -> Value:
    """`keys`, `values` or `items`, for the one use that iterates over it."""
    items = on.written_out(mapping)
    if not isinstance(items, Items) or items.kind is not dict:
        raise Unsupported(f"a call to .{name}() of {describe(mapping)}")
    keys = tuple(map(Constant, items.keys))
    pairs = tuple(Items(tuple, pair) for pair in zip(keys, items.values, strict=True))
    return Lazy(Items(list, {"keys": keys, "values": items.values, "items": pairs}[name]), on.depth)


_METHODS: dict[str, Callable[..., Value]] = {
    **{name[4:]: _operation(name) for name in OPERATIONS if name.startswith("str.")},
    **{name: partial(_split, f"str.{name}") for name in ("split", "rsplit")},
    **{name: partial(_affix, f"str.{name}") for name in ("startswith", "endswith")},
    **{name: partial(_view, name) for name in ("keys", "values", "items")},
    "join": _join,
    "format": _format,
    "get": lambda on, mapping, key, default=NONE, /: on.get(mapping, key, default),
}

_HANDLERS: dict[Any, Callable[..., Value]] = {
    **{operation.meaning: _operation(name) for name, operation in OPERATIONS.items()},
    **{getattr(str, name): each for name, each in _METHODS.items() if hasattr(str, name)},
    **{getattr(dict, name): each for name, each in _METHODS.items() if hasattr(dict, name)},
    **{function: partial(_extreme, function.__name__) for function in (min, max)},
    **{function: partial(_quantifier, function.__name__) for function in (any, all)},
    sum: lambda on, values, /: on.operate("sum", _iterable(on, values)),
    sorted: lambda on, values, /: on.operate("sorted", _iterable(on, values)),
    list: lambda on, values=None, /: on.listed(values) if values else Items(list, ()),
    tuple: lambda on, values, /: Items(tuple, _known_items(on, values, "a tuple")),
    format: lambda on, value, spec=None, /: on.operate("format", value, spec or Constant("")),
    operator.truth: _operation("bool"),
    operator.itemgetter: _itemgetter,
    dict: _dict,
    enumerate: _enumerate,
    isinstance: _is_instance,
    range: _range,
    round: _round,
    zip: _zip,
}
_BUILTINS = {id(function): handler for function, handler in _HANDLERS.items()}


def _map(function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        yield function(item)


def _filter(function: Callable[[Any], Any] | None, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if item if function is None else function(item):
            yield item


def _divmod(dividend: Any, divisor: Any, /) -> Any:
    return dividend // divisor, dividend % divisor


def _pairwise(iterable: Iterable[Any], /) -> Iterator[tuple[Any, Any]]:
    items = list(iterable)
    return zip(items, items[1:])  # noqa: B905, RUF007


# Builtins that are read as these functions, by the builtin's identity.
EQUIVALENTS: dict[int, Callable[..., Any]] = {
    id(map): _map,
    id(filter): _filter,
    id(divmod): _divmod,
    id(pairwise): _pairwise,
}
