"""A quick guess at whether a function will need Python, made without importing the compiler."""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType

from flowmr.compiler.library import pure
from flowmr.operators.calls.capture import find_used_globals
from flowmr.operators.calls.settings.roots import list_names
from flowmr.pickling.origins import is_library

_IMPURE_BUILTINS = frozenset({"open", "print"})
# The compiler knows more of these packages' functions than `pure` lists.
_KNOWN_PACKAGES = frozenset({"_operator", "builtins", "flowmr"})


def seems_impure(function: object) -> bool:
    """Whether it, or a function that it uses, names a library function that is not known pure."""
    if not isinstance(function, FunctionType) or is_library(function.__module__):
        return _is_impure_library_function(function)
    values = [function, *find_used_globals(function).values()]
    own = [it for it in values if isinstance(it, FunctionType) and not is_library(it.__module__)]
    names = {name for each in own for name in list_names(each.__code__)}
    for module in [each for each in values if isinstance(each, ModuleType)]:
        values += map(vars(module).get, names)
    return bool(names & _IMPURE_BUILTINS) or any(map(_is_impure_library_function, values))


def _is_impure_library_function(value: object) -> bool:
    if not isinstance(value, BuiltinFunctionType | FunctionType | MethodType):
        return False
    # A built-in method, such as `random.random`, has no module of its own.
    module = value.__module__ or type(getattr(value, "__self__", None)).__module__
    if module.partition(".")[0] in _KNOWN_PACKAGES or not is_library(module):
        return False
    receiver = type(getattr(value, "__self__", None))
    return not (pure.name_function(value) or pure.is_pure_member(receiver, value.__name__))
