"""Objects such as `MISSING = object()`, whose whole meaning is their identity.

A sentinel is pickled as a name, and each process has one object for each name. The name is that of
its variable, so it is the same in every run of a script, and a checkpoint's sentinels are those of
the run that resumes it. `config:MISSING` is the object that importing `config` makes, and a name
with a number, such as `__main__:MISSING#0`, is one that a worker must make for itself.

Checkpoints name `_find_sentinel`, so it must keep its name and parameters.
"""

import sys
import threading
from collections import Counter
from contextlib import suppress
from functools import cached_property, lru_cache
from importlib import import_module
from opcode import opmap
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, NamedTuple

from flowmr.pickling.origins import is_sent_by_value, is_users
from flowmr.pickling.standard_types import read_state, write_state

_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})
_IMMUTABLE_TYPE_FLAG = 1 << 8
_HOOKS = ("__setstate__", "__setattr__", "__call__", "__del__")


class _Entry(NamedTuple):
    value: object
    name: str
    # Its attributes. One whose attributes have changed is an ordinary object again.
    state: dict[str, Any]
    # The module that made it, if that is how a worker gets it.
    home: ModuleType | None


_lock = threading.RLock()
_by_id: dict[int, _Entry] = {}
# The class is in the key because runs that share a worker have their own copies of classes.
_by_name: dict[tuple[str, type], _Entry] = {}
_numbers: Counter[str] = Counter()


def may_be_sentinel(value: object) -> bool:
    return _may_have_sentinels(type(value))  # type: ignore[arg-type]


def adopt(value: object, scope: str, variable: str) -> None:
    """Give `value` a name if it is a sentinel.

    That is an object with no attributes, or a constant such as `END = Marker("end")`.
    """
    if not may_be_sentinel(value) or find_name(value):
        return
    state = read_state(value)
    if (state and not _is_named_constant(value, variable, state)) or _copies_itself(value):
        return
    with _lock:
        if find_name(value):
            return
        home, name = _locate(value, variable)
        earlier = _by_name.get((name, type(value)))
        if home is None or (earlier and earlier.home is home):
            home, stem = None, f"{scope}:{variable}"
            name = f"{stem}#{_numbers[stem]}"
            _numbers[stem] += 1
        _register(_Entry(value, name, state, home))


def adopt_globals(cls: type) -> bool:
    """Adopt the instances of `cls` that are global variables. False if it has no sentinels."""
    if not _may_have_sentinels(cls):
        return False
    modules = filter(is_users, list(sys.modules)) if cls is object else [cls.__module__]
    for module in (*modules, "__main__"):
        for variable, value in _list_globals(module):
            if type(value) is cls:
                adopt(value, module, variable)
    return any(kind is cls for _, kind in list(_by_name))


def find_name(value: object) -> str | None:
    entry = _by_id.get(id(value))
    return entry.name if entry and read_state(value) == entry.state else None


def reduce(value: object) -> Any:
    if name := find_name(value):
        return _find_sentinel, (name, type(value), read_state(value))
    return NotImplemented


def make_memo() -> dict[int, Any]:
    """A memo with which `copy.deepcopy` leaves sentinels as they are."""
    return {identity: entry.value for identity, entry in list(_by_id.items())}


def _find_sentinel(name: str, cls: type, state: dict[str, Any]) -> object:
    module, _, variable = name.partition(":")
    home = None
    if "#" not in variable:
        with suppress(ImportError):
            home = import_module(module)
            adopt(getattr(home, variable, None), module, variable)
    with _lock:
        entry = _by_name.get((name, cls))
        if entry is None or read_state(entry.value) != state:
            entry = _Entry(object.__new__(cls), name, state, home)
            write_state(entry.value, state)
            _register(entry)
        return entry.value


def _register(entry: _Entry) -> None:
    if len(_by_id) % 64 == 63:
        _forget_unused()
    key = entry.name, type(entry.value)
    if earlier := _by_name.get(key):
        _by_id.pop(id(earlier.value), None)
    _by_id[id(entry.value)] = _by_name[key] = entry


def _forget_unused() -> None:
    """`object()` has no weak references. If a forgotten name comes again, any object will do."""
    unused = _Entry(object(), "", {}, None)
    for key, entry in list(_by_name.items()):
        if sys.getrefcount(entry.value) <= sys.getrefcount(unused.value):
            del _by_name[key]
            _by_id.pop(id(entry.value), None)


def _locate(value: object, variable: str) -> tuple[ModuleType | None, str]:
    """The module that made it, and its name there. `sys.modules` has that before its importers."""
    for name, module in list(sys.modules.items()):
        if name == "__main__" or type(module) is not ModuleType:
            continue
        if vars(module).get(variable) is value or name == type(value).__module__ or is_users(name):
            for found, each in _list_globals(name):
                if each is value and not is_sent_by_value(name):
                    return module, f"{name}:{found}"
    return None, ""


def _list_globals(module: str) -> list[tuple[str, object]]:
    return list(getattr(sys.modules.get(module), "__dict__", {}).items())


@lru_cache(maxsize=256)
def _may_have_sentinels(cls: type) -> bool:
    """`object`, or a class in pure Python none of whose methods changes an instance."""
    for base in cls.__mro__[:-1]:
        members = vars(base)
        if (
            base.__flags__ & _IMMUTABLE_TYPE_FLAG
            or isinstance(members.get("__new__"), BuiltinFunctionType)
            or base.__module__.startswith("flowmr.")
            or "_member_map_" in members
            or any(hook in members for hook in _HOOKS if "__dataclass_fields__" not in members)
            or any(_may_assign(each) for name, each in members.items() if name != "__init__")
        ):
            return False
    return True


def _may_assign(member: object) -> bool:
    function = member.fget if isinstance(member, property) else member
    if isinstance(function, FunctionType):
        return opmap["STORE_ATTR"] in function.__code__.co_code[::2]
    return isinstance(member, cached_property)


def _is_named_constant(value: object, variable: str, state: dict[str, Any]) -> bool:
    return (
        variable.isupper()
        and not any("__eq__" in vars(base) for base in type(value).__mro__[:-1])
        and _ATOMS.issuperset(map(type, state.values()))
    )


def _copies_itself(value: object) -> bool:
    """Whether its class has a `__reduce__` that gives something other than a global's name."""
    bases = type(value).__mro__[:-1]
    if not any("__reduce__" in vars(base) or "__reduce_ex__" in vars(base) for base in bases):
        return False
    with suppress(Exception):
        return not isinstance(value.__reduce_ex__(5), str)
    return True
