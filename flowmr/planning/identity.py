"""What makes two runs the same job: the user's verbs, their code, and what that code captured.

Pickles differ between identical runs, so values are walked instead. Line numbers, comments and
file names take no part. Installed libraries count by name alone.
"""

from __future__ import annotations

import hashlib
import sys
import sysconfig
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from flowmr.operators.function import Function, Label
from flowmr.planning.nodes import Node
from flowmr.planning.plan import Plan

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, type(...))
_CLASS_NOISE = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__"}
_CLASS_NOISE |= {"__module__", "_abc_impl", "__annotations__", "__annotate_func__"}
_CLASS_NOISE |= {"__dataclass_fields__", "__dataclass_params__", "__annotations_cache__"}
_EMPTY_CELL = CellType()
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


class Identity:
    def __init__(self, plan: Plan, inputs: dict[Node, Any]) -> None:
        self._plan = plan
        self._code: dict[Node, str] = {}
        self._inputs: dict[Node, str] = {}
        for node in plan.nodes:
            behind = plan.inputs[node]
            shape = [(self._code[each], each in plan.shared) for each in behind]
            self._code[node] = digest_of((plan.calls[node], shape))
            self._inputs[node] = digest_of((inputs.get(node), [self._inputs[n] for n in behind]))

    def code(self) -> str:
        return self._code[self._plan.root]

    def inputs(self) -> str:
        return self._inputs[self._plan.root]

    def of(self, node: Node) -> str:
        """The digest of one node's code and inputs together."""
        return digest_of((self._code[node], self._inputs[node]))


def digest_of(value: object) -> str:
    return _Walk().digest(value).hex()


class _Walk:
    def __init__(self) -> None:
        self._within: set[int] = set()
        # Each is kept alive beside its digest, so that its id is not used again.
        self._known: dict[int, tuple[object, bytes]] = {}

    def digest(self, value: Any) -> bytes:
        if type(value) in _ATOMS:
            text = hex(value) if type(value) is int else ascii(value)
            return hashlib.sha256(text.encode()).digest()
        if id(value) in self._within:
            return b"cycle"
        if id(value) not in self._known:
            self._within.add(id(value))
            kind, parts = self._parts(value)
            digests = [self.digest(part) for part in parts]
            joined = b"".join(sorted(digests) if kind == "set" else digests)
            self._within.remove(id(value))
            self._known[id(value)] = value, hashlib.sha256(kind.encode() + joined).digest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> tuple[str, Any]:
        if type(value) in (tuple, list):
            return type(value).__name__, value
        if type(value) in (set, frozenset):
            return "set", value
        if type(value) is dict:
            return "dict", list(value.items())
        if isinstance(value, Function):
            return "bound", [value.load()]
        if isinstance(value, Label):
            return "label", [value.verb]
        if isinstance(value, CodeType):
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            code = value.co_code, value.co_exceptiontable, value.co_consts, value.co_names
            return "code", [*code, *counts]
        if isinstance(value, ModuleType):
            return "module", [value.__name__]
        if isinstance(value, FunctionType | type) and _is_installed(value):
            return "name", [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            return "function", _function_parts(value)
        if isinstance(value, type):
            members = {name: v for name, v in vars(value).items() if name not in _CLASS_NOISE}
            return "class", [value.__qualname__, value.__bases__, sorted(members.items())]
        if isinstance(value, staticmethod | classmethod):
            return "method", [value.__func__]
        if isinstance(value, property):
            return "property", [value.fget]
        return "object", _object_parts(value)


def _function_parts(function: FunctionType) -> list[Any]:
    names = sorted(_names(function.__code__))
    captured = [
        (name, function.__globals__[name]) for name in names if name in function.__globals__
    ]
    for _, module in list(captured):
        if isinstance(module, ModuleType) and not _is_installed(module):
            captured += [(name, vars(module)[name]) for name in names if name in vars(module)]
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != _EMPTY_CELL]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, captured, cells]


def _names(code: CodeType) -> set[str]:
    nested = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*nested)


def _object_parts(value: Any) -> list[Any]:
    try:
        recipe = value.__reduce_ex__(2)
    except Exception:
        return [type(value)]  # A lock or a connection in a module: it has no plain value.
    if isinstance(recipe, str):
        return [recipe, getattr(value, "__wrapped__", None)]
    return [list(part) if hasattr(part, "__next__") else part for part in recipe]


def _is_installed(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    if name.partition(".")[0] in {"flowmr", *sys.stdlib_module_names}:
        return "<locals>" not in getattr(value, "__qualname__", "") or isinstance(value, type)
    return (getattr(sys.modules.get(name), "__file__", None) or "").startswith(_LIBRARIES)
