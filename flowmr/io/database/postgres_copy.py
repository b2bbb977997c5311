"""Loading PostgreSQL by COPY, which is many times as fast as INSERT.

INSERT sends a typed value and casts it to the column's type, while COPY parses the value's text as
that type. COPY is used only for the tables, and the pairs of types, where both store the same.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta
from typing import Any, NamedTuple

from flowmr.batch import Records
from flowmr.io.database.connection import Database
from flowmr.io.database.drivers import format_class, is_psycopg_cursor
from flowmr.kernels._native import Vector, first_present, format_csv
from flowmr.operators.records import objects

# The OID of the items of a type that is no array.
_NO_TYPE = 0
_BOOL, _BYTEA, _UUID, _FLOAT4, _FLOAT8, _NUMERIC = 16, 17, 2950, 700, 701, 1700
_DATE, _TIME, _TIMETZ, _TIMESTAMP, _TIMESTAMPTZ, _INTERVAL = 1082, 1083, 1266, 1114, 1184, 1186
JSON_TYPES = _JSON, _JSONB = 114, 3802
_INTEGERS, _FRACTIONS, _TEXTS = {20, 21, 23}, {_FLOAT4, _FLOAT8, _NUMERIC}, {25, 1042, 1043}
# For each class of values, the OIDs of the column types that it may be copied into.
_COLUMN_TYPES = {
    "builtins.bool": {_BOOL},
    "builtins.int": _INTEGERS | _FRACTIONS | _TEXTS,
    "builtins.float": _FRACTIONS,
    "builtins.bytes": {_BYTEA},
    "decimal.Decimal": _FRACTIONS,
    "datetime.date": {_DATE, _TIMESTAMP, _TIMESTAMPTZ},
    "datetime.datetime": {_DATE, _TIMESTAMP, _TIMESTAMPTZ},
    "datetime.time": {_TIME},
    "datetime.timedelta": {_INTERVAL},
    "uuid.UUID": {_UUID},
    "numpy.float32": {_FLOAT4, _FLOAT8},
    "psycopg.types.json.Json": {_JSON, _JSONB},
    "psycopg.types.json.Jsonb": {_JSONB},
}
_ZONED_COLUMN_TYPES = {datetime: {_TIMESTAMPTZ}, time: {_TIMETZ}}
# The kinds of Vector whose values share one class, and one time zone.
_UNIFORM_KINDS = {"bool", "int", "float", "str", "bytes", "decimal", "date", "datetime", "time"}


def _round_to_float4(value: float) -> float:
    """A value that is out of range stays as it is, for the server to refuse."""
    try:
        return struct.unpack("<f", struct.pack("<f", value))[0] or value
    except OverflowError:
        return value


# What the server's cast does to a binary float, which parsing its shortest text would not.
_FLOAT_CASTS: dict[tuple[str, int], Callable[[Any], Any]] = {
    ("builtins.float", _NUMERIC): "{:.15g}".format,
    ("builtins.float", _FLOAT4): _round_to_float4,
    ("numpy.float32", _FLOAT8): float,
}

# COPY cannot fill a view or obey row-level security. It ignores rules, overrides an identity that
# is generated always, and runs triggers at other moments, apart from those before each row.
# The bits of `tgtype` are 1 for each row, 2 for before, and 4 for on insert.
_DESCRIBE_COLUMNS = """
    SELECT attname::text, attidentity <> 'a', typelem::int8, atttypmod
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
        JOIN pg_type ON pg_type.oid = atttypid
    WHERE relkind IN ('r', 'p') AND NOT relhasrules AND NOT row_security_active(pg_class.oid)
        AND NOT EXISTS (
            SELECT FROM pg_trigger
            WHERE NOT tgisinternal AND tgtype & 4 <> 0 AND tgtype & 3 <> 3 AND tgrelid IN (
                SELECT attrelid UNION SELECT relid FROM pg_partition_tree(attrelid)
            )
        )
        AND attnum > 0 AND NOT attisdropped AND pg_class.oid = to_regclass("""


class _Column(NamedTuple):
    # For a domain, the OID of its base type.
    oid: int
    # For an array, the OID of its items' type.
    item_oid: int
    # It has a length, a precision or a list of fields, as `interval day` does.
    is_restricted: bool


class CopyEncoder:
    def __init__(self, database: Database, table: str, types: dict[str, Any]) -> None:
        """`types` has the OID of each of the quoted table's columns."""
        self._database = database
        self._columns = {
            name: _Column(types[name], item_oid, modifier >= 0)
            for name, is_free, item_oid, modifier in database.run(_DESCRIBE_COLUMNS, (table,), ")")
            if is_free
        }
        self._has_dumpers = database.driver == "psycopg"
        # Otherwise a float is written into the statement as a decimal number.
        self._binds = self._has_dumpers and not is_psycopg_cursor(database.cursor, "ClientCursor")

    def encode(self, names: Sequence[str], columns: Sequence[Records]) -> bytes | list[Any] | None:
        """A batch as CSV for `copy_csv` or rows for `copy_rows`. None if it must be inserted."""
        prepared = []
        for name, values in zip(names, columns, strict=True):
            column = self._columns.get(name)
            if column is None or (ready := self._prepare(column, values)) is None:
                return None
            prepared.append(ready)
        if data := _format_csv(prepared):
            return data
        return list(zip(*map(objects, prepared), strict=True)) if self._has_dumpers else None

    def _prepare(self, column: _Column, values: Records) -> Records | None:
        samples = _sample(values)
        if not all(self._is_copied_alike(sample, column) for sample in samples):
            return None
        for cls in map(type, samples if self._binds else ()):
            if cast := _FLOAT_CASTS.get((format_class(cls), column.oid)):
                changed = [cast(each) if type(each) is cls else each for each in objects(values)]
                values = Vector.from_list(changed) or changed
        return values

    def _is_copied_alike(self, sample: Any, column: _Column) -> bool:
        cls = type(sample)
        if self._database.has_user_adapter(cls):
            return False
        if cls is str:
            # Both parse text as the column's type, but only COPY takes "5" for five of its fields.
            return not (column.is_restricted and _INTERVAL in (column.oid, column.item_oid))
        if cls is _Items:
            item = _Column(column.item_oid, _NO_TYPE, column.is_restricted)
            return self._are_items_copied_alike(sample, item)
        if cls in _ZONED_COLUMN_TYPES and sample.tzinfo is not None:
            return column.oid in _ZONED_COLUMN_TYPES[cls]
        return column.oid in _COLUMN_TYPES.get(format_class(cls), ())

    def _are_items_copied_alike(self, items: _Items, item: _Column) -> bool:
        if item.oid == _NO_TYPE or self._database.has_user_adapter(list):
            return False
        return all(
            self._is_copied_alike(sample, item)
            and (format_class(type(sample)), item.oid) not in _FLOAT_CASTS
            for sample in _sample(items)
        )


class _Items(list[Any]):
    """The items of all the lists in a column."""


def _sample(values: Records) -> list[Any]:
    """One value of each class, with a time zone and without."""
    if isinstance(values, Vector) and values.kind in _UNIFORM_KINDS:
        values = [first_present(values)]
    values = objects(values)
    samples = dict(zip(map(type, values), values, strict=True))
    samples.pop(type(None), None)
    if list in samples:
        samples[list] = _Items(item for each in values if type(each) is list for item in each)
    zoned = samples.keys() & _ZONED_COLUMN_TYPES
    times = {(type(v), v.tzinfo is None): v for v in values if type(v) in zoned} if zoned else {}
    return [*samples.values(), *times.values()]


def _format_csv(columns: Sequence[Records]) -> bytes | None:
    """The rows as CSV, if COPY would read them back unchanged.

    COPY reads an empty cell as NULL. That rules out empty strings, and also a single column, where
    the CSV kernel writes None as `""`. How a timedelta's text is read depends on `IntervalStyle`.
    """
    vectors = [column for column in columns if isinstance(column, Vector)]
    if not 1 < len(vectors) == len(columns):
        return None
    for vector in vectors:
        values = vector.to_list() if vector.kind in ("str", "timedelta", "mixed") else []
        if "" in values or (vector.kind != "str" and timedelta in map(type, values)):
            return None
    return format_csv(vectors, ",", False)


def copy_csv(cursor: Any, target: str, pieces: Iterable[bytes]) -> None:
    statement = f"COPY {target} FROM STDIN (FORMAT csv, ENCODING 'UTF8')"
    if hasattr(cursor, "copy_expert"):  # psycopg2
        for piece in pieces:
            cursor.copy_expert(statement, io.BytesIO(piece))
        return
    with cursor.copy(statement) as copy:
        for piece in pieces:
            copy.write(piece)


def copy_rows(cursor: Any, target: str, batches: Iterable[Iterable[Sequence[Any]]]) -> None:
    """COPY rows of any types. This needs psycopg 3, which encodes the values itself."""
    with cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for rows in batches:
            for row in rows:
                copy.write_row(row)
