"""The operations that work on whole columns, rather than row by row in a kernel.

A vector of tuples or dicts is a vector for each field, so taking one apart, or building one,
touches no row. Each rule here gives None to leave its operands to the kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from flowmr.compiler.library.operations import TYPES, types_named
from flowmr.compiler.vector.percent_format import interpolate
from flowmr.compiler.vector.scope import Frame
from flowmr.kernels._native import Vector

_VARIES = object()


def rule_for(operation: str) -> Callable[..., Vector]:
    """The function of a frame and some operands that carries out an operation."""
    rule = _RULES.get(operation)

    def apply(frame: Frame, *operands: Vector) -> Vector:
        result = rule(frame, *operands) if rule else None
        return frame.run(operation, *operands) if result is None else result

    return apply


def build_tuple(frame: Frame, *items: Vector, named: type | None = None) -> Vector:
    return Vector.tuple_of(items, named) if items else frame.constant(named() if named else ())


def build_list(frame: Frame, *items: Vector) -> Vector:
    return frame.run("list_of", *items) if items else frame.constant([])


def build_dict(frame: Frame, *items: Vector, keys: Sequence[str]) -> Vector:
    return Vector.dict_of(keys, items) if items else frame.constant({})


def as_list(frame: Frame, iterables: Vector) -> Vector:
    """What iterating gives."""
    if iterables.kind == "tuple":
        return build_list(frame, *_fields(frame, iterables))
    if iterables.kind == "dict":
        frame.trip_nulls(iterables)
        return frame.constant(list(iterables.names))
    return frame.run("list", iterables)


def named_field(frame: Frame, records: Vector, name: str) -> Vector:
    names: tuple[str, ...] = getattr(records.record_class, "_fields", ())
    if name not in names or len(names) != len(records.children):
        return frame.trip()
    return _fields(frame, records)[names.index(name)]


def _fields(frame: Frame, records: Vector) -> tuple[Vector, ...]:
    frame.trip_nulls(records)
    return records.children


def _value_of(vector: Vector) -> Any:
    """The value that every row has, if it is a constant."""
    return vector[0] if vector.is_constant else _VARIES


def _getitem(frame: Frame, container: Vector, keys: Vector) -> Vector | None:
    key = _value_of(keys)
    if container.kind == "dict" and key in container.names:
        return _fields(frame, container)[container.names.index(key)]
    if container.kind != "tuple":
        return None
    if isinstance(key, int) and -len(container.children) <= key < len(container.children):
        return _fields(frame, container)[key]
    return frame.run("getitem", as_list(frame, container), keys)


def _get(frame: Frame, dicts: Vector, keys: Vector, default: Vector | None = None) -> Vector | None:
    key = _value_of(keys)
    if dicts.kind != "dict" or not isinstance(key, str):
        return None
    fields = _fields(frame, dicts)
    if key in dicts.names:
        return fields[dicts.names.index(key)]
    return frame.constant(None) if default is None else default


def _contains(frame: Frame, container: Vector, wanted: Vector) -> Vector | None:
    if container.kind == "dict" and wanted.kind == "str":
        return frame.run("contains", as_list(frame, container), wanted)
    return None


def _length(frame: Frame, container: Vector) -> Vector | None:
    if container.kind in ("tuple", "dict"):
        return frame.constant(len(_fields(frame, container)))
    return None


def _slice(frame: Frame, tuples: Vector, starts: Vector, stops: Vector) -> Vector | None:
    if tuples.kind != "tuple":
        return None
    start, stop = _value_of(starts), _value_of(stops)
    if not (isinstance(start, int | None) and isinstance(stop, int | None)):
        return None
    return build_tuple(frame, *_fields(frame, tuples)[start:stop])


def _add(frame: Frame, left: Vector, right: Vector) -> Vector | None:
    if left.kind == right.kind == "tuple":
        return build_tuple(frame, *_fields(frame, left), *_fields(frame, right))
    return None


def _union(frame: Frame, left: Vector, right: Vector) -> Vector | None:
    if not left.kind == right.kind == "dict":
        return None
    names, values = left.names + right.names, _fields(frame, left) + _fields(frame, right)
    fields = dict(zip(names, values, strict=True))
    return build_dict(frame, *fields.values(), keys=list(fields))


def _immutable(frame: Frame, values: Vector) -> Vector:
    return frame.trip() if values.kind in ("list", "dict") else values


def _unpack(frame: Frame, iterables: Vector, counts: Vector) -> Vector:
    count: int = counts[0]
    if iterables.kind == "tuple":
        fields = _fields(frame, iterables)
        return build_tuple(frame, *fields) if len(fields) == count else frame.trip()
    lists = as_list(frame, iterables)
    frame.trip_where(frame.run("ne", frame.run("len", lists), counts))
    items = [frame.run("getitem", lists, frame.constant(index)) for index in range(count)]
    return build_tuple(frame, *items)


def _iterating(name: str, frame: Frame, *operands: Vector) -> Vector:
    """An operation that takes any iterable as its last operand."""
    return frame.run(name, *operands[:-1], as_list(frame, operands[-1]))


def _extreme(
    name: str, beats: str, frame: Frame, first: Vector, second: Vector | None = None
) -> Vector:
    """`min` or `max`. Of two equal values, which may differ in type, the first is kept."""
    if second is None:
        return _iterating(name, frame, first)
    if first.kind == second.kind and first.kind in ("int", "float"):
        return frame.run(name, first, second)
    return frame.choose(frame.run(beats, second, first), second, first)


def _affix(name: str, frame: Frame, texts: Vector, affixes: Vector) -> Vector | None:
    """`startswith` or `endswith`, given a tuple."""
    if affixes.kind != "tuple" or not affixes.children:
        return None
    tests = [frame.run(name, texts, affix) for affix in _fields(frame, affixes)]
    return frame.run("any", build_list(frame, *tests))


def _zip(frame: Frame, *iterables: Vector) -> Vector:
    return frame.run("zip", *[as_list(frame, each) for each in iterables])


def _is_instance(frame: Frame, values: Vector, names: Vector) -> Vector:
    if values.kind == "none" or not issubclass(TYPES[values.kind], types_named(names[0])):
        return frame.constant(False)
    return frame.run("not", frame.run("is_none", values))


_RULES: dict[str, Callable[..., Vector | None]] = {
    **{name: partial(_iterating, name) for name in ("all", "any", "sorted", "sum", "str.join")},
    "add": _add,
    "contains": _contains,
    "dict.get": _get,
    "enumerate": partial(_iterating, "enumerate"),
    "getitem": _getitem,
    "immutable": _immutable,
    "isinstance": _is_instance,
    "len": _length,
    "list": as_list,
    "max": partial(_extreme, "max", "gt"),
    "min": partial(_extreme, "min", "lt"),
    "mod": interpolate,
    "or": _union,
    "slice": _slice,
    "str.endswith": partial(_affix, "str.endswith"),
    "str.startswith": partial(_affix, "str.startswith"),
    "unpack": _unpack,
    "zip": _zip,
}
