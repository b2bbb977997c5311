"""Copies a class that cannot be imported, as its definition left it.

The class's namespace already holds all that its metaclass, `__init_subclass__` and `__set_name__`
did. So the copy is made empty, without running the user's hooks again, and is given that namespace.
That goes in steps, since the namespace may hold instances of the class, which need its `__new__`
and `__hash__` as they are loaded.

Checkpoints name `create_class`, `add_members`, `set_attributes` and `finish_class`.
"""

import abc
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from enum import Enum, EnumType
from types import BuiltinFunctionType, GetSetDescriptorType, MemberDescriptorType
from typing import Any
from weakref import WeakKeyDictionary

from flowmr.pickling import sentinels
from flowmr.pickling.origins import is_library, is_users

# A function that is called with the copy, and its other argument.
Step = tuple[Callable[[Any, Any], None], Any]

_GIVEN_AT_CREATION = ("__module__", "__slots__", "__orig_bases__")
_MEMBER_TABLES = ("_member_map_", "_value2member_map_")
_NOT_COPIED = {*_GIVEN_AT_CREATION, *_MEMBER_TABLES, "_abc_impl", "__slotnames__"}
_NOT_COPIED |= {"__annotate_func__", "__annotations_cache__"}
_NEEDED_BY_INSTANCES = {
    *("__new__", "__hash__", "__eq__", "__setstate__", "__dataclass_fields__"),
    # An Enum's member is loaded by calling the class with its value.
    *("_member_names_", "_member_type_", "_missing_", "_unhashable_values_map_"),
    *("_boundary_", "_flag_mask_", "_singles_mask_", "_all_bits_", "_iter_member_"),
}
_LOCK_MAKERS: dict[type, Callable[[], object]] = {
    type(threading.Lock()): threading.Lock,
    type(threading.RLock()): threading.RLock,
    threading.Condition: threading.Condition,
}

# For each copy, the attributes that it was given last.
_given: WeakKeyDictionary[type, set[str]] = WeakKeyDictionary()


class Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self._reduction = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduction


def describe_class(cls: type) -> tuple[tuple[Any, ...], list[Step], Step]:
    """The arguments of `create_class`, the steps that come first, and the last step."""
    namespace = {name: vars(cls)[name] for name in _GIVEN_AT_CREATION if name in vars(cls)}
    namespace["__qualname__"] = cls.__qualname__
    attributes = dict(_list_attributes(cls))
    early = {name: attributes.pop(name) for name in [*attributes] if name in _NEEDED_BY_INSTANCES}
    steps: list[Step] = [(set_attributes, early)] if early else []
    members = []
    if isinstance(cls, EnumType):
        steps.insert(0, (add_members, _describe_members(cls)))
        members = [(name, vars(each)) for name, each in vars(cls)["_member_map_"].items()]
    last = attributes, members, _list_virtual_subclasses(cls)
    return (type(cls), cls.__name__, cls.__bases__, namespace), steps, (finish_class, last)


def create_class(metaclass: type, name: str, bases: tuple[type, ...], namespace: Any) -> type:
    maker: Any = _find_maker(metaclass)
    with ExitStack() as stack:
        # Python has no way to make a class without calling its base's hook.
        for base in {each for parent in bases for each in parent.__mro__}:
            hook = vars(base).get("__init_subclass__")
            if hook and is_users(base.__module__):
                type.__setattr__(base, "__init_subclass__", classmethod(lambda cls: None))
                stack.callback(type.__setattr__, base, "__init_subclass__", hook)
        prepared = maker.__prepare__(name, bases)
        prepared.update(namespace)
        cls: type = maker.__new__(metaclass, name, bases, prepared)
        maker.__init__(cls, name, bases, prepared)
    return cls


