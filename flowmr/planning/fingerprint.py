"""What makes two runs the same job: the user's verbs, their code, and what that code captured.

Pickles differ between identical runs, so values are walked instead. Line numbers, comments and
file names take no part, nor does the order of a set or a dict. Installed libraries count by name
alone. Checkpoints hold these digests, so the walk is part of their format.

No display text takes part: sources and sinks count by their `fingerprint()`. The few private names
of flowmr's own that the walk meets are in `PINNED`, so that they can be renamed.
"""

from __future__ import annotations

import copyreg
import dataclasses
import dis
import hashlib
import importlib.util
import site
import sys
import sysconfig
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.on_error import DeadLetter
from flowmr.operators.calls.resources import Resource
from flowmr.operators.protocols import Sink
from flowmr.pickling.generators import undo_advances
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, type(...))
_VIEWS: tuple[Any, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_CLASS_NOISE = {"__dict__", "__weakref__", "__doc__", "__firstlineno__", "__slotnames__"}
_CLASS_NOISE |= {"__module__", "_abc_impl", "__annotations__", "__annotate_func__"}
_CLASS_NOISE |= {"__dataclass_fields__", "__dataclass_params__", "__annotations_cache__"}
_EMPTY_CELL = CellType()
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


class Pin(NamedTuple):
    """What format 1 calls a private function or dataclass of flowmr's."""

    name: str
    # Each field's name in format 1, by its name today. A field that is not listed is newer, and
    # counts only if it differs from its default.
    fields: Mapping[str, str] = {}


# By today's qualified name. After a renaming, change the keys and never the values.
PINNED = {
    "TypeInference": Pin("Cells", {"decimal": "decimal", "thousands": "thousands", "text": "text"}),
    "_SourceQuery": Pin(
        "_Query", {"connect": "connect", "text": "text", "params": "params", "key": "key"}
    ),
    "_nested_to_json": Pin("_flattened"),
}


class Fingerprint:
    def __init__(self, plan: LogicalPlan, inputs: dict[Node, Any]) -> None:
        self._plan = plan
        self._code: dict[Node, str] = {}
        self._inputs: dict[Node, str] = {}
        for node in plan.nodes:
            behind = plan.inputs[node]
            shape = [(self._code[each], each in plan.shared) for each in behind]
            self._code[node] = digest_of((plan.calls[node], shape))
            self._inputs[node] = digest_of((inputs.get(node), [self._inputs[n] for n in behind]))

    def job(self, sink: Sink) -> str:
        """The digest of all the code, the action's included."""
        return digest_of((self._code[self._plan.root], sink.fingerprint(), sink.functions))

    def inputs(self) -> str:
        return self._inputs[self._plan.root]

    def versions(self, versions: dict[Node, Any]) -> str:
        """The digest of what each source's `Cursor.versions` gave."""
        return digest_of([versions[node] for node in self._plan.nodes if versions.get(node)])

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
            joined = b"".join(sorted(digests) if kind in ("set", "dict") else digests)
            self._within.remove(id(value))
            self._known[id(value)] = value, hashlib.sha256(kind.encode() + joined).digest()
        return self._known[id(value)][1]

    def _parts(self, value: Any) -> tuple[str, Any]:
        if type(value) in (tuple, list):
            return type(value).__name__, value
        if type(value) in (set, frozenset):
            return "set", value
        if isinstance(value, _VIEWS):
            return "set", list(value)
        if type(value) in (dict, MappingProxyType):
            return "dict", list(value.items())
        if isinstance(value, Function):
            return "bound", [value.load_for_digest()]
        if isinstance(value, Label):
            return "label", [value.verb]
        if isinstance(value, Resource):
            return "resource", [value._factory]
        if isinstance(value, DeadLetter):
            return "dead letter", [value.path]
        if isinstance(value, CodeType):
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            code = value.co_code, value.co_exceptiontable, value.co_consts, value.co_names
            return "code", [*code, arguments, value.co_argcount, value.co_flags]
        if isinstance(value, ModuleType):
            return "module", [value.__name__]
        if isinstance(value, FunctionType | type) and _is_known_by_name(value):
            # flowmr's own modules are private, and a later release may rename them.
            module = "flowmr" if value.__module__.startswith("flowmr.") else value.__module__
            pin = _find_pin(value)
            return "name", [module, pin.name if pin else value.__qualname__]
        if isinstance(value, FunctionType):
            return "function", _function_parts(value)
        if isinstance(value, type):
            members = {name: v for name, v in vars(value).items() if name not in _CLASS_NOISE}
            return "class", [value.__qualname__, value.__bases__, sorted(members.items())]
        if isinstance(value, staticmethod | classmethod):
            return "method", [value.__func__]
        if isinstance(value, property):
            return "property", [value.fget]
        if pin := _find_pin(type(value)):
            return "object", _pinned_parts(value, pin)
        return "object", _object_parts(undo_advances(value))


def _find_pin(value: FunctionType | type) -> Pin | None:
    is_private = str(value.__module__).startswith("flowmr.")
    return PINNED.get(value.__qualname__) if is_private else None


def _pinned_parts(value: Any, pin: Pin) -> list[Any]:
    """What `_object_parts` gave for this dataclass in format 1."""
    state = {
        pin.fields.get(field.name, field.name): getattr(value, field.name)
        for field in dataclasses.fields(value)
        if field.name in pin.fields or getattr(value, field.name) != field.default
    }
    return [vars(copyreg)["__newobj__"], (type(value),), state, None, None]


def _function_parts(function: FunctionType) -> list[Any]:
    code, scope = function.__code__, function.__globals__
    cells = [cell.cell_contents for cell in function.__closure__ or () if cell != _EMPTY_CELL]
    parts = [code, function.__defaults__, function.__kwdefaults__, cells]
    if _is_installed(scope.get("__name__", "")):
        return parts
    names = sorted({name for each in _nested(code) for name in each.co_names})
    captured = [(name, scope[name]) for name in names if name in scope]
    # Also capture the members of the user's own modules that the function may reach by name.
    reached = [*cells, *(function.__defaults__ or ()), *(value for _, value in captured)]
    entered = set()
    for module in reached:
        is_new = isinstance(module, ModuleType) and module not in entered
        if is_new and not _is_installed(module.__name__):
            entered.add(module)
            members = [(name, vars(module)[name]) for name in names if name in vars(module)]
            captured += members
            reached += (value for _, value in members)
    return [
        *parts,
        vars(function),
        captured,
        list(_imported(code, scope.get("__package__"), set())),
    ]


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


def _imported(code: CodeType, package: str | None, seen: set[str]) -> Iterator[CodeType]:
    """The whole code of the user's modules that `code` imports as it runs, and of theirs."""
    for name in _import_names(code):
        with suppress(ImportError, SyntaxError, ValueError, AttributeError):
            name = importlib.util.resolve_name(name, package)
            if name in seen or _is_installed(name.partition(".")[0]):
                continue
            seen.add(name)
            spec: Any = importlib.util.find_spec(name)
            source = compile(spec.loader.get_source(name) or "", name, "exec", dont_inherit=True)
            yield source
            yield from _imported(source, spec.parent, seen)


def _import_names(code: CodeType) -> Iterator[str]:
    """The modules that `code` may import.

    The two instructions before IMPORT_NAME load its number of leading dots and its `from` list.
    """
    for each in _nested(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for dots, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                name = "." * dots.argval + step.argval
                yield name
                yield from (f"{name.removesuffix('.')}.{member}" for member in taken.argval or ())


def _object_parts(value: Any) -> list[Any]:
    try:
        # Compiled regexes and NumPy's ufuncs can be reduced only through copyreg's table.
        reduce = copyreg.dispatch_table.get(type(value))
        recipe: Any = reduce(value) if reduce else value.__reduce_ex__(2)
    except Exception:
        return [type(value)]  # A lock or a connection in a module: it has no plain value.
    if isinstance(recipe, str):
        return [recipe, *(getattr(value, name, None) for name in ("__module__", "__wrapped__"))]
    if isinstance(value, dict) and not isinstance(value, OrderedDict):
        return [*recipe[:3], dict(value)]
    return [list(part) if hasattr(part, "__next__") else part for part in recipe]


def _is_known_by_name(value: FunctionType | type) -> bool:
    """Whether `value` is a library's own, so that its name is enough to identify it.

    A library's wrapper around the user's function is not, nor is a function that copies its name.
    """
    if not _is_installed(value.__module__ or ""):
        return False
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value or isinstance(value, type)


def _is_installed(module: str) -> bool:
    top = module.partition(".")[0]
    if top in ("flowmr", *sys.builtin_module_names):
        return True
    file = getattr(sys.modules.get(module), "__file__", None)
    if top not in sys.modules and top.isidentifier() and (spec := importlib.util.find_spec(top)):
        file = spec.origin
    return (file or "").startswith((*_LIBRARIES, "frozen"))
