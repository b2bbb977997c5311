"""Pickles a setting, in such a way that a worker can compare its own value with the caller's."""

from __future__ import annotations

import os
import pickle
import sys
from collections.abc import Sequence
from enum import Enum
from importlib import import_module
from pkgutil import resolve_name
from types import FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from flowmr import pickling
from flowmr.operators.calls import capture
from flowmr.operators.calls.settings.per_process import holds_per_process, list_per_process
from flowmr.operators.calls.settings.roots import Roots
from flowmr.pickling import generators, sentinels, standard_types
from flowmr.pickling.class_copies import Call
from flowmr.pickling.origins import is_importable, is_library, is_users

if TYPE_CHECKING:
    from flowmr.kernels._native import Snapshot
    from flowmr.operators.calls.tables.table import Table

ATOMS = frozenset({str, bytes, int, float, bool, type(None)})
_NAMED = (type, FunctionType, ModuleType, Enum)


class Content(NamedTuple):
    pickled: bytes
    tables: tuple[Table, ...]
    # The handles of its random generators.
    generators: tuple[object, ...]
    # Loading it gives a random stream, or a copy of a script's class, which belong to one run.
    is_for_one_run: bool

    def load(self) -> Any:
        return capture.Thawer(self.pickled, lambda number: self.tables[number].load()).load()


class FrozenValue(NamedTuple):
    digest: bytes
    content: Content
    roots: Roots
    # By id, the objects in it that could change, apart from what its tables' snapshots cover.
    parts: dict[int, object]
    snapshots: list[Snapshot]
    # The ids of those parts whose identity matters: containers, and the user's objects.
    shareable: set[int]


def freeze_values(values: Sequence[object]) -> FrozenValue | None:
    """None if they cannot be pickled."""
    if ATOMS.issuperset(map(type, values)):  # Most settings are, and a freezer is slow to make.
        pickled = pickle.dumps(tuple(values))
        return FrozenValue(
            hash_parts(pickled), Content(pickled, (), (), False), Roots(), {}, [], set()
        )
    freezer, handles = _ValueFreezer(values), dict[object, object]()
    token = pickling.captured.set(handles)
    try:
        freezer.dump(tuple(values))
    except Exception:
        return None
    finally:
        pickling.captured.reset(token)
    pickled, tables = freezer.file.getvalue(), tuple(each.table for each in freezer.originals)
    digest = hash_parts(pickled, *(table.digest for table in tables))
    is_for_one_run = freezer.has_copied_class or bool(handles)
    content = Content(pickled, tables, tuple(handles.values()), is_for_one_run)
    parts, snapshots = freezer.list_parts(), [each.snapshot for each in freezer.originals]
    kinds = set(filter(_has_identity, set(map(type, parts.values()))))
    shareable = {identity for identity, each in parts.items() if type(each) in kinds}
    return FrozenValue(digest, content, freezer.roots, parts, snapshots, shareable)


def hash_parts(*parts: bytes) -> bytes:
    import mmh3  # Late, since most jobs read no setting.

    hasher = mmh3.mmh3_x64_128()
    for part in parts:
        hasher.update(part)
    return hasher.digest()


def _has_identity(cls: type) -> bool:
    return issubclass(cls, dict | list | set | SimpleNamespace) or is_users(cls.__module__)


def _is_generated_client(cls: type) -> bool:
    """Whether an installed package made the class as it ran, as boto3 does for a service.

    Pickling one takes a tenth of a second to reach the connection that cannot be pickled.
    """
    is_installed = not (is_library(cls.__module__) or is_users(cls.__module__))
    is_reduced = any({"__reduce__", "__reduce_ex__"} & vars(it).keys() for it in cls.__mro__[:-1])
    return is_installed and not (is_importable(cls) or is_reduced or issubclass(cls, tuple))


class _ValueFreezer(capture.Freezer):
    def __init__(self, values: Sequence[object]) -> None:
        super().__init__(capture.MAX_TABLES)
        self._values = values
        self._instances: dict[int, object] = {}
        self._generator_kinds = generators.list_kinds()
        # Those whose instances need none of the checks below. A table may hold a million.
        self._data_types: set[type] = set()

    def list_parts(self) -> dict[int, object]:
        containers = (each for each, _ in self._containers.values())
        return self._instances | {id(it): it for it in containers if type(it) is not tuple}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind in self._data_types and kind in self._plain_types:
            self._instances[id(value)] = value
            return NotImplemented
        if issubclass(kind, self._generator_kinds) and id(value) not in map(id, self._values):
            # Its state always differs, so the object around it would be sent at every action.
            raise TypeError("each worker has a random stream of its own")
        if value is os.environ:
            return resolve_name, ("os:environ",)
        if kind is FunctionType and (reduction := self._reduce_wrapper(value)):
            return reduction
        if not issubclass(kind, _NAMED):
            self._check_instance(value)
            if not sentinels.find_name(value):
                self._instances[id(value)] = value
        return super().reducer_override(value)

    def _check_instance(self, value: object) -> None:
        kind = type(value)
        if type(getattr(kind, "__del__", None)) is FunctionType and is_users(kind.__module__):
            raise TypeError("dropping a copy would release what the original holds")
        if _is_generated_client(kind):
            raise TypeError("each worker makes its own")
        makers = [base.__module__ for base in kind.__mro__ if list_per_process(base.__module__)]
        if any(holds_per_process(maker, value) for maker in makers):
            raise TypeError("it holds something of this process's own")
        if not (makers or kind is Roots or issubclass(kind, self._generator_kinds)):
            self._data_types.add(kind)

    def _reduce_imported_function(self, function: FunctionType) -> Any:
        return NotImplemented  # Its globals are settings in their own right.

    def _reduce_wrapper(self, function: Any) -> Any:
        """A function that its name does not identify, since it was made by a call.

        One from a module still uses that module's globals, and not copies of them.
        """
        if "mock" in vars(function) and function.__globals__.get("__name__") is None:
            return _wrap_mock, (function.mock,)  # `mock.patch(autospec=True)` made it.
        if standard_types.is_single_dispatch(function):
            is_own = is_users(function.__module__)
            return standard_types.reduce_single_dispatch(function) if is_own else None
        home = function.__globals__.get("__name__")
        if is_importable(function) and (is_plain(function) or not is_users(home)):
            return None
        create, arguments, state, *rest = self._dynamic_function_reduce(function)
        if home == "__main__" or function.__globals__ is not _find_namespace(home):
            self.roots.note_code(function)
            self._adopt_sentinels(function)
            return create, arguments, state, *rest
        if not is_library(home):
            self.roots.named[id(function)] = function
        state[1]["__globals__"] = {}
        return create, (arguments[0], Call(_import_namespace, home), *arguments[2:]), state, *rest


def is_plain(function: FunctionType) -> bool:
    """Whether it has the name that its `def` gave it, and not one that a decorator copied."""
    defined = function.__globals__.get("__name__"), function.__code__.co_qualname
    return defined == (function.__module__, function.__qualname__)


def _find_namespace(module: str) -> dict[str, Any] | None:
    return getattr(sys.modules.get(module), "__dict__", None)


def _import_namespace(module: str) -> dict[str, Any]:
    return vars(import_module(module))


def _wrap_mock(mock: Any) -> Any:
    """A function, so that in a class it is given `self`."""
    return lambda *arguments, **keywords: mock(*arguments, **keywords)
