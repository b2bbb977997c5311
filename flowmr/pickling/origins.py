"""Whose code a module is: Python's or flowmr's, an installed package's, or the user's own."""

import sys
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeAlias

# Where a value is kept: the name of a module, and of one of its globals.
Home: TypeAlias = tuple[str, str]

_NOT_LISTED = sys.stdlib_module_names | {"__main__", "__mp_main__"}


def is_library(module: str | None) -> bool:
    """Whether it is in the standard library or in flowmr."""
    package = (module or "").partition(".")[0]
    return package == "flowmr" or package in sys.stdlib_module_names


def is_users(module: str | None) -> bool:
    """Whether it is the script, or was imported from outside site-packages."""
    if is_library(module):
        return False
    found = sys.modules.get(module or "")
    namespace = vars(found) if type(found) is ModuleType else {}
    place = namespace.get("__file__") or namespace.get("__path__")
    return module == "__main__" or found is None or bool(place and "-packages" not in str(place))


def is_importable(value: Any) -> bool:
    """Whether a function or a class is what its module and qualified name lead to."""
    with suppress(AttributeError, KeyError, TypeError):
        found = sys.modules[value.__module__]
        for name in value.__qualname__.split("."):
            found = getattr(found, name)
        return found is value and value.__module__ != "__main__"
    return False


def list_users_modules() -> dict[str, dict[str, Any]]:
    """The globals of each that is imported, by its name. The script is not one of them."""
    modules = sys.modules.copy()
    tops = [name for name in modules.keys() - _NOT_LISTED if "." not in name and is_users(name)]
    prefixes = tuple(f"{name}." for name in tops)
    names = [*sorted(tops), *(it for it in modules if it.startswith(prefixes) and is_users(it))]
    return {name: vars(modules[name]) for name in names if type(modules[name]) is ModuleType}


def find_globals(kinds: tuple[type, ...]) -> dict[Home, Any]:
    """The instances of these classes at the top of the user's modules."""
    found: dict[Home, Any] = {}
    for module, namespace in list_users_modules().items():
        values = namespace.copy()
        if any(issubclass(kind, kinds) for kind in set(map(type, values.values()))):
            found |= {
                (module, it): values[it] for it in values if issubclass(type(values[it]), kinds)
            }
    return found
