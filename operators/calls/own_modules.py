"""The user's own modules, as opposed to Python's, flowmr's and installed libraries."""

from __future__ import annotations

import os
import sys
from types import ModuleType
from typing import Any, TypeAlias

# Where a value is kept: the name of a module, and of one of its globals.
Home: TypeAlias = tuple[str, str]

_NOT_OWN = sys.stdlib_module_names | {"flowmr", "__main__", "__mp_main__"}


def is_bundled(module: str) -> bool:
    """Whether it is Python's, flowmr's or the script, which a worker never imports."""
    return module.partition(".")[0] in _NOT_OWN


def is_own(module: object) -> bool:
    return isinstance(module, str) and _find_own_namespace(module) is not None


def list_own_modules() -> dict[str, dict[str, Any]]:
    """The globals of each that is imported, by its name."""
    names = list(sys.modules)
    tops = {name for name in names if "." not in name and name not in _NOT_OWN}
    # Only a namespace package has no file, and its modules may be anywhere.
    tops = {name for name in tops if is_own(name) or not _get_namespace(name).get("__file__")}
    prefixes = tuple(f"{name}." for name in tops)
    found = ((it, _find_own_namespace(it)) for it in names if it in tops or it.startswith(prefixes))
    return {name: namespace for name, namespace in found if namespace is not None}


def find_globals(kinds: tuple[type, ...]) -> dict[Home, Any]:
    """The instances of these classes at the top of the user's modules."""
    found: dict[Home, Any] = {}
    for module, namespace in list_own_modules().items():
        values = namespace.copy()
        if any(issubclass(kind, kinds) for kind in set(map(type, values.values()))):
            found |= {
                (module, name): it for name, it in values.items() if issubclass(type(it), kinds)
            }
    return found


def _get_namespace(name: str) -> dict[str, Any]:
    module = sys.modules.get(name)
    # Asking a lazily loaded module for any attribute would load it.
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def _find_own_namespace(name: str) -> dict[str, Any] | None:
    file = (namespace := _get_namespace(name)).get("__file__")
    if not isinstance(file, str) or is_bundled(name):
        return None
    is_installed = "-packages" in file or file.startswith(os.path.dirname(os.__file__))
    return None if is_installed else namespace
