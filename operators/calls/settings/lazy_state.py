"""Finds the state that a function sets up on first use, and that each worker must set up again.

If the caller has used the function too, its `_is_connected` is true. A worker that was given that
flag without the connection would never open one. And a worker that has loaded `_model` from
`config.PATH` must load it again when that changes.
"""

from __future__ import annotations

import threading
from collections import defaultdict, deque
from collections.abc import Iterable
from types import CodeType

from flowmr.operators.calls.settings.code_uses import Uses, find_uses
from flowmr.operators.calls.settings.places import Place, list_contents
from flowmr.operators.calls.settings.search import Search
from flowmr.pickling.origins import is_users

_LOCKS = type(threading.Lock()), type(threading.RLock())


def find_lazy_state(search: Search) -> set[Place]:
    """The places that a worker keeps its own values in, though the caller's could be sent."""
    kept: set[Place] = set()
    flags = [place for place, (value, _) in search.found.items() if value is True]
    for code, module in search.codes if flags or search.unpicklable else ():
        uses = find_uses(code)
        for place in search.unpicklable if uses.assigned_globals or uses.assigned_parts else ():
            if _can_set(search, code, module, place):
                kept.update(map(place.beside, _list_assigned(uses, place)))
        for flag in flags if uses.flags else ():
            if flag.path[-1] in uses.flags and _can_set(search, code, module, flag):
                kept.update(_find_guarded(search, code, flag))
    return kept


def find_inputs(search: Search) -> dict[Place, set[Place]]:
    """For each place that the functions write to, the settings read by the code that does so."""
    written = _find_written(search, {place: value for place, (value, _) in search.found.items()})
    settings = _index_by_name(search.found.keys() - set().union(*written.values()))
    inputs: dict[Place, set[Place]] = {}
    for code in written:
        body = search.list_callees(code)
        names = set().union(*(find_uses(each).names for each in body))
        read = set().union(*(settings[name] for name in names & settings.keys()))
        for place in set().union(*(written.get(each, ()) for each in body)):
            inputs.setdefault(place, set()).update(read)
    return inputs


def find_set_by_steps(search: Search) -> set[Place]:
    """The values that cannot be pickled, and that the functions make or fill for themselves."""
    return set().union(*_find_written(search, dict.fromkeys(search.unpicklable)).values())


def _find_written(search: Search, values: dict[Place, object]) -> dict[CodeType, set[Place]]:
    """The places that each piece of code assigns to, or whose items or attributes it sets."""
    by_name, by_attribute = _index_by_name(values), defaultdict[str, set[Place]](set)
    for place, value in values.items():
        if is_users(type(value).__module__) and not issubclass(type(value), dict):
            for name in list_contents(value):
                by_attribute[name].add(place)
    written = {}
    for code, module in (each for each in search.codes if each[0].co_name != "__init__"):
        uses = find_uses(code)
        named = (it for name in uses.assigned_globals | uses.assigned_parts for it in by_name[name])
        places = {place for place in named if _can_set(search, code, module, place)}
        changed = [by_name[name] for name in uses.filled]
        if code.co_name in search.names:
            changed += (by_attribute[name] for name in uses.assigned_parts | uses.filled)
        if places := places | {it for each in changed for it in each if it.module == module}:
            written[code] = places
    return written


def _index_by_name(places: Iterable[Place]) -> defaultdict[str, set[Place]]:
    index = defaultdict[str, set[Place]](set)
    for place in places:
        for name in place.path:
            index[name].add(place)
    return index


def _can_set(search: Search, code: CodeType, module: str | None, place: Place) -> bool:
    # Every method of a class is followed, but only those that some code names may run.
    runs = module == place.module if len(place.path) == 1 else code.co_name in search.names
    is_assigned = place.path[-1] in _list_assigned(find_uses(code), place)
    return runs and is_assigned and code.co_name != "__init__"


def _list_assigned(uses: Uses, place: Place) -> set[str]:
    return uses.assigned_globals if len(place.path) == 1 else uses.assigned_parts


def _find_guarded(search: Search, code: CodeType, flag: Place) -> list[Place]:
    """The flag and what `code` sets up with it; or nothing, if the settings hold all of that."""
    body = [find_uses(each) for each in search.list_callees(code)]
    named = {flag.beside(name) for uses in body for name in uses.names} - {flag}
    assigned = {flag.beside(name) for uses in body for name in _list_assigned(uses, flag)}
    values = {place: search.found[place][0] for place in named & search.found.keys()}
    resources = (search.unpicklable[place] for place in named & search.unpicklable.keys())
    has_resource = not all(issubclass(type(each), _LOCKS) for each in resources)
    has_data = any(it in assigned or search.found[it][1].shareable for it in values)
    # With neither, it calls something for its effect on the process, such as registering a codec.
    if not (has_resource or (named and not has_data)):
        return []
    filled = {flag.beside(name) for uses in body for name in uses.filled}
    # The set-up would add the same items again to the caller's list.
    lists = (it for it in filled & values.keys() if issubclass(type(values[it]), list | deque))
    return [*assigned, *lists]
