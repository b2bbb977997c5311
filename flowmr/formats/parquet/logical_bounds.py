"""The bounds of columns of dates, timestamps and decimals, as the objects that their rows hold."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

# Takes a minimum and a maximum as they are stored. It raises ValueError or OverflowError for those
# that it cannot use.
Decoder = Callable[[bytes, bytes], tuple[Any, Any]]

_INT32, _INT64, _FIXED_BYTES = 1, 2, 7
_DECIMAL, _DATE, _TIMESTAMP = 5, 6, 8
# By the number of a TimeUnit's field.
_NANOSECONDS = {1: 1_000_000, 2: 1000, 3: 1}
# Before Arrow 4, its writer put decimals that are stored as bytes in the wrong order.
_MISORDERS_DECIMALS = rb"parquet-cpp(?: version|-arrow version [0-3]\.)"


def choose_decoder(
    physical: int, length: int, logical: dict[int, Any], writer: bytes
) -> Decoder | None:
    """`logical` is the column's LogicalType, and `length` the size of its fixed-length values."""
    size = {_INT32: 4, _INT64: 8, _FIXED_BYTES: length}.get(physical, 0)
    if _DATE in logical and physical == _INT32:
        return _decode_dates
    for unit, nanoseconds in _NANOSECONDS.items():
        match logical.get(_TIMESTAMP):
            case {1: is_utc, 2: dict(units)} if unit in units and physical == _INT64:
                return partial(_decode_timestamps, nanoseconds, is_utc)
    match logical.get(_DECIMAL):
        case {1: int(scale)} if size and physical != _FIXED_BYTES:
            return partial(_decode_decimals, scale, size, False)
        case {1: int(scale)} if size and not re.match(_MISORDERS_DECIMALS, writer):
            return partial(_decode_decimals, scale, size, True)
    return None


def _read_int(stored: bytes, size: int, is_big_endian: bool = False) -> int:
    if len(stored) != size:
        raise ValueError("a bound was cut short")
    return int.from_bytes(stored, "big" if is_big_endian else "little", signed=True)


def _decode_dates(*ends: bytes) -> tuple[date, date]:
    least, greatest = (date(1970, 1, 1) + timedelta(_read_int(end, 4)) for end in ends)
    return least, greatest


def _decode_timestamps(unit: int, is_utc: bool, *ends: bytes) -> tuple[datetime, datetime]:
    """Nanoseconds are rounded outwards."""
    epoch = datetime(1970, 1, 1, tzinfo=UTC if is_utc else None)
    least, greatest = (_read_int(end, 8) * unit for end in ends)
    return epoch + timedelta(0, 0, least // 1000), epoch - timedelta(0, 0, -greatest // 1000)


def _decode_decimals(
    scale: int, size: int, is_big_endian: bool, *ends: bytes
) -> tuple[Decimal, Decimal]:
    least, greatest = (Decimal(f"{_read_int(end, size, is_big_endian)}e{-scale}") for end in ends)
    return least, greatest
