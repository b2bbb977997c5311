"""Decides whether a function's globals, closure variables and defaults can be taken as constant.

Each step has a private copy of its function, and of all that the function captured. Two things can
still change such a value. Another step can, if the value belongs to an importable module:
`assume_constant` rejects that, unless the caller checks a snapshot of it before each batch, as the
machine does. The function itself can, when it runs in Python: compiler/machine/effects.py finds
what it exposes to change, `mark_stale` follows that to the names and objects that were taken as
constant, and the function is compiled again without them.
"""

import builtins
import dis
import gc
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from flowmr.compiler.frontend.values import (
    SCALARS,
    AlwaysRaises,
    Captured,
    Closure,
    Unsupported,
    Value,
    describe,
    is_namedtuple,
    lift,
)
from flowmr.compiler.ir.tree import CapturedTable
from flowmr.compiler.kept_tables import StandIn, derive, kept_copies
from flowmr.kernels._native import Snapshot

# A snapshot is checked before each batch, which must stay cheap beside the batch itself.
MAX_SNAPSHOT_ITEMS = 50_000
# Past this many objects, code that runs in Python is assumed to reach everything.
_MAX_OBJECTS = 200_000
_WALK_STEP = 1024
_FUNCTIONS = {FunctionType, Closure}
_ASSIGNMENTS = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "STORE_DEREF")

# These can reach a variable or an attribute whose name is computed.
_REFLECTIVE = ("delattr", "eval", "exec", "globals", "setattr", "vars")


class Captures:
    def __init__(self, earlier: "Captures | None" = None, *, takes_snapshots: bool = False) -> None:
        """Pass the captures of an `earlier` attempt, to keep what that found to be stale.

        With `takes_snapshots`, the caller must use `check_snapshots` before each batch.
        """
        self._takes_snapshots = takes_snapshots
        self._snapshots: dict[int, Snapshot] = {}
        # What native code assumes will not change: the bindings of names, and mutable objects.
        # Each object has a list of the parts of it that matter.
        self._names: set[str] = set()
        self._objects: dict[int, list[object]] = {}
        self._conditions: list[Callable[[], bool]] = []
        # Each with the builtin that could change it, or "" if the function's own code could.
        self._stale_names: dict[str, str] = dict(earlier._stale_names) if earlier else {}
        self._stale_objects: dict[int, str] = dict(earlier._stale_objects) if earlier else {}
        self._tables: dict[int, CapturedTable] = {}

    def function(self, captured: Captured) -> Closure:
        function: FunctionType = captured.value
        code = function.__code__
        importable = is_importable(function.__globals__) and "<" not in function.__qualname__
        shared = captured.shared or importable
        cells: list[Value | None] = [None] * len(code.co_freevars)
        for index, cell in enumerate(function.__closure__ or ()):
            with suppress(ValueError):
                cells[index] = lift(cell.cell_contents, code.co_freevars[index], shared)
        positional = function.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount][-len(positional) :]
        defaults = tuple(lift(v, k, shared) for k, v in zip(names, positional, strict=False))
        named = {k: lift(value, k, shared) for k, value in (function.__kwdefaults__ or {}).items()}
        return Closure(code, function.__globals__, tuple(cells), defaults, named)

    def read_global(self, namespace: dict[str, Any], name: str) -> Value:
        self.assume_unassigned(name)
        if name in namespace:
            return lift(namespace[name], name, is_importable(namespace))
        if name in vars(builtins):
            return lift(vars(builtins)[name], name)
        raise AlwaysRaises(f"{name}, which is not defined")

    def attribute(self, owner: Captured, name: str) -> Value | None:
        """`owner.name`, if it is stored data rather than a method or something computed."""
        value, full_name = owner.value, f"{owner.name}.{name}"
        if type(value) is ModuleType and name in vars(value):
            self.assume_unassigned(name)
            return lift(vars(value)[name], full_name, shared=True)
        if is_namedtuple(type(value)) and name in value._fields:
            return lift(getattr(value, name), full_name, owner.shared)
        computed = inspect.isdatadescriptor(inspect.getattr_static(type(value), name, None))
        if has_plain_attributes(value) and not computed and name in getattr(value, "__dict__", ()):
            self.assume_constant(owner)
            return lift(vars(value)[name], full_name, owner.shared)
        return None

    def assume(self, condition: Callable[[], bool]) -> None:
        """`condition` is true now. `check_snapshots` reports when it no longer is."""
        self._conditions.append(condition)

    def assume_unassigned(self, name: str) -> None:
        if cause := self._stale_names.get(name):
            raise Unsupported(f"{name}, which a call to {cause} could replace")
        if name in self._stale_names:
            raise Unsupported(f"{name}, which the function assigns to")
        self._names.add(name)

    def assume_constant(self, captured: Captured, parts: list[object] | None = None) -> None:
        """`parts` are the mutable objects within it, itself too, if its contents are in use."""
        if parts is None and type(captured.value) in (tuple, frozenset, range):
            return
        if cause := self._stale_objects.get(id(captured.value)):
            raise Unsupported(f"{describe(captured)}, which a call to {cause} could change")
        if captured.shared and not self._take_snapshot(captured.value):
            raise Unsupported(
                f"{describe(captured)}, which belongs to an imported module, where any step could "
                "change it; make it a tuple or a frozenset, or capture it in a closure"
            )
        if id(captured.value) in self._stale_objects:
            raise Unsupported(f"{describe(captured)}, which the function could change")
        if parts or id(captured.value) not in self._objects:
            self._objects[id(captured.value)] = parts or [captured.value]

    def _take_snapshot(self, value: object) -> bool:
        if not self._takes_snapshots or id(value) in self._stale_objects:
            return False
        if snapshot := self._snapshots.get(id(value)) or take_snapshot(value):
            self._snapshots[id(value)] = snapshot
        return snapshot is not None

    def check_snapshots(self, *, may_change_unseen: bool = False) -> bool:
        """Mark the imported modules' objects that have changed as stale.

        True if there are any, or if a condition that was assumed has failed.
        """
        changed = {
            identity
            for identity, snapshot in self._snapshots.items()
            if may_change_unseen or not snapshot.is_current()
        }
        self._stale_objects |= dict.fromkeys(changed, "")
        return bool(changed) or not all(holds() for holds in self._conditions)

    def table(self, captured: Captured, *, lookup: bool) -> CapturedTable:
        """Pass `lookup` if values are read from the table, and not only tested with `in`."""
        # If its values are mutable, even a tuple needs the checks that a list gets.
        is_loaded = type(captured.value) is not StandIn
        is_deep = lookup and is_loaded and not derive(captured.value, _holds_only_constants)
        self.assume_constant(captured, [captured.value] if is_deep else None)
        return self._tables.setdefault(id(captured.value), CapturedTable(captured.value))

    def mark_stale(
        self,
        exposed: Iterable[object],
        assigned: set[str],
        is_user_code: Callable[[dict[str, Any]], bool],
    ) -> bool:
        """Note what code in Python could change, given these objects. True if that is news."""
        codes: list[CodeType] = []
        pending: list[Any] = list(exposed)
        seen: dict[int, object] = {}
        while pending and len(seen) < _MAX_OBJECTS:
            # Many at a time, since a module may hold a large table.
            some = {id(it): it for it in pending[-_WALK_STEP:] if type(it) not in SCALARS}
            del pending[-_WALK_STEP:]
            new = [each for identity, each in some.items() if identity not in seen]
            seen |= some
            pending += _list_referents(new)
            for value in [each for each in new if type(each) in _FUNCTIONS]:
                if type(value) is FunctionType:
                    value = self.function(Captured(value, ""))
                if is_user_code(value.namespace):
                    codes.append(value.code)
                    pending += map(value.namespace.get, _names_in(value.code))
                    pending += value.cells, value.defaults, value.keyword_defaults

        mentioned = set().union(*map(_names_in, codes))
        reflective = {
            name for name in _REFLECTIVE if name in mentioned or id(vars(builtins)[name]) in seen
        }
        reaches_all = bool(pending or reflective & {"eval", "exec", "globals"})
        cause = " or ".join(sorted(reflective))
        names = plainly = self._names & {*assigned, *_assigned_names(codes)}
        if reaches_all and reflective:
            names = set(self._names)
        elif reflective:
            classes = (each for each in seen.values() if issubclass(type(each), type))
            names = names | self._names & set().union(*map(vars, classes))
        objects = {
            identity
            for identity, parts in (self._objects.items() if seen else ())
            if reaches_all or not seen.keys().isdisjoint(map(id, parts))
        }
        is_news = not (names <= self._stale_names.keys() and objects <= self._stale_objects.keys())
        for name in names:
            self._stale_names.setdefault(name, "" if name in plainly else cause)
        for identity in objects:
            self._stale_objects.setdefault(identity, cause if reaches_all else "")
        return is_news


