"""Finds the places in importable modules that some functions may read.

It follows globals from function to function, and into every method of a class that it meets. It
does not know what a variable holds, so any name in that code may be an attribute of any module or
class that it has met. In an installed package it follows no code, and in the standard library it
looks only for what the user has patched.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Iterable
from contextlib import suppress
from enum import EnumType
from functools import cached_property, lru_cache, partial, partialmethod, singledispatchmethod
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from flowmr.operators.calls.settings.code_uses import find_uses
from flowmr.operators.calls.settings.freezing import ATOMS, FrozenValue, is_plain
from flowmr.operators.calls.settings.large_values import freeze_setting
from flowmr.operators.calls.settings.per_process import holds_per_process, is_per_process
from flowmr.operators.calls.settings.places import DEFAULTS, Place, list_contents
from flowmr.operators.calls.settings.roots import Roots, list_variables
from flowmr.pickling import sentinels
from flowmr.pickling.origins import is_importable, is_library, is_sent_by_value, is_users
from flowmr.pickling.standard_types import LRU_CACHE_TYPE

# With these, code can read an attribute whose name is computed.
_REFLECTIVE = {
    "getattr",
    "hasattr",
    "vars",
    "__dict__",
    "attrgetter",
    "getmembers",
    "format",
    "eval",
}
_NEVER_SEARCHED = ("flowmr", "builtins", "__main__")
# With these, it can reach a module that a string names.
_IMPORTERS = {"import_module", "__import__", "modules"}
_METHODS = (FunctionType, staticmethod, classmethod, property)
# The attributes in which a wrapper holds what it calls.
_WRAPPED: dict[type, tuple[str, ...]] = {
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    MethodType: ("__func__", "__self__"),
    property: ("fget", "fset", "fdel"),
    cached_property: ("func",),
    partial: ("func", "args", "keywords"),
    partialmethod: ("func",),
    singledispatchmethod: ("dispatcher",),
    LRU_CACHE_TYPE: ("__wrapped__",),
}
# How far to look inside a value that cannot be pickled whole.
_MAX_PARTS, _MAX_DEPTH = 1000, 5


class Search:
    def __init__(self) -> None:
        self.found: dict[Place, tuple[object, FrozenValue]] = {}
        # Those that each worker must make for itself, such as a connection.
        self.unpicklable: dict[Place, object] = {}
        # Those of them whose parts have been taken one by one.
        self.divided: set[Place] = set()
        # The functions that `functools.lru_cache` has wrapped.
        self.cached: dict[Place, Any] = {}
        self.names: set[str] = set()
        # The code that has been followed, with its module if its globals are that module's own.
        self.codes: set[tuple[CodeType, str | None]] = set()
        self._codes_by_name: dict[str, set[CodeType]] = {}
        self._passed: set[str] = set()
        self._aliases = Roots()
        self._copied_globals: set[tuple[str, str]] = set()
        # The modules and classes that have been met, each with the names that have been tried.
        self._holders: dict[Place, tuple[Any, set[str]]] = {}
        self._taken: set[Place] = set()
        self._seen: dict[tuple[int, bool], object] = {}
        self._pending: list[tuple[Any, bool]] = []

    def add_roots(self, roots: Roots) -> None:
        self._aliases.aliases |= roots.aliases
        self._copied_globals |= roots.copied_globals
        for code, package in roots.codes.items():
            self._follow_code(code, None, package)
        self._pending += ((it, id(it) in roots.copied_functions) for it in roots.named.values())

    def add(self, values: Iterable[object]) -> None:
        self._pending += ((each, False) for each in values if type(each) not in ATOMS)

    def list_record_attributes(self) -> set[str]:
        """Those that the code reads from something other than a module."""
        modules = {variable for _, variable in self._aliases.aliases}
        pairs = (pair for code, _ in self.codes for pair in find_uses(code).attributes)
        return {attribute for owner, attribute in pairs if owner not in modules}

    def list_callees(self, code: CodeType) -> list[CodeType]:
        """It, and the code that it may reach, going by names."""
        found, tried = [code], set[str]()
        for caller in found:
            for name in find_uses(caller).names - tried:
                tried.add(name)
                found += self._codes_by_name.get(name, ())
        return found

    def run(self) -> None:
        count = -1
        while self._pending or count != len(self.names) + len(self._passed):
            while self._pending:
                value, is_copied = self._pending.pop()
                if (id(value), is_copied) not in self._seen:
                    self._seen[id(value), is_copied] = value
                    self._visit(value, is_copied)
            count = len(self.names) + len(self._passed)
            for place, (holder, tried) in list(self._holders.items()):
                contents = dict(vars(holder))
                for name in sorted(self._choose_names(place, contents) - tried):
                    tried.add(name)
                    self._take_attribute(place.enter(name), holder, contents[name])

    def _visit(self, value: Any, is_copied: bool) -> None:
        kind = type(value)
        if issubclass(kind, ModuleType):
            name = object.__getattribute__(value, "__dict__").get("__name__", "")
            if sys.modules.get(name) is value and name.partition(".")[0] not in _NEVER_SEARCHED:
                self._holders[Place(name, ())] = value, set()
        elif issubclass(kind, type):
            self._visit_class(value)
        elif kind is FunctionType:
            self._visit_function(value, is_copied)
        elif attributes := next((_WRAPPED[it] for it in kind.__mro__ if it in _WRAPPED), None):
            self.add(getattr(value, name) for name in attributes)
            if kind is LRU_CACHE_TYPE and is_importable(value) and is_users(value.__module__):
                self.cached[_find_place(value)] = value.__wrapped__
        elif kind in (dict, list, tuple):
            if len(value) <= _MAX_PARTS:
                self.add(list(value.values() if kind is dict else value))
        elif not is_library(kind.__module__):
            self.add([kind])
            if callable(value):  # It may be a decorator's wrapper.
                self.add([list_contents(value).get("__wrapped__")])

    def _visit_class(self, cls: type) -> None:
        if is_library(cls.__module__):
            return
        if is_importable(cls):
            self._holders[_find_place(cls)] = cls, set()
        self.add([*cls.__bases__, type(cls)])
        if is_users(cls.__module__):
            members = list(vars(cls).values())
            self.add(each for each in members if callable(each) or hasattr(type(each), "__get__"))

    def _visit_function(self, function: FunctionType, is_copied: bool) -> None:
        namespace = function.__globals__
        module = namespace.get("__name__", "")
        if is_users(function.__module__) and is_importable(function):
            self._take_function(function)
        if not is_users(module):
            if is_users(function.__module__):  # A library's decorator has wrapped it.
                self.add([vars(function).get("__wrapped__"), *_list_registered(function)])
            return
        is_shared = module != "__main__" and namespace is list_contents(sys.modules.get(module))
        self._follow_code(
            function.__code__, module if is_shared else None, namespace.get("__package__")
        )
        self._aliases.note_aliases(function)
        self.add(value for _, value in list_variables(function, {}))
        uses = find_uses(function.__code__)
        names = uses.globals & namespace.keys()
        if "globals" in uses.globals:
            names |= {name for name in list(namespace) if not name.startswith("__")}
        for name in sorted(names):
            value = namespace[name]
            if not is_shared:
                self.add([value])
            elif is_copied and _is_defined_at(Place(module, (name,)), value):
                self._pending.append((value, type(value) is FunctionType))
            elif callable(value) or not (is_copied and (module, name) in self._copied_globals):
                self._take(Place(module, (name,)), value)

    def _take_function(self, function: FunctionType) -> None:
        place = _find_place(function)
        if not is_plain(function):
            if place.read() is function:
                self._take(place, function)
            return
        for name, value in list_contents(function).items():
            values = value.values() if type(value) is dict else value
            is_fixed = name in DEFAULTS and ATOMS.issuperset(map(type, values or ()))
            if not is_fixed and (name in DEFAULTS or not name.startswith("__")):
                self._take(place.enter(name), value)

    def _follow_code(self, code: CodeType, module: str | None, package: str | None) -> None:
        self.codes.add((code, module))
        self._codes_by_name.setdefault(code.co_name, set()).add(code)
        uses = find_uses(code)
        self.names |= uses.names
        self._passed |= uses.passed
        by_text = () if _IMPORTERS.isdisjoint(uses.names) else code.co_consts
        for name in (*uses.imports, *(each for each in by_text if type(each) is str and each)):
            with suppress(ImportError):
                name = importlib.util.resolve_name(name, package)
                self.names.update(name.split("."))
                self.add(sys.modules.get(each) for each in (name, name.partition(".")[0]))

    def _choose_names(self, place: Place, contents: dict[str, Any]) -> set[str]:
        named = self.names & contents.keys()
        if not is_users(place.module):
            return named
        if place.path:
            named |= {name for name, value in contents.items() if type(value) is FunctionType}
        variables = {it for module, it in self._aliases.aliases if module == place.module}
        is_passed = place.path or not variables or not variables.isdisjoint(self._passed)
        if is_passed and not _REFLECTIVE.isdisjoint(self.names):
            named |= {name for name in contents if not name.startswith("__")}
        return named

    def _take_attribute(self, place: Place, holder: Any, value: Any) -> None:
        name, kind = place.path[-1], type(value)
        is_patch = _is_mock(value) or (kind is FunctionType and is_users(_find_home(value)))
        if not is_patch:
            is_special = name[0] == name[-1] == "_" or name == "_abc_impl"
            # A library's descriptor, such as a model's column, is tied to its class.
            is_field = hasattr(kind, "__get__") and not issubclass(kind, _METHODS)
            is_member = isinstance(holder, EnumType) and kind is holder
            if is_special or is_member or (is_field and isinstance(holder, type)):
                return
        if is_users(place.module) or is_patch:
            self._take(place, value)
        elif issubclass(kind, ModuleType | type):
            self.add([value])
        elif not (is_library(place.module) or callable(value) or issubclass(kind, _METHODS)):
            self._take(place, value)

    def _take(self, place: Place, value: Any, maker: str | None = None) -> None:
        """`maker` is the module whose code set it, if that is not the place's own."""
        if place in self._taken:
            return
        self._taken.add(place)
        if _is_defined_at(place, value) or is_sent_by_value(place.module):
            self.add([value])
            return
        aliases = _find_in_libraries(place.path[-1], value)
        if any(is_library(alias.module) for alias in aliases):
            return  # It is `sys.path`, say, and a copy would have no effect.
        for alias in aliases:
            self._take(alias, value)
        if type(value) is ModuleType:
            self._aliases.aliases.add((value.__name__, place.path[-1]))
        sentinels.adopt(value, place.module, place.path[-1])
        maker, is_dict = maker or place.module, issubclass(type(value), dict)
        is_local = is_per_process(maker, place.path[-1], value) or (
            is_dict and holds_per_process(maker, value)
        )
        frozen = None if is_local else freeze_setting((place,), [value])
        if frozen:
            self.found[place] = value, frozen
            self.add_roots(frozen.roots)
            return
        self.unpicklable[place] = value
        self.add([value])
        if is_users(place.module) and len(place.path) < _MAX_DEPTH and _holds_settings(value):
            parts = list(list_contents(value).items())
            if not is_dict and is_users(type(value).__module__):
                maker = type(value).__module__
            named = [it for it in parts if type(it[0]) is str] if len(parts) <= _MAX_PARTS else []
            for name, part in named:
                self._take(place.enter(name), part, maker)
            if len(named) == len(parts) and is_importable(type(value)):
                self.divided.add(place)


