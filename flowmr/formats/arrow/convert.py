"""Converts between records and Arrow, either without loss or with a clear error.

A column that a typed Vector can hold is copied as buffers. Any other goes as Python objects, which
are read back to check them, because pyarrow's converter silently truncates, coerces and drops.
"""

from __future__ import annotations

import copyreg
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any
from uuid import UUID

from flowmr.batch import Records
from flowmr.errors import InputError, OutputError
from flowmr.extras import require
from flowmr.formats.arrow import _interval
from flowmr.formats.arrow.vectors import from_vector, to_vector
from flowmr.io.columns import to_columns, to_dicts
from flowmr.kernels._native import Vector, any_deeper
from flowmr.operators.records import objects

pa = require("pyarrow", "arrow")

# Small enough that a batch's vectors stay in the processor's cache.
BATCH_ROWS = 8192
# Arrow's streams refuse a schema that is much deeper.
_MAX_DEPTH = 60

# MonthDayNano's class names no module, so pickle could not find it without this.
copyreg.pickle(pa.MonthDayNano, lambda value: (_interval, tuple(value)))


def to_record_batch(records: Records, schema: Any = None, *, mixed: bool = False) -> Any:
    """Dicts, namedtuples or dataclasses as a RecordBatch. With a schema, plain tuples too.

    If `mixed`, integers may share a column with other numbers, whose type must hold them exactly.
    A column is also `uint64`, or has nanoseconds, if one of its values needs that.
    """
    if not len(records):
        return pa.RecordBatch.from_pylist([], schema)
    names, columns = to_columns(records, None if schema is None else tuple(schema.names))
    if names is None:
        raise OutputError("a tuple or a list has no column names. Map each record to a dict first.")
    if not names:
        return pa.RecordBatch.from_struct_array(pa.array([{}] * len(records)))
    fields = [None] * len(names) if schema is None else list(schema)
    arrays = [_to_array(*each, mixed) for each in zip(names, columns, fields, strict=True)]
    return pa.RecordBatch.from_arrays(arrays, names if schema is None else None, schema)


def read_records(data: Any) -> Iterator[Records]:
    """The rows, as dicts, of anything with `__arrow_c_stream__`."""
    for batch in pa.RecordBatchReader.from_stream(data):
        for start in range(0, len(batch), BATCH_ROWS):
            yield to_records(batch.slice(start, BATCH_ROWS))


def to_records(batch: Any) -> Records:
    """What `batch.to_pylist()` gives, as a Vector if one can hold it."""
    return to_rows(batch.schema.names, [to_values(each) for each in batch.columns], len(batch))


def to_values(array: Any) -> Records:
    """What `array.to_pylist()` gives, as a Vector if one can hold it."""
    vector = to_vector(array)
    return array.to_pylist() if vector is None else vector


def to_rows(names: Sequence[str], columns: Sequence[Records], length: int) -> Records:
    if len(set(names)) < len(names):
        raise InputError(f"two columns have one name, so rows cannot be dicts: {names!r:.300}")
    return to_dicts(dict(zip(names, columns, strict=True)), length)


def to_stream(batch: Any) -> bytes:
    """A batch in Arrow's stream format, which `pa.ipc.open_stream` reads."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def _to_array(name: str, values: Records, field: Any, mixed: bool) -> Any:
    vector = values if isinstance(values, Vector) else Vector.from_list(values)
    array = None if vector is None else from_vector(vector)
    if array is not None and field is not None:
        array = _cast_exactly(array, field.type)
    if array is None and mixed and field is None:
        array = _from_objects_or_wider(name, objects(values))
    elif array is None:
        array = _from_objects(name, objects(values), None if field is None else field.type, mixed)
    if field is not None and not field.nullable and array.null_count:
        raise OutputError(f"column {name!r} is None or missing, which the schema forbids")
    return array


def _cast_exactly(array: Any, wanted: Any) -> Any:
    """The array in the schema's type, or None if its values must be checked one by one."""
    kind = array.type
    if kind == wanted:
        return array
    if pa.types.is_decimal128(kind) and pa.types.is_decimal128(wanted):
        fits = 0 <= wanted.scale - kind.scale <= wanted.precision - kind.precision
        return array.cast(wanted) if fits else None
    if pa.types.is_timestamp(kind) and pa.types.is_timestamp(wanted) and kind.tz == wanted.tz:
        with suppress(pa.ArrowInvalid):
            return array.cast(wanted)
    return None


def _from_objects_or_wider(name: str, values: list[Any]) -> Any:
    try:
        return _from_objects(name, values, None, True)
    except OutputError:
        if any_deeper(values, _MAX_DEPTH):
            raise
        with suppress(OutputError, pa.ArrowException, TypeError, ValueError, OverflowError):
            kind = pa.infer_type(values)
            wider = pa.uint64() if kind == pa.int64() else _add_nanoseconds(kind)
            if wider != kind:
                return _from_objects(name, values, wider, True)
        raise


def _add_nanoseconds(kind: Any) -> Any:
    if pa.types.is_list(kind):
        return pa.list_(_add_nanoseconds(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct((field.name, _add_nanoseconds(field.type)) for field in kind)
    return pa.timestamp("ns", kind.tz) if pa.types.is_timestamp(kind) else kind


def _from_objects(name: str, values: list[Any], wanted: Any, mixed: bool) -> Any:
    if any_deeper(values, _MAX_DEPTH):
        raise OutputError(
            f"column {name!r} holds itself, or nests past {_MAX_DEPTH} levels. Flatten it first."
        )
    advice = "Convert its values to one type that Arrow has."
    if wanted is not None:
        advice = f"The schema says {wanted}. Convert the value, or change the schema."
    try:
        array = _build_array(values, wanted)
        stored = array.to_pylist()
    except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
        if isinstance(error, UnicodeEncodeError):
            advice = 'Replace them, as text.encode(errors="replace").decode() does.'
        raise OutputError(f"column {name!r} cannot hold this: {error}. {advice}") from None
    for given, kept in zip(values, stored, strict=True):
        if not _is_kept(given, kept, mixed or wanted is not None):
            raise OutputError(
                f"column {name!r} would turn {given!r:.80} into {kept!r:.80}. {advice}"
            )
    return array


def _build_array(values: list[Any], wanted: Any) -> Any:
    # The oldest pyarrow that flowmr allows gives UUIDs, but does not take them.
    if wanted in (None, pa.uuid()) and set(map(type, values)) - {NoneType} == {UUID}:
        return pa.array([value and value.bytes for value in values], pa.uuid())
    return pa.array(values, wanted)


def _is_kept(given: Any, kept: Any, asked: bool) -> bool:
    """Whether Arrow kept a value. In a type that was `asked` for, an int may become a float.

    A float may always lose precision, but must not overflow.
    """
    if type(given).__module__ == "numpy":
        given = given.tolist()
    if isinstance(given, Mapping) and isinstance(kept, dict):
        keys = given.keys() | kept.keys()
        return all(_is_kept(given.get(key), kept.get(key), asked) for key in keys)
    if isinstance(given, Mapping) and isinstance(kept, list):
        given = list(given.items())
    if isinstance(given, list | tuple) and isinstance(kept, list | tuple):
        pairs = zip(given, kept, strict=False)
        return len(given) == len(kept) and all(_is_kept(*pair, asked) for pair in pairs)
    if isinstance(given, float) and isinstance(kept, float):
        return abs(kept) != float("inf") or given == kept
    if isinstance(given, bool) != isinstance(kept, bool):
        return False
    return bool(given == kept) and (asked or isinstance(given, int) == isinstance(kept, int))
