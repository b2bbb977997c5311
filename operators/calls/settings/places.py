"""Where a setting is kept, in terms that mean the same in every process."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from flowmr.pickling.origins import is_importable, is_users
from flowmr.pickling.standard_types import read_state

ABSENT: Any = object()
DEFAULTS = ("__defaults__", "__kwdefaults__")
_MAX_ITEMS, _MAX_DEPTH = 1000, 3


class Place(NamedTuple):
    """A module's global, and then any attributes or keys within that."""

    module: str
    path: tuple[str, ...]

    def enter(self, name: str) -> Place:
        return Place(self.module, (*self.path, name))

    def beside(self, name: str) -> Place:
        return Place(self.module, (*self.path[:-1], name))

    def describe(self) -> str:
        return ".".join((self.module, *self.path))

    def find_holder(self) -> Any:
        """The module, class, function, dict or other object that has this place; or ABSENT."""
        holder = sys.modules.get(self.module, ABSENT)
        for name in self.path[:-1]:
            holder = list_contents(holder).get(name, ABSENT)
            if isinstance(holder, staticmethod | classmethod):
                holder = holder.__func__
        return holder

    def read(self) -> Any:
        return list_contents(self.find_holder()).get(self.path[-1], ABSENT)


def list_contents(holder: Any) -> Mapping[Any, Any]:
    if issubclass(type(holder), dict):
        return holder
    if type(holder) is FunctionType:
        return {name: getattr(holder, name) for name in DEFAULTS} | vars(holder)
    return vars(holder) if issubclass(type(holder), type | ModuleType) else read_state(holder)


def list_definitions(value: Any, depth: int = _MAX_DEPTH) -> Iterator[str]:
    """The names of the user's functions in a registry, and of the script's classes there."""
    kind = type(value)
    if kind is FunctionType:
        if is_users(module := value.__globals__.get("__name__")):
            yield f"{module}.{value.__code__.co_qualname}"
    elif kind in (partial, MethodType):
        yield from list_definitions(value.func if kind is partial else value.__func__, depth)
    elif issubclass(kind, dict | list | tuple | set | frozenset):
        items = value.values() if issubclass(kind, dict) else value
        for item in list(items) if depth and len(value) <= _MAX_ITEMS else ():
            yield from list_definitions(item, depth - 1)
    else:
        cls = value if issubclass(kind, type) else kind
        if is_users(cls.__module__) and not is_importable(cls):
            yield f"{cls.__module__}.{cls.__qualname__}"


def write(holder: Any, name: str, value: object) -> None:
    """No `__setattr__` runs, since it ran in the caller. ABSENT deletes."""
    kind = type(holder)
    if issubclass(kind, dict):
        if value is ABSENT:
            del holder[name]
        else:
            holder[name] = value
        return
    base: Any = type if issubclass(kind, type) else object
    if value is ABSENT:
        base.__delattr__(holder, name)
    else:
        base.__setattr__(holder, name, value)
