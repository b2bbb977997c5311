"""In the caller: the settings that an action takes to its workers."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from flowmr.operators.calls import capture
from flowmr.operators.calls.function import Function
from flowmr.operators.calls.settings.apply import Setting
from flowmr.operators.calls.settings.freezing import freeze_values, hash_parts
from flowmr.operators.calls.settings.large_values import freeze_setting
from flowmr.operators.calls.settings.lazy_state import (
    find_inputs,
    find_lazy_state,
    find_set_by_steps,
)
from flowmr.operators.calls.settings.places import Place, list_definitions
from flowmr.operators.calls.settings.search import Search
from flowmr.pickling.origins import list_users_modules

_BUILTIN_METHODS = {name for cls in (str, bytes, list, dict, set, int, float) for name in dir(cls)}
_CONTAINERS = (dict, list, tuple, set, frozenset)
_MAX_SAMPLED_OBJECTS = 1000


def collect_settings(
    functions: Iterable[Function], records: list[object], has_other_records: bool
) -> tuple[Setting, ...]:
    """`records` is a sample of the input's objects, whose methods the functions may call."""
    search = Search()
    for function in functions:
        # A flow that has been pickled has lost its roots.
        search.add_roots(function.roots or capture.freeze(function.load()).roots)
    search.add(_list_kinds(records))
    search.run()
    reached = {*search.found, *search.cached, *search.unpicklable}
    if has_other_records:
        search.add(_find_classes_with(search.list_record_attributes() - _BUILTIN_METHODS))
        search.run()
    kept, inputs = find_lazy_state(search), find_inputs(search)
    settings = []
    for places in _group_by_shared_parts(search, sorted(search.found.keys() - kept)):
        values = [search.found[place][0] for place in places]
        frozen = search.found[places[0]][1] if len(places) == 1 else freeze_setting(places, values)
        if frozen:
            is_none = all(value is None for value in values)
            read = _hash_places(search, {it for place in places for it in inputs.get(place, ())})
            settings.append(Setting(places, frozen.digest, is_none, frozen.content, read))
    settings += (_describe_cache(place, function) for place, function in search.cached.items())
    settings += _describe_unsent(search, kept)
    return tuple(it._replace(is_guess=reached.isdisjoint(it.places)) for it in settings)


def _describe_unsent(search: Search, kept: set[Place]) -> Iterator[Setting]:
    """What a worker is told of the values that it should have made for itself."""
    for place in sorted(
        search.unpicklable.keys() - search.divided - kept - find_set_by_steps(search)
    ):
        value = search.unpicklable[place]
        frozen = freeze_values([value]) if issubclass(type(value), str | os.PathLike) else None
        names = frozenset(list_definitions(value))
        if frozen:
            yield Setting((place,), frozen.digest, False, frozen.content, is_fallback=True)
        elif names:
            yield Setting((place,), b"", is_none=False, content=None, unsent=names)


def _describe_cache(place: Place, function: object) -> Setting:
    """Its digest is that of the settings that the function reads, on which its results depend."""
    search = Search()
    search.add([function])
    search.run()
    digest = _hash_places(search, search.found.keys() - find_lazy_state(search))
    return Setting((place,), digest, is_none=False, content=None, inputs=digest, is_cache=True)


def _hash_places(search: Search, places: set[Place]) -> bytes:
    return hash_parts(*(search.found[each][1].digest for each in sorted(places))) if places else b""


def _list_kinds(records: list[Any]) -> Iterator[object]:
    """The classes of the records and of what they hold, and any functions among those."""
    pending, room = records, _MAX_SAMPLED_OBJECTS
    while pending and room > 0:
        pending, room = pending[:room], room - len(pending)
        yield from set(map(type, pending))
        yield from (each for each in pending if issubclass(type(each), FunctionType | type))
        data = (
            each for each in pending if not issubclass(type(each), FunctionType | type | ModuleType)
        )
        small = (
            it for it in data if type(it) not in _CONTAINERS or len(it) <= _MAX_SAMPLED_OBJECTS
        )
        pending = gc.get_referents(*small)


def _find_classes_with(methods: set[str]) -> Iterator[type]:
    """Those in the user's modules that define one of these methods or properties."""
    for module, namespace in list_users_modules().items() if methods else ():
        for value in list(namespace.values()):
            if issubclass(type(value), type) and value.__module__ == module:
                members = (vars(value)[name] for name in methods & vars(value).keys())
                if any(hasattr(type(each), "__get__") for each in members):
                    yield value


def _group_by_shared_parts(search: Search, places: list[Place]) -> list[tuple[Place, ...]]:
    """Values that share an object are pickled together, so that they share it in a worker too."""
    groups: dict[Place, tuple[Place, ...]] = {place: (place,) for place in places}
    owners: dict[int, Place] = {}
    for place in places:
        parts = search.found[place][1].shareable
        for other in {owners[part] for part in parts & owners.keys()}:
            joined = tuple(sorted({*groups[place], *groups[other]}))
            groups |= dict.fromkeys(joined, joined)
        if place != places[-1]:
            owners |= dict.fromkeys(parts, place)
    return sorted(set(groups.values()))
