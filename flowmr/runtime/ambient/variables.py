"""The values that the caller has given to the context variables of the user's own modules."""

from __future__ import annotations

from contextlib import suppress
from contextvars import ContextVar, copy_context
from importlib import import_module

from flowmr import pickling
from flowmr.pickling.origins import Home, find_globals


def read_variables() -> dict[Home, bytes]:
    context, values = copy_context(), {}
    homes = {variable: home for home, variable in reversed(find_globals((ContextVar,)).items())}
    for variable in homes.keys() & context.keys():
        with suppress(Exception):  # A value that cannot travel, such as a session, is left unset.
            if not variable.name.startswith("flowmr."):
                values[homes[variable]] = pickling.dumps(context[variable])
    return values


def set_variables(values: dict[Home, bytes]) -> None:
    for (module, name), pickled in values.items():
        with suppress(Exception):  # No function can use a module that does not import here.
            getattr(import_module(module), name).set(pickling.loads(pickled))
