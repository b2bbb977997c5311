"""When two keys are the same, decided alike in every process.

Two keys have one encoding if and only if a dict takes them for one key, except that all NaNs are
one key. Encodings are self-delimiting, so they can be joined. Routing hashes them and checkpoints
keep what was routed, so they must never change; key_encoding.c writes the same bytes.

A value is encoded by the class that defines its equality. So a subclass that inherits `__eq__` is
its base, and a class with an `__eq__` that is not known here is refused rather than guessed at.
"""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Enum
from functools import lru_cache
from itertools import chain
from typing import Any, TypeAlias

_Encode: TypeAlias = Callable[[Any], bytes]
# A rule is given a value, and the function that encodes the value's parts.
_Rule: TypeAlias = Callable[[Any, _Encode], bytes]

_int64 = struct.Struct("<cq").pack
_float64 = struct.Struct("<cd").pack
_NAN = b"f" + b"\xff" * 8
_LONG_SIZE = 255
_BYTES = [bytes([size]) for size in range(256)]
_DIGITS = 10_000
_ATOMS = frozenset({str, int, bool, bytes, type(None)})
_PLAIN = _ATOMS | {float, tuple}


class UnusableKeyError(TypeError):
    """A value that cannot be a key. The message says what to use instead."""


def encode(key: Any) -> bytes:
    """The canonical bytes of a key."""
    return _key_rule(type(key))(key, encode)  # type: ignore[arg-type]


def encode_value(value: Any) -> bytes:
    """As `encode`, but lists, dicts, sets and mutable dataclasses are allowed, and go by value."""
    return _value_rule(type(value))(value, encode_value)  # type: ignore[arg-type]


def fingerprint(record: Any) -> bytes:
    """As `encode_value`, but an object that has no such encoding goes by its pickled state."""
    try:
        rule = _value_rule(type(record))  # type: ignore[arg-type]
    except UnusableKeyError:
        rule = _state
    return rule(record, fingerprint)


def are_plain(keys: Collection[Any]) -> bool:
    """A quick test that all these keys are usable, and that none holds a NaN."""
    types = set(map(type, keys))
    if types <= _ATOMS:
        return True
    if not types <= _PLAIN:
        return False
    if float in types and any(key != key for key in keys):
        return False
    return are_plain(list(chain.from_iterable(key for key in keys if type(key) is tuple)))


class StandIns:
    """Gives each key the object that a dict must hold for it, so that NaNs are one key.

    That is the key itself, unless it holds a NaN: then it is the first such key that was seen,
    which a dict finds by identity.
    """

    def __init__(self) -> None:
        self._with_nan: dict[bytes, Any] = {}

    def __call__(self, key: Any) -> Any:
        encoded = encode(key)
        return self._with_nan.setdefault(encoded, key) if _NAN in encoded else key


# Choosing a rule


@lru_cache(maxsize=1024)
def _key_rule(cls: type) -> _Rule:
    if cls.__hash__ is None:
        raise UnusableKeyError(
            f"a key cannot be of type {cls.__name__}, which can change. Use {_lasting_form(cls)}."
        )
    return _value_rule(cls)


def _lasting_form(cls: type) -> str:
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
def _value_rule(cls: type) -> _Rule:
    owner = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    package = owner.__module__.partition(".")[0]
    if cls is type(None):
        return lambda value, part: b"N"
    if rule := _RULES.get(f"{package}.{owner.__name__}"):
        return rule
    if package == "numpy" and issubclass(cls, sys.modules["numpy"].generic):
        return _numpy_scalar
    if owner is object and issubclass(cls, Enum):
        return _member
    if owner is object and issubclass(cls, type):
        return lambda value, part: _named(_name(value))
    if (names := _compared_fields(owner)) is not None:
        return lambda value, part: _named(_name(cls), *(part(getattr(value, n)) for n in names))
    raise UnusableKeyError(
        f"a key cannot be of type {cls.__name__}, whose hash is not the same in every process."
        " Use a string, a number, a tuple of its fields, or a frozen dataclass."
    )


def _compared_fields(cls: type) -> list[str] | None:
    """The attributes that a dataclass compares, unless its author wrote `__eq__`."""
    code = getattr(cls.__eq__, "__code__", None)
    generated = code is not None and code.co_qualname.startswith("__create_fn__.")
    if not generated or "__dataclass_fields__" not in vars(cls):
        return None
    from dataclasses import fields

    return [field.name for field in fields(cls) if field.compare]


def _name(cls: type) -> str:
    # A class that travels by value keeps its module and name, but not its qualified name.
    return f"{cls.__module__}.{cls.__name__}"


# The rules


def _sized(tag: bytes, size: int) -> bytes:
    return tag + (_BYTES[size] if size < _LONG_SIZE else _int64(_BYTES[_LONG_SIZE], size))


def _joined(tag: bytes, parts: list[bytes]) -> bytes:
    return _sized(tag, len(parts)) + b"".join(parts)


def _named(kind: str, *parts: bytes) -> bytes:
    return _joined(b"o", [_text(kind), *parts])


def _text(value: str, part: _Encode = encode) -> bytes:
    data = str.encode(value, "utf-8", "surrogatepass")
    return _sized(b"s", len(data)) + data


def _bytes(value: bytes, part: _Encode) -> bytes:
    data = bytes(memoryview(value))
    return _sized(b"b", len(data)) + data


def _integer(value: int, part: _Encode = encode) -> bytes:
    try:
        return _int64(b"i", value)
    except struct.error:
        pass
    if abs(value) <= sys.float_info.max and float(value) == value:
        return _float64(b"f", value)
    size = value.bit_length() // 8 + 1
    return _sized(b"I", size) + value.to_bytes(size, "little", signed=True)


