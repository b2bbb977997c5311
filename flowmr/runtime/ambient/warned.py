"""A worker has the caller's warning filters, so an "error" is raised inside the function.

A warning that they let through is issued again in the caller, which drops other workers' repeats.
"""

from __future__ import annotations

import builtins
import sys
import traceback
import warnings
from contextlib import suppress
from types import ModuleType
from typing import Any

from flowmr import pickling
from flowmr.runtime.ambient.events import send_event


class _NamedCategory(type):
    """Stands for a category by its name, since importing its library could take seconds."""

    def __subclasscheck__(cls, category: type) -> bool:
        return _name_of(cls) in map(_name_of, category.__mro__)


def read_filters(_: ModuleType) -> list[tuple[Any, ...]]:
    return [
        (action, text, _name_of(category), *place)
        for action, text, category, *place in warnings.filters
        if isinstance(category, type)
    ]


def write_filters(_: ModuleType, filters: list[Any]) -> None:
    made = [(action, text, _find_category(*name), *place) for action, text, name, *place in filters]
    warnings.filters[:] = made  # type: ignore[index]


def forward_warnings() -> None:
    """Also forget which were shown, since the caller may want them again in this run."""
    with warnings.catch_warnings():
        pass
    warnings.showwarning = _forward


def show_warning(
    pickled: bytes, text: str, base: str, file: str, line: int, module: str | None
) -> None:
    """In the caller."""
    warning = getattr(builtins, base)(text)
    with suppress(Exception):
        if str(copy := pickling.loads(pickled)) == text:
            warning = copy
    namespace = vars(sys.modules.get(module or "", sys.modules[__name__]))
    registry = namespace.setdefault("__warningregistry__", {})
    try:
        warnings.warn_explicit(warning, type(warning), file, line, module or file, registry)
    except Warning:  # The function has filters of its own, which showed it.
        warnings.showwarning(warning, type(warning), file, line)


def _forward(message: Any, category: Any, filename: str, lineno: int, *_: Any, **__: Any) -> None:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    scopes = (each.f_globals for each in frames if each.f_code.co_filename == filename)
    module = next(scopes, {}).get("__name__")
    base = next(each.__name__ for each in category.__mro__ if each.__module__ == "builtins")
    pickled = b""
    with suppress(Exception):
        pickled = pickling.dumps(message if isinstance(message, Warning) else category(message))
    if not send_event("warned", pickled, str(message), base, filename, lineno, module):
        sys.stderr.write(warnings.formatwarning(message, category, filename, lineno))


def _name_of(category: type) -> tuple[str, str]:
    # A copy of a class that a function defines keeps only its short name.
    return category.__module__, category.__name__


def _find_category(module: str, name: str) -> Any:
    if module == "builtins" and hasattr(builtins, name):
        return getattr(builtins, name)
    return _NamedCategory(name, (Warning,), {"__module__": module})