def add_members(cls: Any, description: tuple[list[Any], dict[str, str], list[Any]]) -> None:
    """Make an Enum's members without its `__new__` and `__init__`, whose arguments are lost."""
    if "_member_map_" in vars(cls):
        return  # Records may hold those that an earlier action made.
    members, names, values = description
    base, made = _find_builtin_base(cls), {}
    for name, value, arguments in members:
        member = made[name] = base.__new__(cls, *arguments)
        vars(member).update(_name_=name, _value_=value)
    by_name = {alias: made[name] for alias, name in names.items()}
    by_value = {value: made[name] for value, name in values}
    set_attributes(cls, dict(zip(_MEMBER_TABLES, (by_name, by_value), strict=True)))


def set_attributes(cls: type, attributes: dict[str, Any]) -> None:
    maker: Any = _find_maker(type(cls))
    for name, value in attributes.items():
        maker.__setattr__(cls, name, value)


def finish_class(cls: Any, description: tuple[dict[str, Any], list[Any], list[type]]) -> None:
    attributes, members, subclasses = description
    for name in _given.get(cls, set()) - attributes.keys():
        with suppress(AttributeError, TypeError):
            type.__delattr__(cls, name)
    _given[cls] = set(attributes)
    set_attributes(cls, attributes)
    for name, state in members:
        vars(cls._member_map_[name]).update(state)
    for subclass in subclasses:
        abc.ABCMeta.register(cls, subclass)


def _list_attributes(cls: type) -> Iterator[tuple[str, object]]:
    for name, value in list(vars(cls).items()):
        is_slot = isinstance(value, MemberDescriptorType | GetSetDescriptorType)
        # In Python 3.15, a class's descriptors of `__dict__` and `__weakref__` are `object`'s.
        if name in _NOT_COPIED or (is_slot and value.__objclass__ in (cls, object)):
            continue
        sentinels.adopt(value, f"{cls.__module__}.{cls.__qualname__}", name)
        # Each process has a lock of its own, as it would if it had imported the class.
        make_lock = _LOCK_MAKERS.get(type(value))
        yield name, Call(make_lock) if make_lock else value
    if "__annotate_func__" in vars(cls):  # From Python 3.14, annotations are computed on demand.
        with suppress(Exception):
            yield "__annotations__", cls.__annotations__


def _describe_members(cls: Any) -> tuple[list[Any], dict[str, str], list[Any]]:
    """Each member; then the member of each name, and of each value. Flags add others on use."""
    base, by_name = _find_builtin_base(cls), cls._member_map_
    members = {each._name_: each for each in by_name.values()}
    by_value = list(cls._value2member_map_.items())
    return (
        [(name, each._value_, _find_arguments(base, each)) for name, each in members.items()],
        {alias: each._name_ for alias, each in by_name.items()},
        [(value, each._name_) for value, each in by_value if each._name_ in members],
    )


def _find_arguments(base: Any, member: Enum) -> Any:
    if base is object:
        return ()
    has_arguments = hasattr(base, "__getnewargs__")
    return base.__getnewargs__(member) if has_arguments else base.__reduce__(member)[1]


def _find_builtin_base(cls: type) -> Any:
    """The class in C that an Enum mixes in, such as `int`, or else `object`."""
    return next(b for b in cls.__mro__ if isinstance(vars(b).get("__new__"), BuiltinFunctionType))


def _find_maker(metaclass: type) -> type:
    """The nearest metaclass that may keep something outside the namespace, and so has to run."""
    for each in metaclass.__mro__:
        module = each.__module__
        is_in_c = isinstance(vars(each).get("__new__"), BuiltinFunctionType)
        is_installed = not (is_library(module) or is_users(module) or module == "typing_extensions")
        if each is abc.ABCMeta or is_in_c or (is_installed and not issubclass(each, EnumType)):
            return each
    return type


def _list_virtual_subclasses(cls: type) -> list[type]:
    if not isinstance(cls, abc.ABCMeta):
        return []
    references, *_ = sys.modules["abc"]._get_dump(cls)
    return [subclass for reference in references if (subclass := reference())]
