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
# A rule takes a value and `part`, the function that encodes any values inside it.
Rule: TypeAlias = Callable[[Any, _Encode], bytes]

_int64 = struct.Struct("<cq").pack
_float64 = struct.Struct("<cd").pack
NAN = b"f" + b"\xff" * 8
_LONG_SIZE = 255
_BYTES = [bytes([size]) for size in range(256)]
_DIGITS = 10_000


class UnusableKeyError(TypeError):
    """A value that cannot be a key. The message says what to use instead."""


def format_class_name(cls: type) -> str:
    # A class that is pickled by value keeps its module and name, but not its qualified name.
    return f"{find_released_path(cls.__module__)}.{cls.__name__}"


def _make_header(tag: bytes, size: int) -> bytes:
    return tag + (_BYTES[size] if size < _LONG_SIZE else _int64(_BYTES[_LONG_SIZE], size))


def _encode_sequence(tag: bytes, parts: list[bytes]) -> bytes:
    return _make_header(tag, len(parts)) + b"".join(parts)


def encode_named(kind: str, *parts: bytes) -> bytes:
    return _encode_sequence(b"o", [_encode_text(kind), *parts])


def _encode_text(value: str, part: _Encode | None = None) -> bytes:
    data = str.encode(value, "utf-8", "surrogatepass")
    return _make_header(b"s", len(data)) + data


def _encode_bytes(value: bytes, part: _Encode) -> bytes:
    data = bytes(memoryview(value))
    return _make_header(b"b", len(data)) + data


def _encode_integer(value: int, part: _Encode | None = None) -> bytes:
    try:
        return _int64(b"i", value)
    except struct.error:
        pass
    if abs(value) <= sys.float_info.max and float(value) == value:
        return _float64(b"f", value)
    size = value.bit_length() // 8 + 1
    return _make_header(b"I", size) + value.to_bytes(size, "little", signed=True)


def _encode_float(value: float, part: _Encode | None = None) -> bytes:
    if value != value:
        return NAN
    return _encode_integer(int(value)) if value.is_integer() else _float64(b"f", value)


def _encode_ratio(value: Any, part: _Encode) -> bytes:
    top, bottom = value.as_integer_ratio()
    if bottom == 1:
        return _encode_integer(top)
    if top.bit_length() <= 53 and (top / bottom).as_integer_ratio() == (top, bottom):
        return _encode_float(top / bottom)
    return b"r" + _encode_integer(top) + _encode_integer(bottom)


def _encode_decimal(value: Any, part: _Encode) -> bytes:
    if not value.is_finite():
        return NAN if value.is_nan() else _encode_float(float(value))
    if value and abs(value.adjusted()) > _DIGITS:
        raise UnusableKeyError(
            f"a Decimal whose exponent is beyond {_DIGITS:,} cannot be a key. Use str(key)."
        )
    return _encode_ratio(value, part)


def _encode_complex(value: Any, part: _Encode) -> bytes:
    return b"c" + part(value.real) + part(value.imag) if value.imag else part(value.real)


def _encode_set(value: Any, part: _Encode) -> bytes:
    return _encode_sequence(b"e", sorted(set(map(part, value))))


def _encode_mapping(value: Any, part: _Encode) -> bytes:
    return _encode_sequence(b"d", sorted([part(name) + part(item) for name, item in value.items()]))


def encode_enum_member(value: Any, part: _Encode) -> bytes:
    # Combinations of flags may have no name.
    return encode_named(format_class_name(type(value)), part(value._name_ or value._value_))


def _to_nanoseconds(value: Any) -> int:
    """A timedelta's nanoseconds. Only pandas has a unit below the microsecond."""
    micros = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
    return int(micros * 1000 + getattr(value, "nanoseconds", 0))


def _encode_time(value: Any, kind: str, days: int) -> bytes:
    seconds = ((days * 24 + value.hour) * 60 + value.minute) * 60 + value.second
    nanos = (seconds * 10**6 + value.microsecond) * 1000 + getattr(value, "nanosecond", 0)
    if (offset := value.utcoffset()) is None:
        return encode_named(kind, _encode_integer(nanos))
    if value.replace(fold=1 - value.fold).utcoffset() != offset:
        # Around a daylight-saving change, Python compares wall times, and only within one zone.
        return encode_named(
            f"local {kind}", _encode_integer(nanos), _encode_text(str(value.tzinfo))
        )
    return encode_named(f"aware {kind}", _encode_integer(nanos - _to_nanoseconds(offset)))


