"""Pickling a function with what it captures, and naming the variable when that cannot be done.

A function from one of the user's modules is pickled by name, so a worker would see that module's
globals as they are just after import. So the globals that the function uses are pickled with it.
Where one cannot be, such as a lock or a connection, each worker uses its own module's value.
"""

from __future__ import annotations

import dis
import io
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from pkgutil import resolve_name
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from flowmr import pickling

_LRU_CACHE_TYPE: type = type(cache(len))


def freeze(value: object) -> bytes:
    file = io.BytesIO()
    _Freezer(file, refresh_classes=True).dump(value)
    return file.getvalue()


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


class _Freezer(pickling.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            # cloudpickle drops the file's name, which tracebacks, pdb and coverage need.
            return _rebuild_code, (*self.dispatch_table[CodeType](value), value.co_filename)
        if isinstance(value, _LRU_CACHE_TYPE) and not _is_importable(value):
            parameters = value.cache_parameters()  # type: ignore[attr-defined]
            return _rebuild_lru_cache, (value.__wrapped__, parameters)  # type: ignore[attr-defined]
        reduction = super().reducer_override(value)
        if (
            reduction is NotImplemented
            and isinstance(value, FunctionType)
            and _is_in_user_module(value)
        ):
            named = ((name, _try_pickle(each)) for name, each in find_used_globals(value).items())
            if data := {name: pickled for name, pickled in named if pickled}:
                return _rebuild_function, (_import_path(value), data)
        return reduction


def _rebuild_code(
    create: Callable[..., CodeType], arguments: tuple[Any, ...], name: str
) -> CodeType:
    return create(*arguments).replace(co_filename=name)


def _rebuild_lru_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _rebuild_function(import_path: str, data: dict[str, bytes]) -> FunctionType:
    """The imported function; or, if its module holds other data, a copy that sees `data`."""
    function: FunctionType = resolve_name(import_path)
    module = function.__globals__
    changed = {}
    for name, pickled in data.items():
        if name not in module or _try_pickle(module[name]) != pickled:
            # If a value will not unpickle, the module's own is used.
            with suppress(Exception):
                changed[name] = pickling.loads(pickled)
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


def _import_path(function: Any) -> str:
    return f"{function.__module__}:{function.__qualname__}"


def _is_importable(function: Any) -> bool:
    with suppress(ImportError, AttributeError, ValueError):
        in_script = function.__module__ == "__main__"
        return not in_script and resolve_name(_import_path(function)) is function
    return False


def _is_in_user_module(function: FunctionType) -> bool:
    module = sys.modules.get(function.__module__)
    file = function.__code__.co_filename
    installed = file.startswith((sysconfig.get_path("stdlib"), "<frozen")) or "-packages" in file
    return (
        not installed
        and function.__module__.partition(".")[0] != "flowmr"
        and function.__globals__ is getattr(module, "__dict__", None)
        and _is_importable(function)
    )


def _try_pickle(value: object) -> bytes | None:
    if isinstance(value, ModuleType):
        return None
    try:
        return pickling.dumps(value)
    except Exception:
        return None


def _can_freeze(value: object) -> bool:
    try:
        freeze(value)
    except Exception:
        return False
    return True


def _list_members(value: Any) -> Iterator[tuple[str, object]]:
    """What a value holds, each under a variable's name or a suffix such as `.lock` or `[0]`."""
    if isinstance(value, FunctionType):
        for name, cell in zip(value.__code__.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is empty.
                yield name, cell.cell_contents
        yield from find_used_globals(value).items()
        positional = value.__code__.co_varnames[: value.__code__.co_argcount]
        yield from zip(positional[::-1], (value.__defaults__ or ())[::-1], strict=False)
        yield from (value.__kwdefaults__ or {}).items()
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
