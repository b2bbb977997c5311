"""Where the search for settings starts. This is noted as a function is pickled."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from flowmr.pickling.origins import is_importable, is_library, is_users
from flowmr.pickling.standard_types import LRU_CACHE_TYPE


class Roots:
    """It holds nothing that a function captured, which would keep that alive."""

    def __init__(self) -> None:
        # The code that travels by value, with the package that its relative imports start from.
        self.codes: dict[CodeType, str | None] = {}
        # By id, the modules, classes and functions that travel by name.
        self.named: dict[int, Any] = {}
        # The ids of the functions whose globals were copied, and the module and name of each.
        self.copied_functions: set[int] = set()
        self.copied_globals: set[tuple[str, str]] = set()
        # The user's classes that travel by value, with the attributes that they had.
        self.classes: dict[type, dict[str, object]] = {}
        # The name of a module, and of a variable that holds it.
        self.aliases: set[tuple[str, str]] = set()

    def note(self, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, ModuleType):
            self.named[id(value)] = value
        elif kind is Roots:  # The function has captured a flow.
            self.codes |= value.codes
            self.named |= value.named
        elif kind in (FunctionType, LRU_CACHE_TYPE) or issubclass(kind, type):
            if is_importable(value):
                if not is_library(value.__module__):
                    self.named[id(value)] = value
            elif kind is FunctionType:
                self.note_code(value)
            elif issubclass(kind, type) and is_users(value.__module__):
                self.classes[value] = dict(vars(value))

    def note_code(self, function: FunctionType) -> None:
        if not is_library(function.__globals__.get("__name__")):
            self.codes[function.__code__] = function.__globals__.get("__package__")
            self.note_aliases(function)

    def note_aliases(self, function: FunctionType) -> None:
        for name, value in list_variables(function):
            if type(value) is ModuleType:
                self.aliases.add((value.__name__, name))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Workers have no use for it.


def list_variables(
    function: FunctionType, names: dict[str, Any] | None = None
) -> Iterator[tuple[str, object]]:
    """What a function captures, these globals or else any that it may name, and its defaults."""
    code, namespace = function.__code__, function.__globals__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell is empty.
            yield name, cell.cell_contents
    if names is None:
        names = {name: namespace[name] for name in list_names(code) if name in namespace}
    yield from names.items()
    positional = code.co_varnames[: code.co_argcount]
    yield from zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False)
    yield from (function.__kwdefaults__ or {}).items()


def list_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from list_names(constant)
