"""Decides whether a function's globals, closure variables and defaults can be taken as constant.

Each step has a private copy of its function, and of all that the function captured. Two things can
still change such a value. Another step can, if the value belongs to an importable module:
`assume_constant` rejects that at once. The function's own fallback paths can, if they reach the
value: `check` rejects that once all the paths are known.
"""

import builtins
import dis
import gc
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

from flowmr.compiler.frontend.bytecode import Bytecode
from flowmr.compiler.frontend.call_frame import CallFrame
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

# Past this many objects, the fallback paths are assumed to reach everything.
_MAX_OBJECTS = 200_000
_ASSIGNMENTS = ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR", "DELETE_ATTR", "STORE_DEREF")


class Captures:
    def __init__(self) -> None:
        # What the tree assumes will not change: mutable objects, and the bindings of names.
        self._objects: dict[int, Captured] = {}
        self._names: set[str] = set()
        self._tables: dict[int, CapturedTable] = {}
        # Which code was compiled, and which values the rest of the code can reach.
        self._namespaces: dict[Bytecode, dict[str, Any]] = {}
        self._executed: set[tuple[Bytecode, int]] = set()
        self._slot_values: dict[tuple[Bytecode, int], list[Value | None]] = {}
        self._fallback_operands: list[object] = []
        self._mutable_tables: list[CapturedTable] = []
        self._has_fallback = False

    @property
    def complete(self) -> bool:
        """Whether the tree shows all the code that any row can run."""
        return not self._has_fallback and not any(each.has_handlers for each in self._namespaces)

    def function(self, captured: Captured) -> Closure:
        function: FunctionType = captured.value
        code = function.__code__
        importable = _is_importable(function.__globals__) and "<" not in function.__qualname__
        shared = captured.shared or importable
        cells: list[Value | None] = [None] * len(code.co_freevars)
        for index, cell in enumerate(function.__closure__ or ()):
            with suppress(ValueError):
                cells[index] = lift(cell.cell_contents, code.co_freevars[index], shared)
        self._names.update(code.co_freevars)
        positional = function.__defaults__ or ()
        names = code.co_varnames[: code.co_argcount][-len(positional) :]
        defaults = tuple(lift(v, k, shared) for k, v in zip(names, positional, strict=False))
        named = {k: lift(value, k, shared) for k, value in (function.__kwdefaults__ or {}).items()}
        return Closure(code, function.__globals__, tuple(cells), defaults, named)

    def read_global(self, namespace: dict[str, Any], name: str) -> Value:
        self._names.add(name)
        if name in namespace:
            return lift(namespace[name], name, _is_importable(namespace))
        if name in vars(builtins):
            return lift(vars(builtins)[name], name)
        raise AlwaysRaises(f"{name}, which is not defined")

    def attribute(self, owner: Captured, name: str) -> Value | None:
        """`owner.name`, if it is stored data rather than a method or something computed."""
        value, full_name = owner.value, f"{owner.name}.{name}"
        if type(value) is ModuleType and name in vars(value):
            self._names.add(name)
            return lift(vars(value)[name], full_name, shared=True)
        if is_namedtuple(type(value)) and name in value._fields:
            return lift(getattr(value, name), full_name, owner.shared)
        computed = inspect.isdatadescriptor(inspect.getattr_static(type(value), name, None))
        if has_plain_attributes(value) and not computed and name in getattr(value, "__dict__", ()):
            self.assume_constant(owner)
            return lift(vars(value)[name], full_name, owner.shared)
        return None

    def assume_constant(self, captured: Captured) -> None:
        if type(captured.value) in (tuple, frozenset, range):
            return
        if captured.shared:
            raise Unsupported(
                f"{describe(captured)}, which belongs to an imported module, where any step could "
                "change it; make it a tuple or a frozenset, or capture it in a closure"
            )
        self._objects[id(captured.value)] = captured

    def table(self, captured: Captured, *, lookup: bool) -> CapturedTable:
        """Pass `lookup` if values are read from the table, and not only tested with `in`."""
        self.assume_constant(captured)
        table = self._tables.setdefault(id(captured.value), CapturedTable(captured.value))
        if lookup and not _holds_only_constants(captured.value):
            # Its values are mutable, so even a tuple needs the checks that a list gets.
            self.assume_constant(Captured([], captured.name, captured.shared))
            self._objects[id(captured.value)] = captured
            self._mutable_tables.append(table)
        return table

    def note_executed(self, frame: CallFrame, position: int) -> None:
        self._executed.add((frame.bytecode, position))

    def note_slots(self, frame: CallFrame) -> None:
        self._namespaces[frame.bytecode] = frame.namespace
        for slot, value in enumerate(frame.slots):
            self._slot_values.setdefault((frame.bytecode, slot), []).append(value)

    def note_fallback(self, operands: Iterable[object]) -> None:
        self._has_fallback = True
        self._fallback_operands += operands

    def check(self) -> None:
        """Raise if code that only runs in Python could change what the tree takes as constant."""
        if self.complete:
            return
        codes = [bytecode.code for bytecode in self._namespaces]
        pending = [
            *self._fallback_operands,
            *self._unexecuted_operands(),
            *(t.value for t in self._mutable_tables),
        ]
        seen: dict[int, object] = {}
        while pending and len(seen) < _MAX_OBJECTS:
            value = pending.pop()
            if type(value) in SCALARS or id(value) in seen:
                continue
            seen[id(value)] = value
            if type(value) is FunctionType:
                value = Captures().function(Captured(value, ""))
            if type(value) is not Closure:
                pending += () if isinstance(value, ModuleType) else gc.get_referents(value)
            elif self._is_user_code(value.namespace):
                codes.append(value.code)
                pending += map(value.namespace.get, _names_in(value.code))
                pending += value.cells, value.defaults, value.keyword_defaults

        for identity, captured in self._objects.items():
            if pending or identity in seen:
                raise Unsupported(f"{describe(captured)}, which a path in Python could change")
        for name in sorted(self._names.intersection(_assigned_names(codes))):
            raise Unsupported(f"{name}, which a path in Python assigns to")

    def _is_user_code(self, namespace: dict[str, Any]) -> bool:
        entered = any(namespace is each for each in self._namespaces.values())
        return entered or not _is_importable(namespace)

    def _unexecuted_operands(self) -> Iterator[object]:
        """The values that are loaded by the instructions that were not compiled."""
        for bytecode, namespace in self._namespaces.items():
            for position, (name, arguments, _, _) in enumerate(bytecode.instructions):
                if (bytecode, position) in self._executed:
                    continue
                if name == "load_global":
                    yield namespace.get(arguments[0])
                elif name == "load":
                    yield from self._slot_values[bytecode, arguments[0]]
                elif name == "constant" and isinstance(arguments[0], CodeType):
                    yield Closure(arguments[0], namespace)


def has_plain_attributes(value: object) -> bool:
    return inspect.getattr_static(type(value), "__getattribute__") is object.__getattribute__


def _is_importable(namespace: dict[str, Any]) -> bool:
    return getattr(sys.modules.get(namespace.get("__name__", "")), "__dict__", None) is namespace


def _holds_only_constants(container: Any) -> bool:
    values = container.values() if type(container) is dict else container
    if set(map(type, values)) <= SCALARS:
        return True
    return all(
        type(value) in SCALARS or (isinstance(value, tuple) and _holds_only_constants(value))
        for value in values
    )


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def _names_in(code: CodeType) -> set[str]:
    return {name for each in _nested_code(code) for name in each.co_names}


def _assigned_names(codes: Iterable[CodeType]) -> Iterator[str]:
    """The global variables, nonlocal variables and attributes that any of `codes` assigns to."""
    for code in {id(each): each for outer in codes for each in _nested_code(outer)}.values():
        for instruction in dis.get_instructions(code):
            own = instruction.opname == "STORE_DEREF" and instruction.argval in code.co_cellvars
            if instruction.opname in _ASSIGNMENTS and not own:
                yield instruction.argval
