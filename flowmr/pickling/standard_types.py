"""Reductions for objects of the standard library that scripts' classes hold, and pickle refuses.

Checkpoints may name the functions here that rebuild them.
"""

import functools
import re
import sys
import threading
import typing
from collections.abc import Callable
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

from flowmr.pickling.origins import is_importable

Reducer = Callable[[Any], Any]

LRU_CACHE_TYPE: type = type(functools.cache(len))
_IN_C = BuiltinFunctionType | MethodDescriptorType | WrapperDescriptorType


def find_reducer(cls: type) -> Reducer | None:
    if issubclass(cls, BaseException):
        is_default = all(isinstance(each, _IN_C) for each in (cls.__reduce__, cls.__reduce_ex__))
        return _reduce_exception if is_default and not _is_made_in_c(cls) else None
    if issubclass(cls, functools.cached_property):
        return _reduce_cached_property
    if issubclass(cls, threading.local):
        return _reduce_local if cls.__reduce__ is object.__reduce__ else None
    if hasattr(cls, "_mock_add_spec"):
        return _reduce_mock
    if cls.__name__ == "TypeAliasType":
        return _reduce_alias
    return _REDUCERS.get(cls)


def is_single_dispatch(function: FunctionType) -> bool:
    return function.__code__.co_qualname == "singledispatch.<locals>.wrapper"


def reduce_single_dispatch(function: Any) -> Any:
    registry = dict(function.registry)
    return functools.singledispatch, (function.__wrapped__,), registry, None, None, register_all


def register_all(function: Any, registry: dict[type, Any]) -> None:
    for cls, implementation in registry.items():
        function.register(cls, implementation)


def _reduce_lru_cache(function: Any) -> Any:
    if is_importable(function):
        return NotImplemented
    return rebuild_lru_cache, (function.__wrapped__, function.cache_parameters())


def rebuild_lru_cache(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_cached_property(descriptor: Any) -> Any:
    # Python 3.11 gives each one a lock.
    state = {name: value for name, value in vars(descriptor).items() if name != "lock"}
    return rebuild_cached_property, (type(descriptor), descriptor.func), state


def rebuild_cached_property(cls: Any, function: Callable[..., Any]) -> Any:
    descriptor = object.__new__(cls)
    functools.cached_property.__init__(descriptor, function)
    return descriptor


def _reduce_partial_method(method: Any) -> Any:
    # From Python 3.14, its `__new__` needs the function.
    cls: Any = type(method)
    return functools.partial(cls, method.func, *method.args, **method.keywords), ()


def read_state(value: object) -> dict[str, Any]:
    """An instance's attributes, those in slots too."""
    state: Any = object.__getstate__(value)
    attributes, slots = state if type(state) is tuple else (state, None)
    return {**(attributes or {}), **(slots or {})}


def write_state(value: object, state: dict[str, Any]) -> None:
    for name, attribute in state.items():
        object.__setattr__(value, name, attribute)


def _reduce_exception(error: BaseException) -> Any:
    """Pickle would pass `args` to the constructor, which may take something else."""
    arguments = error.__reduce__()[1]
    return rebuild_exception, (type(error), arguments), read_state(error), None, None, write_state


def rebuild_exception(cls: Any, arguments: tuple[Any, ...]) -> Any:
    base = next(
        each for each in cls.__mro__ if issubclass(each, BaseException) and _is_made_in_c(each)
    )
    error = base.__new__(cls, *arguments)
    error.args = arguments
    with suppress(TypeError):  # The class's own constructor may never have called this one.
        base.__init__(error, *arguments)  # It sets such attributes as `errno`.
    return error


def _is_made_in_c(cls: Any) -> bool:
    return isinstance(cls.__new__, _IN_C) and isinstance(cls.__init__, _IN_C)


def _reduce_local(local: threading.local) -> Any:
    """A step runs on another thread than the caller's, so it starts with no attributes."""
    init = type(local).__init__
    if isinstance(init, FunctionType) and init.__code__.co_argcount > 1:
        return NotImplemented  # Python does not give out the arguments that it keeps for this.
    return type(local), ()


def _reduce_mock(mock: Any) -> Any:
    """What it was set up to give, without its record of calls."""
    from unittest.mock import DEFAULT, NonCallableMock

    named = {**mock._mock_children, **vars(mock)}
    state = {
        name: value
        for name, value in named.items()
        if isinstance(value, NonCallableMock) or name not in mock._mock_children
        if not name.startswith(("_mock_", "_spec_")) and name != "method_calls"
    }
    if (owner := mock._mock_delegate or mock).side_effect is not None:
        state["side_effect"] = owner.side_effect
    given = owner.return_value if mock._mock_delegate else mock._mock_return_value
    if given is not DEFAULT:
        state["return_value"] = given
    # Each mock has a class of its own, below the public one.
    public = next(each for each in type(mock).__mro__ if is_importable(each))
    make = functools.partial(public, wraps=mock._mock_wraps)
    return make, (), state, None, None, configure_mock


def configure_mock(mock: Any, state: dict[str, Any]) -> None:
    mock.configure_mock(**state)


def _reduce_weak_dict(mapping: Any) -> Any:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _reduce_type_name(value: Any) -> Any:
    """A `NewType` or a parameter of a generic class, which pickle would look up in `__main__`."""
    module = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    if getattr(module, value.__name__, None) is value:
        return NotImplemented
    supertype = [value.__supertype__] if hasattr(value, "__supertype__") else []
    return type(value), (value.__name__, *supertype)


def _reduce_alias(alias: Any) -> Any:
    if alias.__module__ != "__main__":
        return NotImplemented
    value: object = Any
    with suppress(NameError):
        # An alias is given its value as it is made, so a copy cannot refer to itself.
        if not re.search(rf"\b{alias.__name__}\b", repr(alias.__value__)):
            value = alias.__value__
    cls: Any = type(alias)
    make = functools.partial(cls, type_params=alias.__type_params__)
    return make, (alias.__name__, value)


_REDUCERS: dict[Any, Reducer] = {
    LRU_CACHE_TYPE: _reduce_lru_cache,
    functools.partialmethod: _reduce_partial_method,
    WeakKeyDictionary: _reduce_weak_dict,
    WeakValueDictionary: _reduce_weak_dict,
    typing.NewType: _reduce_type_name,
    typing.ParamSpec: _reduce_type_name,
    typing.TypeVarTuple: _reduce_type_name,
}
