"""What a Delta table's log says of a file's columns: their names and types, and some values."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from datetime import date, datetime
from decimal import Context, Decimal
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

# The most digits that a Delta decimal has.
_DECIMALS = Context(prec=38)


class TableColumns(NamedTuple):
    # Each column's type as the log's JSON has it, in the table's order.
    types: dict[str, Any]
    # The value of each partition column in this file.
    partitions: dict[str, Any]
    # The table is one of several in `name=value` directories, which give columns too.
    is_in_partition: bool = False


def parse_decimal_type(kind: Any) -> tuple[int, int] | None:
    """Its precision and scale, if it is a decimal."""
    match = isinstance(kind, str) and re.fullmatch(r"decimal\((\d+), *(\d+)\)", kind)
    return (int(match[1]), int(match[2])) if match else None


def parse_partition_value(text: str | None, kind: Any) -> Any:
    """Raises ValueError, ArithmeticError or KeyError if `text` is no value of that type."""
    if text is None or (not text and kind not in ("string", "binary")):
        return None
    if digits := parse_decimal_type(kind):
        return _DECIMALS.quantize(Decimal(text), Decimal(f"1e-{digits[1]}"))
    return _PARSERS[str(kind)](text)


def _parse_instant(text: str) -> datetime:
    """Spark leaves the zone out. As in `deltalake`, it is then UTC."""
    value, utc = datetime.fromisoformat(text), ZoneInfo("UTC")
    return value.astimezone(utc) if value.tzinfo else value.replace(tzinfo=utc)


_PARSERS: dict[str, Callable[[str], Any]] = {
    "string": str,
    "binary": str.encode,
    "boolean": lambda text: {"true": True, "false": False}[text.lower()],
    **dict.fromkeys(("byte", "short", "integer", "long"), int),
    "float": lambda text: struct.unpack("f", struct.pack("f", float(text)))[0],
    "double": float,
    "date": date.fromisoformat,
    "timestamp": _parse_instant,
    "timestamp_ntz": datetime.fromisoformat,
}
