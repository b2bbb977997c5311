"""How each kind of value is written in a key's encoding: a tag, and then its contents.

Numbers that are equal are written alike: as a 64-bit int if they are one, else as a float if they
are exactly one, else as a long int or a ratio. key_encoding.c writes the same bytes for vectors.
"""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from flowmr.renamed import find_released_path

_Encode: TypeAlias = Callable[[Any], bytes]
# A rule is given a value, and the function that encodes the value's parts.
Rule: TypeAlias = Callable[[Any, _Encode], bytes]

_int64 = struct.Struct("<cq").pack
_float64 = struct.Struct("<cd").pack
NAN = b"f" + b"\xff" * 8
_LONG_SIZE = 255
_BYTES = [bytes([size]) for size in range(256)]
_DIGITS = 10_000


class UnusableKeyError(TypeError):
    """A value that cannot be a key. The message says what to use instead."""


def name_of(cls: type) -> str:
    # A class that travels by value keeps its module and name, but not its qualified name.
    return f"{find_released_path(cls.__module__)}.{cls.__name__}"


def _sized(tag: bytes, size: int) -> bytes:
    return tag + (_BYTES[size] if size < _LONG_SIZE else _int64(_BYTES[_LONG_SIZE], size))


def _joined(tag: bytes, parts: list[bytes]) -> bytes:
    return _sized(tag, len(parts)) + b"".join(parts)


def named(kind: str, *parts: bytes) -> bytes:
    return _joined(b"o", [_text(kind), *parts])


def _text(value: str, part: _Encode | None = None) -> bytes:
    data = str.encode(value, "utf-8", "surrogatepass")
    return _sized(b"s", len(data)) + data


def _bytes(value: bytes, part: _Encode) -> bytes:
    data = bytes(memoryview(value))
    return _sized(b"b", len(data)) + data


def _integer(value: int, part: _Encode | None = None) -> bytes:
    try:
        return _int64(b"i", value)
    except struct.error:
        pass
    if abs(value) <= sys.float_info.max and float(value) == value:
        return _float64(b"f", value)
    size = value.bit_length() // 8 + 1
    return _sized(b"I", size) + value.to_bytes(size, "little", signed=True)


def _float(value: float, part: _Encode | None = None) -> bytes:
    if value != value:
        return NAN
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
        return NAN if value.is_nan() else _float(float(value))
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


def member(value: Any, part: _Encode) -> bytes:
    # Combinations of flags may have no name.
    return named(name_of(type(value)), part(value._name_ or value._value_))


def _span(value: Any) -> int:
    """A timedelta's nanoseconds. Only pandas has a unit below the microsecond."""
    micros = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
    return int(micros * 1000 + getattr(value, "nanoseconds", 0))


def _clock(value: Any, kind: str, days: int) -> bytes:
    seconds = ((days * 24 + value.hour) * 60 + value.minute) * 60 + value.second
    nanos = (seconds * 10**6 + value.microsecond) * 1000 + getattr(value, "nanosecond", 0)
    if (offset := value.utcoffset()) is None:
        return named(kind, _integer(nanos))
    if value.replace(fold=1 - value.fold).utcoffset() != offset:
        # Around a change of the clocks, Python compares wall times, and only within one zone.
        return named(f"local {kind}", _integer(nanos), _text(str(value.tzinfo)))
    return named(f"aware {kind}", _integer(nanos - _span(offset)))


def _datetime(value: Any, part: _Encode) -> bytes:
    return NAN if value != value else _clock(value, "datetime", value.toordinal())


def _timedelta(value: Any, part: _Encode) -> bytes:
    return named("timedelta", _integer(_span(value)))


def _path(value: Any, part: _Encode) -> bytes:
    windows = any(base.__name__ == "PureWindowsPath" for base in type(value).__mro__)
    text = str(value).lower() if windows else str(value)
    return named("windows path" if windows else "path", _text(text))


def _printed(value: Any, part: _Encode) -> bytes:
    return named(name_of(type(value)), _text(str(value)))


def numpy_scalar(value: Any, part: _Encode) -> bytes:
    kind = value.dtype.kind
    if kind == "f":
        return _ratio(value, part) if math.isfinite(value) else _float(float(value))
    if kind == "c":
        return _complex(value, part)
    if kind not in "mM":
        return part(value.item())
    if value != value:
        return NAN
    micros = value.astype(f"{kind}8[us]")
    rest = (value - micros).astype("m8[ns]").item()
    nanos = int(micros.astype("int64")) * 1000 + rest
    if kind == "m":
        return named("timedelta", _integer(nanos))
    unix_epoch = 719_163 * 86_400 * 10**9
    return named("datetime", _integer(unix_epoch + nanos))


def pickled_state(value: Any, part: _Encode) -> bytes:
    if hasattr(value, "__qualname__"):
        return named(value.__qualname__)
    from copyreg import dispatch_table

    reducer = dispatch_table.get(type(value))
    recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(recipe, str):
        return named(recipe)
    contents = [list(items or ()) for items in recipe[3:5]]
    return named(name_of(type(value)), *map(part, (*recipe[1:3], *contents)))


# By the package and name of the class that defines `__eq__`, so that none has to be imported.
RULES: dict[str, Rule] = {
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
    "builtins.range": lambda value, part: named("range", *map(part, (*value[:2], *value[-1:]))),
    "collections.Counter": _mapping,
    "collections.OrderedDict": _mapping,
    "collections.deque": lambda value, part: _joined(b"q", list(map(part, value))),
    "datetime.date": lambda value, part: named("date", _integer(value.toordinal())),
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
    "uuid.UUID": lambda value, part: named("uuid", _integer(value.int)),
}
