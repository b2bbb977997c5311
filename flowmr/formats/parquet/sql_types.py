"""How DuckDB must convert a Parquet column to get the type that its records would have in SQL.

A record's int is a BIGINT and its float a DOUBLE, whatever width the file gave them. A type that
no record could bring into a table, such as a map, is left as it is.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from flowmr.formats.arrow.convert import pa
from flowmr.formats.arrow.vectors import DECIMAL128_DIGITS
from flowmr.formats.parquet.delta_types import to_arrow_type
from flowmr.io.database.quoting import quote_name

# The conversion of a column of Arrow's null type, which fits beside any other.
ALL_NULL = "NULL"

_PLAIN_TYPES = {
    pa.bool_(): "BOOLEAN",
    **dict.fromkeys((pa.int8(), pa.int16(), pa.int32(), pa.int64()), "BIGINT"),
    **dict.fromkeys((pa.uint8(), pa.uint16(), pa.uint32()), "BIGINT"),
    pa.uint64(): "HUGEINT",
    **dict.fromkeys((pa.float32(), pa.float64()), "DOUBLE"),
    **dict.fromkeys((pa.string(), pa.large_string(), pa.string_view()), "VARCHAR"),
    **dict.fromkeys((pa.binary(), pa.large_binary(), pa.binary_view()), "BLOB"),
    **dict.fromkeys((pa.date32(), pa.date64()), "DATE"),
    **dict.fromkeys((pa.time32("s"), pa.time32("ms"), pa.time64("us")), "TIME"),
}
_MICROSECONDS = {"s": 1_000_000, "ms": 1000, "us": 1}
# The annotations that DuckDB and pyarrow take to mean the same.
_SHARED_ANNOTATIONS = {"NONE", "STRING", "INT", "DECIMAL", "DATE", "TIME", "TIMESTAMP"}
# A record has JSON as plain text, and an enum's name as bytes, which queries could do less with.
_TEXT_TYPES = {"JSON": "JSON", "ENUM": "VARCHAR"}
# pyarrow gives a VARIANT as the struct that encodes it, whose fields come in either order.
_VARIANT = re.compile(r"struct<(metadata: binary[^,]*, \w*value|value: binary[^,]*, metadata): ")
_NANOSECOND_TYPE = re.compile(r'("[^"]*")|\b(TIMESTAMP|TIMESTAMPTZ)_NS\b')


class CannotScan(Exception):
    """DuckDB might find other values in the files than `read_parquet` does."""


def find_conversions(
    parquet_schema: Any, arrow_schema: Any, delta_types: dict[str, Any] | None = None
) -> dict[str, str]:
    """For each column that DuckDB can scan, SQL in which `{}` stands for the column."""
    leaves = iter(parquet_schema)
    conversions = {}
    for field in arrow_schema:
        own = [next(leaves) for _ in range(_count_leaves(field.type))]
        try:
            conversion = _find_conversion(field.type, own)
            if delta_types is None or _has_type(field.type, delta_types.get(field.name)):
                conversions[field.name] = conversion
        except CannotScan:
            continue
    return conversions


def drop_nanoseconds(conversion: str) -> str:
    """The same conversion, with its timestamps in microseconds."""
    return _NANOSECOND_TYPE.sub(lambda found: found[1] or found[2], conversion)


def check_names(names: Iterable[str]) -> None:
    """DuckDB would merge or rename columns whose names are empty, or differ only in case."""
    folded = [name.lower() for name in names]
    if len(set(folded)) < len(folded) or not all(name and name.isprintable() for name in folded):
        raise CannotScan


def _has_type(stored: Any, delta_type: Any) -> bool:
    """Whether SQL gives a stored column the type that its Delta table does."""
    try:
        wanted = to_arrow_type(delta_type)
    except KeyError:
        return False
    return delta_type == "variant" or _find_type(stored, False) == _find_type(wanted, False)


def _count_leaves(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    children = (kind.field(index).type for index in range(kind.num_fields))
    return sum(map(_count_leaves, children)) or 1


def _find_conversion(kind: Any, leaves: list[Any]) -> str:
    annotations = {leaf.logical_type.type for leaf in leaves}
    if kind == pa.null():
        return ALL_NULL
    if leaves[0].converted_type == "INTERVAL" and not kind.num_fields:
        # pyarrow has no type for it, and gives its twelve bytes.
        return "CAST({} AS INTERVAL)"
    if _VARIANT.search(str(kind)):
        return "{}"
    if annotations == {"UUID"} and kind == pa.uuid():
        return "CAST({} AS UUID)"
    if marked := annotations & _TEXT_TYPES.keys():
        return "{}" if kind.num_fields else f"CAST({{}} AS {_TEXT_TYPES[marked.pop()]})"
    if not annotations <= _SHARED_ANNOTATIONS:
        raise CannotScan
    if pa.types.is_duration(kind) and kind.unit in _MICROSECONDS:
        # Only Arrow's schema in the file tells a duration from an integer.
        return f"to_microseconds({{}} * {_MICROSECONDS[kind.unit]})"
    is_int96 = any(leaf.physical_type == "INT96" for leaf in leaves)
    sql_type = _find_type(kind, is_int96).replace("{", "{{").replace("}", "}}")
    return f"CAST({{}} AS {sql_type})"


def _find_type(kind: Any, is_int96: bool) -> str:
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        raise CannotScan
    if kind in _PLAIN_TYPES:
        return _PLAIN_TYPES[kind]
    if types.is_dictionary(kind):
        return _find_type(kind.value_type, is_int96)
    if types.is_fixed_size_binary(kind):
        return "BLOB"
    if types.is_decimal(kind) and kind.precision <= DECIMAL128_DIGITS:
        return f"DECIMAL({kind.precision}, {kind.scale})"
    if types.is_timestamp(kind) and not (is_int96 and kind.tz):
        name = "TIMESTAMPTZ" if kind.tz else "TIMESTAMP"
        return f"{name}_NS" if kind.unit == "ns" and not is_int96 else name
    if types.is_map(kind):
        return f"MAP({_find_type(kind.key_type, is_int96)}, {_find_type(kind.item_type, is_int96)})"
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return f"{_find_type(kind.value_type, is_int96)}[]"
    if types.is_struct(kind):
        check_names(field.name for field in kind)
        fields = (f"{quote_name(each.name)} {_find_type(each.type, is_int96)}" for each in kind)
        return f"STRUCT({', '.join(fields)})"
    raise CannotScan
