"""Batches of `(key, value)` pairs: checking them, taking them apart, and making them.

A pair is a tuple or a list of two items. Nothing else that has two items is one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.kernels._native import Vector
from flowmr.operators.function import Label
from flowmr.operators.keys import StandIns, UnusableKeyError, are_plain, encode

_ADVICE = "Make pairs first, with key_by(...) or map(lambda record: (key, value))."
_KEY, _VALUE = itemgetter(0), itemgetter(1)


def check_pairs(label: Label, batch: Batch) -> None:
    """Raise a StepError for the first record that is no pair. Keys are not looked at."""
    if _columns(batch.records):
        return
    records = batch.objects()
    if set(map(type, records)) <= {tuple, list} and set(map(len, records)) <= {2}:
        return
    for row, record in enumerate(records):
        if not isinstance(record, tuple | list):
            found = f"a {type(record).__name__}"
        elif len(record) != 2:
            found = f"a {type(record).__name__} of length {len(record)}"
        else:
            continue
        error = TypeError(f"expected a (key, value) pair, not {found}")
        raise label.failure(error, batch, row, _ADVICE)


def keys_of(pairs: Records) -> Records:
    """The keys of checked pairs."""
    columns = _columns(pairs)
    return columns[0] if columns else list(map(_KEY, objects(pairs)))


def values_of(pairs: Records) -> Records:
    """The values of checked pairs."""
    columns = _columns(pairs)
    return columns[1] if columns else list(map(_VALUE, objects(pairs)))


def unzip(label: Label, batch: Batch) -> tuple[Records, Records]:
    """The keys and the values of a batch, or a StepError if a record is no pair."""
    check_pairs(label, batch)
    return keys_of(batch.records), values_of(batch.records)


def zipped(keys: Records, values: Records) -> Records:
    """Pairs of these: a vector if both are."""
    if isinstance(keys, Vector) and isinstance(values, Vector):
        return Vector.tuple_of((keys, values))
    return list(zip(objects(keys), objects(values), strict=True))


def check_keys(label: Label, batch: Batch, keys: Records, *, by_value: bool = False) -> None:
    """Raise a StepError for the first row of `batch` whose key, given in `keys`, is unusable."""
    if not is_native_key(keys, by_value=by_value):
        dict_keys(label, batch, keys, StandIns(by_value=True) if by_value else encode)


def dict_keys(
    label: Label, batch: Batch, keys: Records, stand_in: Callable[[Any], Any]
) -> list[Any]:
    """The keys of `batch`, checked, as objects for a dict. `stand_in` is that dict's `StandIns`."""
    found = objects(keys)
    if are_plain(found):
        return found
    standing: list[Any] = []
    try:
        standing.extend(map(stand_in, found))
    except (UnusableKeyError, RecursionError) as error:
        raise label.failure(error, batch, len(standing)) from error
    return standing


def is_native_key(keys: Records, *, by_value: bool = False) -> bool:
    """Whether this is a vector that the hash kernels take as keys."""
    if not isinstance(keys, Vector):
        return False
    if keys.kind == "tuple" or (keys.kind == "dict" and by_value):
        return all(is_native_key(child, by_value=by_value) for child in keys.children)
    return keys.kind not in ("dict", "list")


def objects(records: Records) -> list[Any]:
    return records if isinstance(records, list) else records.to_list()


def _columns(records: Records) -> tuple[Vector, ...] | None:
    if isinstance(records, Vector) and records.kind == "tuple" and len(records.children) == 2:
        return records.children
    return None
