"""Finds the state that a function sets up on first use, and that each worker must set up again.

If the caller has used the function too, its `_is_connected` is true. A worker that was given that
flag without the connection would never open one.
"""

from __future__ import annotations

import threading
from collections import deque
from types import CodeType

from flowmr.operators.calls.settings.code_uses import Uses, find_uses
from flowmr.operators.calls.settings.places import Place
from flowmr.operators.calls.settings.search import Search

_LOCKS = type(threading.Lock()), type(threading.RLock())


def find_lazy_state(search: Search) -> set[Place]:
    """The places that a worker keeps its own values in, though the caller's could be sent."""
    kept: set[Place] = set()
    flags = [place for place, (value, _) in search.found.items() if value is True]
    for code, module in search.codes if flags or search.unpicklable else ():
        uses = find_uses(code)
        for place in search.unpicklable:
            if _can_set(search, code, module, place):
                kept.update(map(place.beside, _list_assigned(uses, place)))
        for flag in flags:
            if flag.path[-1] in uses.flags and _can_set(search, code, module, flag):
                kept.update(_find_guarded(search, code, flag))
    return kept


def is_set_by_steps(search: Search, place: Place) -> bool:
    """Whether the functions assign to it or to its items, as they would to a cache."""
    return any(
        _can_set(search, code, module, place)
        or (module == place.module and not find_uses(code).filled.isdisjoint(place.path))
        for code, module in search.codes
    )


def _can_set(search: Search, code: CodeType, module: str | None, place: Place) -> bool:
    # Every method of a class is followed, but only those that some code names may run.
    runs = module == place.module if len(place.path) == 1 else code.co_name in search.names
    is_assigned = place.path[-1] in _list_assigned(find_uses(code), place)
    return runs and is_assigned and code.co_name != "__init__"


def _list_assigned(uses: Uses, place: Place) -> set[str]:
    return uses.assigned_globals if len(place.path) == 1 else uses.assigned_parts


def _find_guarded(search: Search, code: CodeType, flag: Place) -> list[Place]:
    """The flag and what `code` sets up with it; or nothing, if the settings hold all of that."""
    body = [find_uses(each) for each in _list_callees(search, code)]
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


def _list_callees(search: Search, code: CodeType) -> list[CodeType]:
    """It, and the code that it may reach, going by names."""
    found, others = [code], {each for each, _ in search.codes} - {code}
    for caller in found:
        callees = {each for each in others if each.co_name in find_uses(caller).names}
        found += callees
        others -= callees
    return found
