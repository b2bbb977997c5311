"""Whose code a module is: Python's or flowmr's, an installed package's, or the user's own."""

import sys
from contextlib import suppress
from types import ModuleType
from typing import Any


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
