"""Batches of `(key, value)` pairs: checking them, taking them apart, and making them.

A pair is a tuple or a list of two items. Nothing else that has two items is one.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any, TypeAlias, TypeVar

from flowmr.batch import Batch, Records
from flowmr.kernels._native import Vector, first_non_pair
from flowmr.operators.calls.function import Label
from flowmr.operators.keys.encoding import UnusableKeyError, are_plain, encode, encode_value

T = TypeVar("T")
# What a KeyTable takes: a vector that `key_vector` gave, or the encodings of keys.
KernelKeys: TypeAlias = Vector | list[bytes]

_ADVICE = "Make pairs first, with key_by(...) or map(lambda record: (key, value))."
_KEY, _VALUE = itemgetter(0), itemgetter(1)


def check_pairs(label: Label, batch: Batch) -> None:
    """Raise a StepError for the first record that is no pair. Keys are not looked at."""
    if columns(batch.records):
        return
    records = batch.objects()
    if (row := first_non_pair(records)) is not None:
        found = type(records[row]).__name__
        if isinstance(records[row], tuple | list):
            found += f" of length {len(records[row])}"
        error = TypeError(f"expected a (key, value) pair, got {found}")
        raise label.failure(error, batch, row, _ADVICE)


def columns(records: Records) -> tuple[Vector, ...] | None:
    """The keys and the values, if `records` is a vector of pairs."""
    if isinstance(records, list) or records.kind != "tuple" or records.has_nulls:
        return None
    return records.children if len(records.children) == 2 else None


def keys_of(pairs: Records) -> Records:
    """The keys of checked pairs."""
    both = columns(pairs)
    return both[0] if both else list(map(_KEY, objects(pairs)))


def values_of(pairs: Records) -> Records:
    """The values of checked pairs."""
    both = columns(pairs)
    return both[1] if both else list(map(_VALUE, objects(pairs)))


def unzip(label: Label, batch: Batch) -> tuple[Records, Records]:
    """The keys and the values of a batch, or a StepError if a record is no pair."""
    check_pairs(label, batch)
    return keys_of(batch.records), values_of(batch.records)


def zipped(keys: Records, values: Records) -> Records:
    """Pairs of these: a vector if both are."""
    if isinstance(keys, Vector) and isinstance(values, Vector):
        return Vector.tuple_of((keys, values))
    return list(zip(objects(keys), objects(values), strict=True))


def objects(records: Records) -> list[Any]:
    return records if isinstance(records, list) else records.to_list()


def vectorised(records: Records) -> Records:
    """The records as a vector, if they fit one."""
    return (isinstance(records, list) and Vector.from_list(records)) or records


def taken(records: Records, rows: Records) -> Records:
    if isinstance(records, Vector):
        return records.take(rows)
    return list(map(records.__getitem__, objects(rows)))


def repeated(value: int | None, like: Records) -> Records:
    """`value` for each row of `like`, and in the same form."""
    return (isinstance(like, Vector) and Vector.constant(value, len(like))) or [value] * len(like)


def check_keys(label: Label, batch: Batch, keys: Records, *, by_value: bool = False) -> None:
    """Raise a StepError for the first row of `batch` whose key, given in `keys`, is unusable."""
    if not (isinstance(keys, list) and are_plain(keys)):
        kernel_keys(label, batch, keys, by_value=by_value)


def kernel_keys(label: Label, batch: Batch, keys: Records, *, by_value: bool = False) -> KernelKeys:
    """The keys of `batch`, checked, as a KeyTable takes them."""
    vector = key_vector(keys, by_value=by_value)
    return vector or _converted(label, batch, objects(keys), encode_value if by_value else encode)


def dict_keys(
    label: Label, batch: Batch, keys: Records, stand_in: Callable[[Any], Any]
) -> list[Any]:
    """The keys of `batch`, checked, as objects for a dict. `stand_in` is that dict's `StandIns`."""
    found = objects(keys)
    return found if are_plain(found) else _converted(label, batch, found, stand_in)


def key_vector(keys: Records, *, by_value: bool = False) -> Vector | None:
    """The keys as a vector that the kernels encode as Python does, if there is one."""
    vector = vectorised(keys)
    if isinstance(vector, list):
        return None
    if _is_hashable(vector):
        return vector
    return _with_fields_sorted(vector) if by_value else None


def _is_hashable(vector: Vector) -> bool:
    return vector.kind not in ("dict", "list") and all(map(_is_hashable, vector.children))


def _with_fields_sorted(vector: Vector) -> Vector | None:
    """`vector`, with the fields of its dicts in the order of their encodings."""
    names, parts = vector.names, map(_with_fields_sorted, vector.children)
    fields = tuple(part for part in parts if part is not None)
    # A name that is not printable might hold a surrogate, which is not UTF-8.
    if len(fields) < len(vector.children) or not all(map(str.isprintable, names)):
        return None
    order = sorted(range(len(names)), key=lambda place: encode(names[place]))
    if fields == vector.children and order == sorted(order):
        return vector
    if vector.has_nulls or vector.kind == "list":
        return None
    if vector.kind == "tuple":
        return Vector.tuple_of(fields)
    return Vector.dict_of([names[place] for place in order], [fields[place] for place in order])


def _converted(label: Label, batch: Batch, keys: list[Any], convert: Callable[[Any], T]) -> list[T]:
    converted: list[T] = []
    try:
        converted.extend(map(convert, keys))
    except UnusableKeyError as error:
        # The caller gets a plain TypeError, since the subclass is private.
        cause = TypeError(*error.args)
        raise label.failure(cause, batch, len(converted)) from cause
    except RecursionError as error:
        advice = "The key is nested too deeply, or holds itself. Use a flat one."
        raise label.failure(error.with_traceback(None), batch, len(converted), advice) from error
    return converted
