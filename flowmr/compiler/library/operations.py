"""The operations that a `Call` can name, each defined by the Python that it stands for.

Operands are positional, and of any type: an interpreter trips the rows that it has no kernel for.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple


class Operation(NamedTuple):
    meaning: Callable[..., Any]
    # How many operands it takes; `most` is None for any number.
    least: int
    most: int | None


def _unpack(items: Any, count: int) -> tuple[Any, ...]:
    """The values of `count` targets, as in `a, b = items`."""
    values = tuple(items)
    if len(values) != count:
        raise ValueError(f"expected {count} values, got {len(values)}")
    return values


def _immutable(value: Any) -> Any:
    """The left of `+=`, which means `+` only if it cannot be changed in place."""
    if isinstance(value, list | dict | set):
        raise TypeError("a mutable value")
    return value


TYPES: dict[str, type] = {
    each.__name__: each for each in (bool, int, float, str, bytes, tuple, list, dict, set)
}


def types_named(names: str) -> tuple[type, ...]:
    return tuple(TYPES[name] for name in names.split())


def _from(
    owner: object, names: str, least: int, most: int, prefix: str = ""
) -> dict[str, Operation]:
    return {
        prefix + name.rstrip("_"): Operation(getattr(owner, name), least, most)
        for name in names.split()
    }


OPERATIONS: dict[str, Operation] = {
    # Operators. `add` also joins strings, lists and tuples; `contains` takes the container first.
    **_from(operator, "add sub mul truediv floordiv mod pow", 2, 2),
    **_from(operator, "and_ or_ xor lshift rshift", 2, 2),
    **_from(operator, "eq ne lt le gt ge contains getitem", 2, 2),
    **_from(operator, "neg pos invert not_", 1, 1),
    "is_none": Operation(lambda value: value is None, 1, 1),
    "immutable": Operation(_immutable, 1, 1),
    # A bound that was left out is `Constant(None)`.
    "slice": Operation(lambda value, start, stop: value[start:stop], 3, 3),
    # The count is always a constant.
    "unpack": Operation(_unpack, 2, 2),
    # The parts of an f-string, and one of its fields. The specification is always a constant,
    # and never empty: a plain field is `str`.
    "concat": Operation(lambda *parts: "".join(parts), 2, None),
    "format": Operation(format, 2, 2),
    # A list of lists, end to end.
    "flatten": Operation(lambda lists: [item for items in lists for item in items], 1, 1),
    # These two give lists. The start of `enumerate` is always a constant.
    "zip": Operation(lambda *iterables: list(zip(*iterables, strict=False)), 1, None),
    "enumerate": Operation(lambda start, items: list(enumerate(items, start)), 2, 2),
    # The types are a constant: the names of some of `TYPES`, with spaces between them.
    "isinstance": Operation(lambda value, names: isinstance(value, types_named(names)), 2, 2),
    # Builtins. `min` and `max` take two values, or one list; longer calls are nested.
    "abs": Operation(abs, 1, 1),
    "all": Operation(all, 1, 1),
    "any": Operation(any, 1, 1),
    "bool": Operation(bool, 1, 1),
    "float": Operation(float, 1, 1),
    "int": Operation(int, 1, 1),
    "len": Operation(len, 1, 1),
    "list": Operation(list, 1, 1),
    "max": Operation(max, 1, 2),
    "min": Operation(min, 1, 2),
    "round": Operation(round, 1, 2),
    "sorted": Operation(sorted, 1, 1),
    "str": Operation(str, 1, 1),
    "sum": Operation(sum, 1, 1),
    **_from(math, "ceil floor isnan sqrt exp log log2 log10 sin cos", 1, 1, "math."),
    # Methods, with the receiver first. `startswith` and `endswith` of a written-out tuple have
    # become one test for each item.
    "dict.get": Operation(dict.get, 2, 3),
    **_from(str, "lower upper isdigit isalpha isalnum isspace islower isupper", 1, 1, "str."),
    **_from(str, "casefold capitalize title isdecimal isnumeric isascii", 1, 1, "str."),
    **_from(str, "strip lstrip rstrip", 1, 2, "str."),
    **_from(str, "split rsplit", 1, 3, "str."),
    **_from(str, "startswith endswith removeprefix removesuffix", 2, 2, "str."),
    **_from(str, "partition rpartition count join", 2, 2, "str."),
    **_from(str, "find rfind index", 2, 3, "str."),
    **_from(str, "replace", 3, 3, "str."),
}
