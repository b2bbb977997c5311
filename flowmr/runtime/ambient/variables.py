"""The values of the context variables that are at the top of the user's own modules."""

from __future__ import annotations

import sys
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import lru_cache
from importlib import import_module
from typing import Any

from flowmr import pickling
from flowmr.pickling.origins import Home, find_globals


def read_variables() -> dict[Home, bytes]:
    context, values = copy_context(), {}
    for variable, home in _find_homes(frozenset(context), len(sys.modules)).items():
        with suppress(Exception):  # A value that cannot travel, such as a session, is left unset.
            values[home] = pickling.dumps(context[variable])
    return values


def set_variables(values: dict[Home, bytes]) -> None:
    for (module, name), pickled in values.items():
        with suppress(Exception):  # No function can use a module that does not import here.
            getattr(import_module(module), name).set(pickling.loads(pickled))


@lru_cache(maxsize=8)
def _find_homes(variables: frozenset[Any], module_count: int) -> dict[Any, Home]:
    """The count only keys the cache."""
    found = reversed(find_globals((ContextVar,)).items())
    return {it: home for home, it in found if it in variables and not it.name.startswith("flowmr.")}