def _float(value: float, part: _Encode = encode) -> bytes:
    if value != value:
        return _NAN
    return _integer(int(value)) if value.is_integer() else _float64(b"f", value)


def _ratio(value: Any, part: _Encode) -> bytes:
    top, bottom = value.as_integer_ratio()
    if bottom == 1:
        return _integer(top)
    if top.bit_length() <= 53 and (top / bottom).as_integer_ratio() == (top, bottom):
        return _float(top / bottom)
    return b"r" + _integer(top) + _integer(bottom)


def _decimal(value: Any, part: _Encode) -> bytes:
    if not value.is_finite():
        return _NAN if value.is_nan() else _float(float(value))
    if value and abs(value.adjusted()) > _DIGITS:
        raise UnusableKeyError(
            f"a Decimal whose exponent is beyond {_DIGITS:,} cannot be a key. Use str(key)."
        )
    return _ratio(value, part)


def _complex(value: Any, part: _Encode) -> bytes:
    return b"c" + part(value.real) + part(value.imag) if value.imag else part(value.real)


def _set(value: Any, part: _Encode) -> bytes:
    return _joined(b"e", sorted(set(map(part, value))))


def _mapping(value: Any, part: _Encode) -> bytes:
    return _joined(b"d", sorted([part(name) + part(item) for name, item in value.items()]))


def _member(value: Any, part: _Encode) -> bytes:
    # Combinations of flags may have no name.
    return _named(_name(type(value)), part(value._name_ or value._value_))


def _span(value: Any) -> int:
    """A timedelta's nanoseconds. Only pandas has a unit below the microsecond."""
    micros = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
    return int(micros * 1000 + getattr(value, "nanoseconds", 0))


def _clock(value: Any, kind: str, days: int) -> bytes:
    seconds = ((days * 24 + value.hour) * 60 + value.minute) * 60 + value.second
    nanos = (seconds * 10**6 + value.microsecond) * 1000 + getattr(value, "nanosecond", 0)
    if (offset := value.utcoffset()) is None:
        return _named(kind, _integer(nanos))
    if value.replace(fold=1 - value.fold).utcoffset() != offset:
        # Around a change of the clocks, Python compares wall times, and only within one zone.
        return _named(f"local {kind}", _integer(nanos), _text(str(value.tzinfo)))
    return _named(f"aware {kind}", _integer(nanos - _span(offset)))


def _datetime(value: Any, part: _Encode) -> bytes:
    return _NAN if value != value else _clock(value, "datetime", value.toordinal())


def _timedelta(value: Any, part: _Encode) -> bytes:
    return _named("timedelta", _integer(_span(value)))


def _path(value: Any, part: _Encode) -> bytes:
    windows = any(base.__name__ == "PureWindowsPath" for base in type(value).__mro__)
    text = str(value).lower() if windows else str(value)
    return _named("windows path" if windows else "path", _text(text))


def _printed(value: Any, part: _Encode) -> bytes:
    return _named(_name(type(value)), _text(str(value)))


def _numpy_scalar(value: Any, part: _Encode) -> bytes:
    kind = value.dtype.kind
    if kind == "f":
        return _ratio(value, part) if math.isfinite(value) else _float(float(value))
    if kind == "c":
        return _complex(value, part)
    if kind not in "mM":
        return part(value.item())
    if value != value:
        return _NAN
    micros = value.astype(f"{kind}8[us]")
    rest = (value - micros).astype("m8[ns]").item()
    nanos = int(micros.astype("int64")) * 1000 + rest
    if kind == "m":
        return _named("timedelta", _integer(nanos))
    unix_epoch = 719_163 * 86_400 * 10**9
    return _named("datetime", _integer(unix_epoch + nanos))


def _state(value: Any, part: _Encode) -> bytes:
    if hasattr(value, "__qualname__"):
        return _named(value.__qualname__)
    from copyreg import dispatch_table

    reducer = dispatch_table.get(type(value))
    recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return _named(recipe)
    contents = [list(items or ()) for items in recipe[3:5]]
    return _named(_name(type(value)), *map(part, (*recipe[1:3], *contents)))


# By the package and name of the class that defines `__eq__`, so that none has to be imported.
_RULES: dict[str, _Rule] = {
    "builtins.str": _text,
    "builtins.int": _integer,
    "builtins.float": _float,
    "builtins.complex": _complex,
    "builtins.bytes": _bytes,
    "builtins.bytearray": _bytes,
    "builtins.tuple": lambda value, part: _joined(b"t", list(map(part, value))),
    "builtins.list": lambda value, part: _joined(b"l", list(map(part, value))),
    "builtins.frozenset": _set,
    "builtins.set": _set,
    "builtins.dict": _mapping,
    "builtins.range": lambda value, part: _named("range", *map(part, (*value[:2], *value[-1:]))),
    "collections.Counter": _mapping,
    "collections.OrderedDict": _mapping,
    "collections.deque": lambda value, part: _joined(b"q", list(map(part, value))),
    "datetime.date": lambda value, part: _named("date", _integer(value.toordinal())),
    "datetime.datetime": _datetime,
    "datetime.time": lambda value, part: _clock(value, "time", 0),
    "datetime.timedelta": _timedelta,
    "decimal.Decimal": _decimal,
    "fractions.Fraction": _ratio,
    "ipaddress._BaseAddress": _printed,
    "ipaddress._BaseNetwork": _printed,
    "ipaddress.IPv6Address": _printed,
    "pandas._NaT": _datetime,
    "pandas._Timedelta": _timedelta,
    "pandas._Timestamp": _datetime,
    "pathlib.PurePath": _path,
    "uuid.UUID": lambda value, part: _named("uuid", _integer(value.int)),
}
