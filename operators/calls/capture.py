"""Pickling a function with what it captures, and naming the variable when that cannot be done.

A function from one of the user's modules is pickled by name, but the globals that it uses are
copied when its verb is called, as a script's are. So they are pickled with it. Where one cannot be,
such as a lock or a connection, each worker uses its own module's value. All else that it reads from
modules is found as an action starts: see settings/.

A large container of plain data is left out of the pickle, and becomes a `Table`.
"""

from __future__ import annotations

import dis
import io
import os
import pickle
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from flowmr import pickling
from flowmr.operators.calls.settings.roots import Roots, list_variables
from flowmr.pickling import sentinels
from flowmr.pickling.origins import is_importable, is_library, is_sent_by_value

if TYPE_CHECKING:
    from flowmr.operators.calls.tables.originals import Original
    from flowmr.operators.calls.tables.table import Table

_CONTAINERS = frozenset({dict, list, tuple, set, frozenset, Counter, defaultdict})
# A container that is shorter than this takes about a millisecond to pickle and load.
MIN_TABLE_LENGTH = 10_000
# Each takes some descriptors. Any more are pickled with the function.
MAX_TABLES = 16
_UNPICKLING_HOOKS = (
    *("__setstate__", "__reduce__", "__reduce_ex__"),
    *("__getnewargs__", "__getnewargs_ex__"),
)


class Frozen(NamedTuple):
    pickled: bytes
    tables: tuple[Table, ...]
    # Whether the function's own variables hold the tables, so that no object's unpickling uses one.
    allows_stand_ins: bool
    roots: Roots


def freeze(value: object) -> Frozen:
    freezer = Freezer(MAX_TABLES)
    freezer.dump(value)
    if freezer.originals and (freezer.has_unpickling_hook or freezer.splits_an_alias()):
        freezer = Freezer(0)
        freezer.dump(value)
    tables = tuple(original.table for original in freezer.originals)
    members = _list_members(value) if tables and type(value) is FunctionType else ()
    held = {id(part) for _, part in members}
    is_direct = all(id(original.snapshot.root) in held for original in freezer.originals)
    # Loading a function updates the copies of its classes, which other steps use too.
    allows_stand_ins = bool(tables) and is_direct and not freezer.has_copied_class
    return Frozen(freezer.file.getvalue(), tables, allows_stand_ins, freezer.roots)


class Thawer(pickle.Unpickler):
    """Loads a frozen value, given a function that loads the table of each number.

    With `read`, which gives a table's pickle, a module's table is treated as its other globals are:
    the module's own is used if the two are equal.
    """

    def __init__(
        self, pickled: bytes, load: Callable[[int], Any], read: Callable[[int], bytes] | None = None
    ) -> None:
        super().__init__(io.BytesIO(pickled))
        self._load_table, self._read_table = cache(load), read

    def persistent_load(self, key: Any) -> Any:
        number, is_global = key
        if is_global and self._read_table:
            return self._read_table(number)
        table = self._load_table(number)
        return _Loaded(table) if is_global else table


def find_unpicklable(value: object) -> tuple[str, object]:
    """The innermost variable that keeps `value` from being frozen, such as `self.lock`."""
    path, seen = "", {id(value)}
    while True:
        for name, part in _list_members(value):
            if id(part) not in seen and not _can_freeze(part):
                seen.add(id(part))
                path, value = (path or "self") + name if name[0] in ".[" else name, part
                break
        else:
            return path, value


class _GlobalTable(NamedTuple):
    """While freezing, a module's global that is a table."""

    number: int


class _Loaded(NamedTuple):
    """While thawing, the same."""

    container: object


class _RootFinder(pickling.Pickler):
    def __init__(self, file: io.BytesIO, roots: Roots, refresh_classes: bool) -> None:
        self.file, self.roots = file, roots
        super().__init__(self.file, refresh_classes)

    def reducer_override(self, value: Any) -> Any:
        self.roots.note(value)
        return super().reducer_override(value)


