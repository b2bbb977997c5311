"""Whether a function, or some data, behaves in the caller's process just as it would in a worker.

A worker has its own import of the user's modules, and copies of the script's classes from when the
verb was called. The caller has the real ones, which may have changed since. And sorting, hashing or
writing an object runs the methods of its class. So a value is self-contained if it reaches none of
the user's modules, and no class of the user's that has methods or attributes.
"""

from __future__ import annotations

import pickle
import sys
from dataclasses import MISSING
from types import FunctionType, ModuleType
from typing import Any

from flowmr.operators.calls.capture import find_used_globals
from flowmr.operators.calls.settings.roots import list_names
from flowmr.pickling.origins import is_library
from flowmr.pickling.standard_types import LRU_CACHE_TYPE

_NAMEDTUPLE_MEMBERS = ("_fields", "_field_defaults", "_make", "_replace", "_asdict")


def is_self_contained(value: object, max_bytes: int) -> bool:
    """False too if its pickle would take more than `max_bytes`, which is found out early."""
    try:
        _Inspector(_LimitedFile(max_bytes), protocol=5).dump(value)
    except Exception:
        return False
    return True


class _LimitedFile:
    def __init__(self, room: int) -> None:
        self._room = room

    def write(self, data: Any) -> None:
        self._room -= memoryview(data).nbytes
        if self._room < 0:
            raise pickle.PicklingError("it is too large")


class _Inspector(pickle.Pickler):
    """Pickle does the walk, and shows this every object but those of the basic types."""

    def __init__(self, file: _LimitedFile, protocol: int) -> None:
        super().__init__(file, protocol)
        self._plain_classes: set[type] = set()

    def reducer_override(self, value: Any) -> Any:
        if value is tuple or type(value) in self._plain_classes:
            return NotImplemented
        # What pickle cannot save is replaced by an empty tuple, with its parts as the state.
        if isinstance(value, FunctionType):
            return tuple, (), _list_parts(value)
        if isinstance(value, ModuleType):
            _require(is_library(value.__name__))
            return tuple, ()
        if isinstance(value, type):
            _require(_is_plain_class(value))
            return tuple, ()
        _require(_is_plain_class(type(value)) and not isinstance(value, LRU_CACHE_TYPE))
        self._plain_classes.add(type(value))
        return NotImplemented


def _require(condition: bool) -> None:
    if not condition:
        raise pickle.PicklingError("it reaches the user's own code or state")


def _list_parts(function: FunctionType) -> list[Any]:
    """What a function captures, and the globals that it names."""
    parts = [cell.cell_contents for cell in function.__closure__ or ()]
    module = function.__globals__.get("__name__")
    if is_library(module):
        return parts
    parts += find_used_globals(function).values()
    if module != "__main__":
        # The globals of a function that one module imports from another are not copied.
        homes = (each.__globals__.get("__name__") for each in parts if type(each) is FunctionType)
        _require(all(home == module or is_library(home) for home in homes))
    names = set(list_names(function.__code__))
    # A dataclass's defaults are attributes of the class, so they may be assigned to later.
    for cls in (each for each in parts if isinstance(each, type)):
        defaults = getattr(cls, "__dataclass_fields__", {}).keys() & vars(cls).keys()
        _require("__slots__" in vars(cls) or names.isdisjoint(defaults))
    # Any of its names may be that of a module that it imports.
    parts += filter(None, map(sys.modules.get, names))
    return [*parts, function.__defaults__, function.__kwdefaults__, vars(function)]


def _is_plain_class(cls: type) -> bool:
    """A library's class; or a dataclass, a namedtuple or an Enum that only declares its fields."""
    own = (base for base in (*cls.__mro__, type(cls)) if not is_library(base.__module__))
    return all(map(_only_declares_fields, own))


def _only_declares_fields(cls: type) -> bool:
    fields = getattr(cls, "__dataclass_fields__", {})
    factories = (field.default_factory for field in fields.values())
    if not all(each in (MISSING, list, dict, set) for each in factories):
        return False
    declared = {*fields, *getattr(cls, "_fields", ()), *getattr(cls, "__members__", ())}
    return all(
        (name in declared or name in _NAMEDTUPLE_MEMBERS or name[0] == name[-1] == "_")
        and not _is_handwritten(getattr(member, "__func__", member))
        for name, member in vars(cls).items()
    )


def _is_handwritten(member: object) -> bool:
    if not isinstance(member, FunctionType):
        return False
    module = member.__globals__.get("__name__", "")
    is_generated = (
        module.startswith("namedtuple_") or "__create_fn__" in member.__code__.co_qualname
    )
    return not (is_generated or is_library(module))
