"""`@struct`: a dataclass that is quick to define, for the modules that most jobs import.

`dataclass` compiles up to six methods for each class, which would be a quarter of a small job's
time. Here classes of one shape share the compiled code of `__init__`, and all share the other
methods. So `frozen` makes a class hashable, but only mypy keeps its fields from being assigned, or
one without a default from following one that has a default.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from types import CodeType, FunctionType
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(field_specifiers=(field,))
def struct(
    *, frozen: bool = False, eq: bool = True, slots: bool = False
) -> Callable[[type[T]], type[T]]:
    def define(cls: Any) -> Any:
        # Without a docstring, `dataclass` would work one out from the signature.
        cls.__doc__ = cls.__doc__ or cls.__name__
        cls = dataclass(cls, init=False, eq=False, repr=False, slots=slots)
        shared: dict[str, object] = {"__init__": _make_init(cls), "__repr__": _describe}
        if eq:
            cls._compared = tuple(each.name for each in fields(cls) if each.compare)
            shared |= {"__eq__": _equals, "__hash__": _hash if frozen else None}
        for name in shared.keys() - vars(cls).keys():
            setattr(cls, name, shared[name])
        return cls

    return define


def _make_init(cls: Any) -> FunctionType:
    """Its source calls the fields `f0`, `f1` and so on, and the compiled code is then renamed."""
    every = fields(cls)
    positional = [f"f{n}" for n, each in enumerate(every) if each.init and not each.kw_only]
    keywords = [f"f{n}" for n, each in enumerate(every) if each.init and each.kw_only]
    parameters = ", ".join(["self", *positional, *["*"] * bool(keywords), *keywords])
    lines, defaults = ["pass"], {}
    for n, each in enumerate(every):
        value = f"f{n}" if each.init else f"_fields[{n}].default"
        if each.default_factory is not MISSING:
            value = f"_fields[{n}].default_factory() if {value} is _MISSING else {value}"
        if each.init and (each.default is not MISSING or each.default_factory is not MISSING):
            defaults[f"f{n}"] = each.default
        lines.append(f"self.f{n} = {value}")
    if hasattr(cls, "__post_init__"):
        lines.append("self.__post_init__()")

    names = {f"f{n}": each.name for n, each in enumerate(every)}
    code = _compile_function(f"def __init__({parameters}): {'; '.join(lines)}")
    code = code.replace(
        co_varnames=tuple(names.get(name, name) for name in code.co_varnames),
        co_names=tuple(names.get(name, name) for name in code.co_names),
        co_qualname=f"{cls.__qualname__}.__init__",
    )
    init = FunctionType(code, {"__name__": cls.__module__, "_fields": every, "_MISSING": MISSING})
    init.__defaults__ = tuple(defaults[name] for name in positional if name in defaults)
    init.__kwdefaults__ = {names[name]: defaults[name] for name in keywords if name in defaults}
    return init


@cache
def _compile_function(source: str) -> CodeType:
    namespace: dict[str, Any] = {}
    exec(source, {}, namespace)
    code: CodeType = namespace["__init__"].__code__
    return code


def _values(self: Any) -> list[object]:
    return [getattr(self, name) for name in self._compared]


def _equals(self: Any, other: object) -> Any:
    return _values(self) == _values(other) if type(other) is type(self) else NotImplemented


def _hash(self: Any) -> int:
    return hash(tuple(_values(self)))


def _describe(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