def _find_place(value: Any) -> Place:
    return Place(value.__module__, tuple(value.__qualname__.split(".")))


def _find_in_libraries(name: str, value: object) -> list[Place]:
    """Where they hold a container. Replacing it in only one would part it from the others."""
    is_container = issubclass(type(value), dict | list | set)
    places = _list_library_globals(name, len(sys.modules)) if is_container else ()
    return [place for place in places if place.read() is value]


@lru_cache(maxsize=1024)
def _list_library_globals(name: str, module_count: int) -> list[Place]:
    """The count only keys the cache."""
    modules = (each for each in list(sys.modules.items()) if type(each[1]) is ModuleType)
    return [Place(it, (name,)) for it, each in modules if name in vars(each) and not is_users(it)]


def _find_home(function: FunctionType) -> Any:
    return function.__globals__.get("__name__")


def _is_defined_at(place: Place, value: Any) -> bool:
    """Whether importing the module must have put this very module, class or function there."""
    if issubclass(type(value), ModuleType):
        name = object.__getattribute__(value, "__dict__").get("__name__")
        return name in (place.path[-1], f"{place.module}.{place.path[-1]}")
    if type(value) in _WRAPPED and type(value) not in (MethodType, partial):
        value = getattr(value, _WRAPPED[type(value)][0])
    is_named = issubclass(type(value), type) or (type(value) is FunctionType and is_plain(value))
    return is_named and _find_place(value) == place


def _is_mock(value: object) -> bool:
    return hasattr(type(value), "_mock_add_spec")


def _list_registered(function: FunctionType) -> list[object]:
    return list(getattr(vars(function).get("registry"), "values", list)())


def _holds_settings(value: object) -> bool:
    """Not so for a library's object, whose attributes describe its own connection or file."""
    kind = type(value)
    if issubclass(kind, dict) or kind.__name__ in ("SimpleNamespace", "Namespace"):
        return True
    bases = (base for base in kind.__mro__[:-1] if base.__module__ not in ("abc", "typing"))
    return kind is not object and all(is_users(base.__module__) for base in bases)
