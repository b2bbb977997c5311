"""When two keys are the same, decided alike in every process.

Two keys have one encoding if and only if a dict takes them for one key, except that all NaNs are
one key. Encodings are self-delimiting, so they can be joined. Routing hashes them and checkpoints
keep what was routed, so they must never change.

A value is encoded by the class that defines its equality. So a subclass that inherits `__eq__` is
its base, and a class with an `__eq__` that is not known here is refused rather than guessed at.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum
from functools import lru_cache
from itertools import chain
from typing import Any

from flowmr.operators.keys.type_tags import (
    NAN,
    RULES,
    Rule,
    encode_enum_member,
    encode_named,
    encode_numpy_scalar,
    encode_pickled_state,
    format_class_name,
)
from flowmr.operators.keys.type_tags import UnusableKeyError as UnusableKeyError
from flowmr.pickling import sentinels

_ATOMS = frozenset({str, int, bool, bytes, type(None)})
_PLAIN = _ATOMS | {float, tuple}
# Deeper tuples are left to `encode`, which finds out whether they are nested too deeply.
_PLAIN_DEPTH = 32


def encode(key: Any) -> bytes:
    """The canonical bytes of a key."""
    return _find_key_rule(type(key))(key, encode)  # type: ignore[arg-type]


def encode_value(value: Any) -> bytes:
    """As `encode`, but lists, dicts, sets and mutable dataclasses are allowed too."""
    return _find_value_rule(type(value))(value, encode_value)  # type: ignore[arg-type]


def encode_any(record: Any) -> bytes:
    """As `encode_value`, but any other object is encoded by its pickled state."""
    try:
        rule = _find_value_rule(type(record))  # type: ignore[arg-type]
    except UnusableKeyError:
        rule = encode_pickled_state
    if rule is _encode_sentinel:
        rule = encode_pickled_state
    return rule(record, encode_any)


def are_plain(keys: Collection[Any]) -> bool:
    """A quick test that all these keys are usable, and that none holds a NaN."""
    for _ in range(_PLAIN_DEPTH):
        types = set(map(type, keys))
        if types <= _ATOMS:
            return True
        if not types <= _PLAIN or (float in types and any(key != key for key in keys)):
            return False
        keys = list(chain.from_iterable(key for key in keys if type(key) is tuple))
    return False


class CanonicalKeys:
    """Maps each key to the object to use in a dict, so that all NaNs are one key.

    That is the key itself, unless it holds a NaN: then it is the first such key that was seen,
    which a dict finds by identity.
    """

    def __init__(self) -> None:
        self._with_nan: dict[bytes, Any] = {}

    def __call__(self, key: Any) -> Any:
        encoded = encode(key)
        return self._with_nan.setdefault(encoded, key) if NAN in encoded else key


@lru_cache(maxsize=1024)
def _find_key_rule(cls: type) -> Rule:
    if cls.__hash__ is None:
        raise UnusableKeyError(
            f"a key cannot be of type {cls.__name__}, which can change. "
            f"Use {_suggest_immutable_form(cls)}."
        )
    return _find_value_rule(cls)


def _suggest_immutable_form(cls: type) -> str:
    if issubclass(cls, Mapping):
        return "a tuple of its values, or tuple(sorted(key.items()))"
    if issubclass(cls, set):
        return "frozenset(key)"
    if issubclass(cls, bytearray):
        return "bytes(key)"
    if hasattr(cls, "__dataclass_fields__"):
        return "@dataclass(frozen=True), or a tuple of its fields"
    return "a tuple: tuple(key)" if issubclass(cls, Iterable) else "a tuple of its fields"


@lru_cache(maxsize=1024)
def _find_value_rule(cls: type) -> Rule:
    owner = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    package = owner.__module__.partition(".")[0]
    if cls is type(None):
        return lambda value, part: b"N"
    if rule := RULES.get(f"{package}.{owner.__name__}"):
        return rule
    if package == "numpy" and issubclass(cls, sys.modules["numpy"].generic):
        return encode_numpy_scalar
    if owner is object and issubclass(cls, Enum):
        return encode_enum_member
    if owner is object and issubclass(cls, type):
        return lambda value, part: encode_named(format_class_name(value))
    if (names := _find_compared_fields(owner)) is not None:
        return lambda value, part: encode_named(
            format_class_name(cls), *(part(getattr(value, n)) for n in names)
        )
    if owner is object:
        return _encode_sentinel
    raise _refuse_hash(cls)


def _encode_sentinel(value: Any, part: Callable[[Any], bytes]) -> bytes:
    if not (name := sentinels.find_name(value)):
        sentinels.adopt_globals(type(value))
        if not (name := sentinels.find_name(value)):
            raise _refuse_hash(type(value))
    return encode_named("sentinel", part(name))


def _refuse_hash(cls: type) -> UnusableKeyError:
    return UnusableKeyError(
        f"a key cannot be of type {cls.__name__}, whose hash is not the same in every process."
        " Use a string, a number, a tuple of its fields, or a frozen dataclass."
    )


def _find_compared_fields(cls: type) -> list[str] | None:
    """The attributes that a dataclass compares, unless its author wrote `__eq__`."""
    code = getattr(cls.__eq__, "__code__", None)
    generated = code is not None and code.co_qualname.startswith("__create_fn__.")
    if not generated or "__dataclass_fields__" not in vars(cls):
        return None
    from dataclasses import fields

    return [field.name for field in fields(cls) if field.compare]
