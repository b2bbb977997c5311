"""One Arrow schema for batches that were converted separately. Types widen; no value changes."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from flowmr.errors import OutputError
from flowmr.formats.arrow.vectors import DECIMAL128_DIGITS
from flowmr.io.columns import check_known_columns

_INT64_DIGITS = 19


def widen_schema(known: Any, other: Any) -> Any:
    """The columns of `known`, with types that also hold the values of `other`."""
    check_known_columns(other.names, known.names)
    return pa.schema(_widen_fields(known, other, "", mixed=False))


def merge_schemas(known: Any, other: Any) -> Any:
    """The columns of both. Integers also widen to floats or decimals, as they do in SQL."""
    return pa.schema(_widen_fields(known, other, "", mixed=True))


def cast_batch(batch: Any, schema: Any) -> Any:
    """`batch` with the columns of a schema that was widened for it."""
    if batch.schema == schema or not schema.names:
        return batch
    present = dict(zip(batch.schema.names, batch.columns, strict=True))
    columns = []
    for field in schema:
        column = present.get(field.name)
        if column is None or column.type == pa.null():
            column = pa.nulls(len(batch), field.type)
        columns.append(column if column.type == field.type else column.cast(field.type))
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _widen_fields(known: Any, other: Any, prefix: str, mixed: bool) -> list[tuple[str, Any]]:
    types = {field.name: field.type for field in known}
    for field in other:
        earlier = types.get(field.name, pa.null())
        types[field.name] = _widen(earlier, field.type, prefix + field.name, mixed)
    return list(types.items())


def _widen(known: Any, other: Any, column: str, mixed: bool) -> Any:
    def both(test: Any) -> bool:
        return bool(test(known) and test(other))

    if other in (known, pa.null()):
        return known
    if known == pa.null():
        return other
    if both(pa.types.is_list):
        return pa.list_(_widen(known.value_type, other.value_type, column, mixed))
    if both(pa.types.is_struct):
        return pa.struct(_widen_fields(known, other, column + ".", mixed))
    if both(pa.types.is_integer):
        is_unsigned = mixed and pa.uint64() in (known, other)
        return pa.uint64() if is_unsigned else pa.int64()
    for whole, rest in (known, other), (other, known):
        if mixed and pa.types.is_integer(whole) and pa.types.is_floating(rest):
            return pa.float64()
        if mixed and pa.types.is_integer(whole) and pa.types.is_decimal(rest):
            return _widen(pa.decimal128(_INT64_DIGITS), rest, column, mixed)
    if both(pa.types.is_floating):
        return pa.float64()
    if both(pa.types.is_decimal):
        scale = max(known.scale, other.scale)
        digits = scale + max(known.precision - known.scale, other.precision - other.scale)
        return (pa.decimal128 if digits <= DECIMAL128_DIGITS else pa.decimal256)(digits, scale)
    if both(pa.types.is_timestamp) and known.tz and other.tz and known.unit == other.unit:
        return known
    is_finer = mixed and both(pa.types.is_timestamp) and "ns" in (known.unit, other.unit)
    if is_finer and bool(known.tz) == bool(other.tz):
        return pa.timestamp("ns", known.tz)
    raise OutputError(
        f"column {column!r} holds {known} in earlier records, but {other} in a later one. "
        "Convert its values to one type first."
    )