def _encode_datetime(value: Any, part: _Encode) -> bytes:
    return NAN if value != value else _encode_time(value, "datetime", value.toordinal())


def _encode_timedelta(value: Any, part: _Encode) -> bytes:
    return encode_named("timedelta", _encode_integer(_to_nanoseconds(value)))


def _encode_path(value: Any, part: _Encode) -> bytes:
    windows = any(base.__name__ == "PureWindowsPath" for base in type(value).__mro__)
    text = str(value).lower() if windows else str(value)
    return encode_named("windows path" if windows else "path", _encode_text(text))


def _encode_as_str(value: Any, part: _Encode) -> bytes:
    return encode_named(format_class_name(type(value)), _encode_text(str(value)))


def encode_numpy_scalar(value: Any, part: _Encode) -> bytes:
    kind = value.dtype.kind
    if kind == "f":
        return _encode_ratio(value, part) if math.isfinite(value) else _encode_float(float(value))
    if kind == "c":
        return _encode_complex(value, part)
    if kind not in "mM":
        return part(value.item())
    if value != value:
        return NAN
    micros = value.astype(f"{kind}8[us]")
    rest = (value - micros).astype("m8[ns]").item()
    nanos = int(micros.astype("int64")) * 1000 + rest
    if kind == "m":
        return encode_named("timedelta", _encode_integer(nanos))
    unix_epoch = 719_163 * 86_400 * 10**9
    return encode_named("datetime", _encode_integer(unix_epoch + nanos))


def encode_pickled_state(value: Any, part: _Encode) -> bytes:
    if hasattr(value, "__qualname__"):
        return encode_named(value.__qualname__)
    from copyreg import dispatch_table

    reducer = dispatch_table.get(type(value))
    reduction = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduction, str):
        return encode_named(reduction)
    contents = [list(items or ()) for items in reduction[3:5]]
    return encode_named(format_class_name(type(value)), *map(part, (*reduction[1:3], *contents)))


# Keyed by the package and name of the class that defines `__eq__`, so that none need be imported.
RULES: dict[str, Rule] = {
    "builtins.str": _encode_text,
    "builtins.int": _encode_integer,
    "builtins.float": _encode_float,
    "builtins.complex": _encode_complex,
    "builtins.bytes": _encode_bytes,
    "builtins.bytearray": _encode_bytes,
    "builtins.tuple": lambda value, part: _encode_sequence(b"t", list(map(part, value))),
    "builtins.list": lambda value, part: _encode_sequence(b"l", list(map(part, value))),
    "builtins.frozenset": _encode_set,
    "builtins.set": _encode_set,
    "builtins.dict": _encode_mapping,
    "builtins.range": lambda value, part: encode_named(
        "range", *map(part, (*value[:2], *value[-1:]))
    ),
    "collections.Counter": _encode_mapping,
    "collections.OrderedDict": _encode_mapping,
    "collections.deque": lambda value, part: _encode_sequence(b"q", list(map(part, value))),
    "datetime.date": lambda value, part: encode_named("date", _encode_integer(value.toordinal())),
    "datetime.datetime": _encode_datetime,
    "datetime.time": lambda value, part: _encode_time(value, "time", 0),
    "datetime.timedelta": _encode_timedelta,
    "decimal.Decimal": _encode_decimal,
    "fractions.Fraction": _encode_ratio,
    "ipaddress._BaseAddress": _encode_as_str,
    "ipaddress._BaseNetwork": _encode_as_str,
    "ipaddress.IPv6Address": _encode_as_str,
    "pandas._NaT": _encode_datetime,
    "pandas._Timedelta": _encode_timedelta,
    "pandas._Timestamp": _encode_datetime,
    "pathlib.PurePath": _encode_path,
    "uuid.UUID": lambda value, part: encode_named("uuid", _encode_integer(value.int)),
}
