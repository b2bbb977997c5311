"""A context variable that is a global is pickled by name, and its value goes with each action.

Only the variables that have been pickled count, so no module is imported for one that no function
can reach. A worker makes its own copy of one that the script defines.
"""

from __future__ import annotations

import sys
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from importlib import import_module
from types import ModuleType
from typing import Any

from flowmr import pickling
from flowmr.pickling.origins import Home, is_sent_by_value

_homes: dict[ContextVar[Any], Home] = {}
# A notebook may define one name many times, so each of these names ends in the variable's id.
_script_variables: dict[str, ContextVar[Any]] = {}


def reduce(variable: ContextVar[Any]) -> Any:
    if variable.name.startswith("flowmr.") or not (home := _locate(variable)):
        return NotImplemented
    module, name = _homes[variable] = home
    if module != "__main__":
        return _find_in_module, home
    _script_variables[name], default = variable, {}
    with suppress(LookupError):
        default["default"] = Context().run(variable.get)
    return _find_in_script, (name, variable.name, default)


def read_variables() -> dict[Home, bytes]:
    """The values in this context."""
    context, values = copy_context(), {}
    for variable, home in list(_homes.items()):
        if variable in context:
            with suppress(Exception):  # A value that cannot travel, such as a session, stays unset.
                values[home] = pickling.dumps((variable, context[variable]))
    return values


def set_variables(values: dict[Home, bytes]) -> None:
    for pickled in values.values():
        with suppress(Exception):  # No function can use a module that does not import here.
            variable, value = pickling.loads(pickled)
            variable.set(value)


def _locate(variable: ContextVar[Any]) -> Home | None:
    """`sys.modules` has the module that defines it before those that import it."""
    if (home := _homes.get(variable)) and home[0] == "__main__":
        return home
    if home and getattr(sys.modules.get(home[0]), home[1], None) is variable:
        return home
    found = None
    for module, each in list(sys.modules.items()):
        for name, value in vars(each).copy().items() if type(each) is ModuleType else ():
            if value is variable:
                if each is not sys.modules["__main__"] and not is_sent_by_value(module):
                    return module, name
                found = "__main__", f"{name}#{id(variable)}"
    return found


def _find_in_module(module: str, name: str) -> ContextVar[Any]:
    variable: ContextVar[Any] = getattr(import_module(module), name)
    _homes[variable] = module, name
    return variable


def _find_in_script(name: str, own_name: str, default: dict[str, Any]) -> ContextVar[Any]:
    variable = _script_variables.setdefault(name, ContextVar(own_name, **default))
    _homes[variable] = "__main__", name
    return variable
