"""Remembers the pickles of large settings, since seeing that one is unchanged is much quicker.

Plain data is in tables, which have snapshots of their own. This is for lists of objects, arrays and
models. It sees a change to any Python object or array, but not to an extension's private data.
"""

from __future__ import annotations

import gc
import os
import threading
from array import array
from itertools import chain
from operator import is_
from typing import Any, NamedTuple

from flowmr.operators.calls.settings.freezing import FrozenValue, freeze_values
from flowmr.operators.calls.settings.places import Place

_LARGE_BYTES = 256 << 10
_MAX_VALUES = 16


class _Watched(NamedTuple):
    values: list[object]
    frozen: FrozenValue
    objects: list[Any]
    arrays: list[Any]
    # What those referred to, and held, when the value was pickled.
    references: list[object]
    hashes: list[object]


_lock = threading.Lock()
# The least recently used comes first.
_watched: dict[tuple[Place, ...], _Watched] = {}


def freeze_setting(places: tuple[Place, ...], values: list[object]) -> FrozenValue | None:
    with _lock:
        known = _watched.pop(places, None)
    if not (known and all(map(is_, values, known.values)) and _is_current(known)):
        frozen = freeze_values(values)
        if frozen is None or len(frozen.content.pickled) < _LARGE_BYTES:
            return frozen
        known = _watch(values, frozen)
    with _lock:
        _watched[places] = known
        for oldest in list(_watched)[:-_MAX_VALUES]:
            del _watched[oldest]
    return known.frozen


def _watch(values: list[object], frozen: FrozenValue) -> _Watched:
    objects: list[Any] = list(frozen.parts.values())
    # An object with a `__getstate__` gives the pickle something other than its own dict.
    dicts = (each for each in gc.get_referents(*objects) if type(each) is dict)
    objects += [each for each in dicts if id(each) not in frozen.parts]
    kinds = set(filter(_is_array, set(map(type, objects))))
    arrays = [each for each in objects if type(each) in kinds]
    return _Watched(values, frozen, objects, arrays, _list_references(objects), _hash(arrays))


def _is_current(known: _Watched) -> bool:
    references = _list_references(known.objects)
    is_same = len(references) == len(known.references) and all(
        map(is_, references, known.references)
    )
    are_tables_same = all(snapshot.is_current() for snapshot in known.frozen.snapshots)
    return is_same and are_tables_same and _hash(known.arrays) == known.hashes


def _list_references(objects: list[Any]) -> list[object]:
    # The collector is not shown a dict's keys if they are all strings.
    keys = chain.from_iterable(each for each in objects if type(each) is dict)
    return [*gc.get_referents(*objects), *keys]


def _is_array(cls: type) -> bool:
    return issubclass(cls, array | bytearray) or any(it.__name__ == "ndarray" for it in cls.__mro__)


def _hash(arrays: list[Any]) -> list[object]:
    import mmh3

    hashes: list[object] = []
    for each in arrays:
        try:
            data = memoryview(each).cast("B")
        except (TypeError, ValueError):  # It has gaps, or holds dates or objects.
            data = each.tobytes()
        hashes.append((getattr(each, "shape", None), mmh3.mmh3_x64_128_digest(data)))
    return hashes


def _renew_lock() -> None:
    """In a forked child, where a thread that no longer exists may have held it."""
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)
