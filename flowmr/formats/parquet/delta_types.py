"""A Delta table's types beside those in its files.

They differ if a type was widened or a struct gained a field after the file was written, and where
Spark stores an instant with no zone. The rows have the table's types, so pyarrow casts these.
"""

from __future__ import annotations

from typing import Any

from flowmr.extras import require
from flowmr.formats.parquet.footer import PlainColumn
from flowmr.io.files.finding.delta_schema import parse_decimal_type

# For each type, Arrow's name for it and the page decoder's layouts that give the same values.
_FLAT_TYPES = {
    "string": ("string", ["u"]),
    "binary": ("binary", ["z"]),
    "boolean": ("bool", ["b"]),
    **dict.fromkeys(("byte", "short", "integer", "long"), ("int64", ["i", "l"])),
    "float": ("float32", ["f"]),
    "double": ("float64", ["f", "g"]),
    "date": ("date32", ["tdD"]),
    "timestamp_ntz": ("timestamp[us]", ["tsm:", "tsu:"]),
    "void": ("null", []),
}


def needs_cast(column: PlainColumn | None, kind: Any) -> bool:
    """False if the stored values are sure to be those of the table's type."""
    if column is None or not isinstance(kind, str):
        return True
    if digits := parse_decimal_type(kind):
        return not column.layout.lower().startswith(f"d:0,{digits[1]},")
    if kind == "timestamp":
        return column.layout not in ("tsm:", "tsu:") or str(column.zone) != "UTC"
    return kind not in _FLAT_TYPES or column.layout not in _FLAT_TYPES[kind][1] or bool(column.zone)


def to_arrow_type(kind: Any) -> Any:
    """Raises KeyError for a type that is not known."""
    pa = require("pyarrow", "arrow")
    match kind:
        case {"type": "struct", "fields": fields}:
            return pa.struct([(field["name"], to_arrow_type(field["type"])) for field in fields])
        case {"type": "array", "elementType": element}:
            return pa.list_(to_arrow_type(element))
        case {"type": "map", "keyType": key, "valueType": value}:
            return pa.map_(to_arrow_type(key), to_arrow_type(value))
        case {"type": "udt", "sqlType": stored}:
            return to_arrow_type(stored)
        case "timestamp":
            return pa.timestamp("us", "UTC")
        case "variant":
            return pa.struct([("metadata", pa.binary()), ("value", pa.binary())])
    if digits := parse_decimal_type(kind):
        return pa.decimal128(*digits)
    return pa.type_for_alias(_FLAT_TYPES[str(kind)][0])
