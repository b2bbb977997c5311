"""Whose code a module is: Python's or flowmr's, an installed package's, or the user's own."""

import sys
from contextlib import suppress
from functools import lru_cache
from types import ModuleType
from typing import Any, TypeAlias

import cloudpickle

# Where a value is kept: the name of a module, and of one of its globals.
Home: TypeAlias = tuple[str, str]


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


def list_imported() -> tuple[tuple[str, ...], frozenset[str]]:
    """The user's modules, without the script; and the installed ones, down to two levels."""
    return _sort_modules(tuple(sys.modules))


def is_sent_by_value(module: str) -> bool:
    """Whether the user has told cloudpickle to copy this module, so that no worker imports it."""
    registered = cloudpickle.list_registry_pickle_by_value()
    return any(f"{module}.".startswith(f"{name}.") for name in registered)


def list_users_modules() -> dict[str, dict[str, Any]]:
    """The globals of each, by its name."""
    modules = ((name, sys.modules.get(name)) for name in list_imported()[0])
    return {name: vars(module) for name, module in modules if type(module) is ModuleType}


def find_globals(kinds: tuple[type, ...]) -> dict[Home, Any]:
    """The instances of these classes at the top of the user's modules."""
    return {
        (module, name): value
        for module, namespace in list_users_modules().items()
        for name, value in namespace.copy().items()
        if issubclass(type(value), kinds)
    }


@lru_cache(maxsize=1)
def _sort_modules(names: tuple[str, ...]) -> tuple[tuple[str, ...], frozenset[str]]:
    scripts = "__main__", "__mp_main__"
    outer = [it for it in names if it.count(".") < 2 and not (is_library(it) or it in scripts)]
    tops = {name for name in outer if "." not in name and is_users(name)}
    users = sorted(name for name in names if name.partition(".")[0] in tops and is_users(name))
    return tuple(users), frozenset(outer).difference(users)