class Freezer(_RootFinder):
    def __init__(self, max_tables: int) -> None:
        super().__init__(io.BytesIO(), Roots(), refresh_classes=True)
        self._max_tables = max_tables
        self.has_copied_class = self.has_unpickling_hook = False
        self._types: set[type] = set()
        # The ids of objects whose attributes the function sets. Those are copied, like any state.
        self._assigned_to: set[int] = set()
        self.originals: list[Original] = []
        # By id, each container that has been met, and its table's number if it has one.
        self._containers: dict[int, tuple[object, int | None]] = {}

    def persistent_id(self, value: Any) -> tuple[int, bool] | None:
        if type(value) is _GlobalTable:
            return value.number, True
        number = self._find_table(value) if type(value) in _CONTAINERS else None
        return None if number is None else (number, False)

    def splits_an_alias(self) -> bool:
        """Whether a table has a changeable part that the function also reaches in another way."""
        reached = set(self._containers)
        for original in self.originals:
            parts = original.snapshot.find_shared_parts()
            if not reached.isdisjoint(parts):
                return True
            if original is not self.originals[-1]:
                reached.update(parts)
        return False

    def _find_table(self, container: Any) -> int | None:
        if id(container) not in self._containers:
            number = None
            if len(container) >= MIN_TABLE_LENGTH and len(self.originals) < self._max_tables:
                # Imported late, since few jobs capture a large table.
                from flowmr.operators.calls.tables import originals

                if original := originals.capture(container):
                    number = len(self.originals)
                    self.originals.append(original)
            self._containers[id(container)] = container, number
        return self._containers[id(container)][1]

    def _freeze_global(self, value: object) -> _GlobalTable | bytes | None:
        number = self._find_table(value) if type(value) in _CONTAINERS else None
        # The search for settings reaches a module's functions from the one that names them.
        roots = None if callable(value) else self.roots
        return _try_pickle(value, roots) if number is None else _GlobalTable(number)

    def _adopt_sentinels(self, function: FunctionType) -> None:
        is_named = is_importable(function) and not is_sent_by_value(function.__module__)
        if is_named or is_library(function.__globals__.get("__name__")):
            return
        for name, value in list_variables(function):
            if sentinels.may_be_sentinel(value):
                if name in _find_assigned_to(function.__code__):
                    self._assigned_to.add(id(value))
                else:
                    sentinels.adopt(value, function.__module__, name)
                    self.expect_sentinels(type(value))

    def reducer_override(self, value: Any) -> Any:
        if type(value) not in self._types:
            self._types.add(type(value))
            self.has_unpickling_hook |= _has_unpickling_hook(type(value))
        if isinstance(value, CodeType):
            # cloudpickle drops the file's name, which tracebacks, pdb and coverage need.
            return _rebuild_code, (*self.dispatch_table[CodeType](value), value.co_filename)
        if type(value) is FunctionType:
            self._adopt_sentinels(value)
        elif id(value) in self._assigned_to:
            return NotImplemented
        elif type(value) is object:
            sentinels.adopt(value, "", "")
        reduction = super().reducer_override(value)
        self.has_copied_class |= pickling.copies_class(reduction)
        if reduction is NotImplemented and type(value) is FunctionType:
            return self._reduce_imported_function(value)
        return reduction

    def _reduce_imported_function(self, function: FunctionType) -> Any:
        used = find_used_globals(function) if _is_in_user_module(function) else {}
        named = ((name, self._freeze_global(each)) for name, each in used.items())
        if not (data := {name: pickled for name, pickled in named if pickled}):
            return NotImplemented
        self.roots.copied_functions.add(id(function))
        self.roots.copied_globals.update((function.__module__, name) for name in data)
        return _rebuild_function, (_import_path(function), data)


def _has_unpickling_hook(cls: type) -> bool:
    """Such code could change a table as it loads, and the kept lookups would not show that."""
    hooks = (getattr(cls, name, None) for name in _UNPICKLING_HOOKS)
    modules = (str(hook.__module__) for hook in hooks if isinstance(hook, FunctionType))
    return not all(map(is_library, modules))


