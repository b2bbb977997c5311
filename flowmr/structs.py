"""`@struct`: a dataclass that is quick to define, for the modules that most jobs import.

`dataclass` compiles up to six methods for each class, which would be a quarter of a small job's
time. Here it compiles only `__init__`, and the classes share the others. So `frozen` makes a class
hashable, but only mypy keeps its fields from being assigned.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(field_specifiers=(field,))
def struct(
    *, frozen: bool = False, eq: bool = True, slots: bool = False
) -> Callable[[type[T]], type[T]]:
    def define(cls: Any) -> Any:
        # Without a docstring, `dataclass` would work one out from the signature.
        cls.__doc__ = cls.__doc__ or cls.__name__
        cls = dataclass(cls, eq=False, repr=False, slots=slots)
        shared: dict[str, object] = {"__repr__": _describe}
        if eq:
            cls._compared = tuple(each.name for each in fields(cls) if each.compare)
            shared |= {"__eq__": _equals, "__hash__": _hash if frozen else None}
        for name in shared.keys() - vars(cls).keys():
            setattr(cls, name, shared[name])
        return cls

    return define


def _values(self: Any) -> list[object]:
    return [getattr(self, name) for name in self._compared]


def _equals(self: Any, other: object) -> Any:
    return _values(self) == _values(other) if type(other) is type(self) else NotImplemented


def _hash(self: Any) -> int:
    return hash(tuple(_values(self)))


def _describe(self: Any) -> str:
    shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"