def has_plain_attributes(value: object) -> bool:
    return inspect.getattr_static(type(value), "__getattribute__") is object.__getattribute__


def is_importable(namespace: dict[str, Any]) -> bool:
    return getattr(sys.modules.get(namespace.get("__name__", "")), "__dict__", None) is namespace


def take_snapshot(value: object) -> Snapshot | None:
    """None if it is too large, or holds anything but built-in containers that could change."""
    return Snapshot.take(value, _is_unchanging, MAX_SNAPSHOT_ITEMS)


def _is_unchanging(value: object) -> bool:
    cls = type(value)
    if issubclass(cls, list | set | dict) or cls.__dictoffset__:
        return False
    return issubclass(cls, tuple | frozenset) or not hasattr(cls, "__slots__")


def _list_referents(values: list[object]) -> list[object]:
    """What these hold, unless that is only scalars. Functions and modules are not entered."""
    kinds = set(map(type, values))
    closed = {kind for kind in kinds if kind in _FUNCTIONS or issubclass(kind, ModuleType)}
    kept = set(kept_copies)
    entered = [
        each
        for each in values
        if type(each) not in closed
        and not (id(each) in kept and derive(each, _refers_only_to_scalars))
    ]
    referents = gc.get_referents(*entered)
    return [] if set(map(type, referents)) <= SCALARS else referents


def _refers_only_to_scalars(container: object) -> bool:
    return set(map(type, gc.get_referents(container))) <= SCALARS


def _holds_only_constants(container: Any) -> bool:
    values = container.values() if type(container) is dict else container
    if set(map(type, values)) <= SCALARS:
        return True
    return all(
        type(value) in SCALARS or (isinstance(value, tuple) and _holds_only_constants(value))
        for value in values
    )


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _names_in(code: CodeType) -> set[str]:
    return {name for each in nested_code(code) for name in each.co_names}


def _assigned_names(codes: Iterable[CodeType]) -> Iterator[str]:
    """The global variables, nonlocal variables and attributes that any of `codes` assigns to."""
    for code in {id(each): each for outer in codes for each in nested_code(outer)}.values():
        for instruction in dis.get_instructions(code):
            own = instruction.opname == "STORE_DEREF" and instruction.argval in code.co_cellvars
            if instruction.opname in _ASSIGNMENTS and not own:
                yield instruction.argval