def _rebuild_code(
    create: Callable[..., CodeType], arguments: tuple[Any, ...], name: str
) -> CodeType:
    return create(*arguments).replace(co_filename=name)


def _rebuild_function(import_path: str, data: dict[str, bytes | _Loaded]) -> FunctionType:
    """The imported function; or, if its module holds other data, a copy that sees `data`."""
    from pkgutil import resolve_name

    function: FunctionType = resolve_name(import_path)
    module = function.__globals__
    changed = {}
    for name, pickled in data.items():
        if isinstance(pickled, _Loaded):
            changed[name] = pickled.container
        elif name not in module or _try_pickle(module[name]) != pickled:
            # If a value will not unpickle, the module's own is used.
            with suppress(Exception):
                if (value := pickling.loads(pickled)) is not module.get(name, changed):
                    changed[name] = value
    if not changed:
        return function
    namespace = module | changed
    for name, value in find_used_globals(function).items():
        if isinstance(value, FunctionType) and value.__globals__ is module:
            namespace[name] = _copy_with_globals(value, namespace)
    return _copy_with_globals(function, namespace)


def _copy_with_globals(function: FunctionType, namespace: dict[str, Any]) -> FunctionType:
    copy = FunctionType(
        function.__code__, namespace, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    vars(copy).update(vars(function))
    return copy


def find_used_globals(function: FunctionType) -> dict[str, Any]:
    """The globals that a function names, itself or through other functions of its module."""
    module, found, pending = function.__globals__, {}, [function]
    while pending:
        for name in _find_global_names(pending.pop().__code__):
            if name in module and name not in found:
                value = found[name] = module[name]
                if isinstance(value, FunctionType) and value.__globals__ is module:
                    pending.append(value)
    return found


def _find_global_names(code: CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_global_names(constant)


def _find_assigned_to(code: CodeType) -> Iterator[str]:
    """The variables that `code` sets an attribute of, as in `x.n = 1` and `x.n += 1`."""
    for load, after in pairwise(dis.get_instructions(code)):
        if after.opname in ("STORE_ATTR", "COPY") and isinstance(load.argval, str):
            yield load.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_assigned_to(constant)


def _import_path(function: Any) -> str:
    return f"{function.__module__}:{function.__qualname__}"


def _is_in_user_module(function: FunctionType) -> bool:
    module = sys.modules.get(function.__module__)
    file = function.__code__.co_filename
    installed = file.startswith((os.path.dirname(os.__file__), "<frozen")) or "-packages" in file
    return (
        not installed
        and str(function.__module__).partition(".")[0] != "flowmr"
        and function.__globals__ is getattr(module, "__dict__", None)
        and is_importable(function)
    )


def _try_pickle(value: object, roots: Roots | None = None) -> bytes | None:
    if isinstance(value, ModuleType):
        return None
    file = io.BytesIO()
    pickler = _RootFinder(file, roots, False) if roots else pickling.Pickler(file, False)
    try:
        pickler.dump(value)
    except Exception:
        return None
    return file.getvalue()


def _can_freeze(value: object) -> bool:
    try:
        Freezer(0).dump(value)
    except Exception:
        return False
    return True


def _list_members(value: Any) -> Iterator[tuple[str, object]]:
    """What a value holds, each under a variable's name or a suffix such as `.lock` or `[0]`."""
    if isinstance(value, FunctionType):
        yield from list_variables(value, find_used_globals(value))
    elif isinstance(value, MethodType):
        yield from (("self", value.__self__), (value.__name__, value.__func__))
    elif isinstance(value, partial):
        yield from (("func", value.func), ("args", value.args), *value.keywords.items())
    elif isinstance(value, dict):
        yield from ((f"[{key!r}]", item) for key, item in value.items())
    elif isinstance(value, list | tuple):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif not isinstance(value, io.IOBase):
        yield from ((f".{name}", item) for name, item in getattr(value, "__dict__", {}).items())
        if not isinstance(value, type):
            yield type(value).__name__, type(value)
