"""Loading DuckDB with one list for each column, since a statement for each row is very slow.

A list's items are given one type before the cast to the column's. So lists are used only for the
pairs of types where that stores what an INSERT of each value does.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from flowmr.batch import Records
from flowmr.io.database.connection import Database
from flowmr.io.database.quoting import quote_name
from flowmr.kernels._native import Vector, measure_decimals
from flowmr.operators.records import objects

_INTEGERS = {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}
# For each kind of Vector, the column types that take it as a list. Its times share one zone.
_COLUMN_TYPES = {
    "bool": {"BOOLEAN"},
    "int": {*_INTEGERS, *(f"U{name}" for name in _INTEGERS), "DOUBLE", "DECIMAL"},
    "float": {"FLOAT", "DOUBLE"},
    "decimal": {"DECIMAL"},
    "str": {"VARCHAR"},
    "bytes": {"BLOB"},
    "date": {"DATE"},
    "datetime": {"TIMESTAMP", "TIMESTAMP WITH TIME ZONE"},
}
# Decimals in one list must fit one type, of 38 digits. DuckDB may count a leading zero.
_MAX_DIGITS = 37
# A row cannot refer to another of the same statement, and triggers would run at other moments.
_NEEDS_ROWS = """
    SELECT 1 FROM (
        SELECT table_name FROM duckdb_constraints()
        WHERE lower(referenced_table) = lower(table_name)
        UNION ALL SELECT table_name FROM duckdb_triggers()
    ) WHERE lower(table_name) = lower("""


class ListEncoder:
    def __init__(self, database: Database, name: str, types: dict[str, Any]) -> None:
        """`name` is the table's own, with no schema, and `types` has each column's type."""
        self._types = {} if database.run(_NEEDS_ROWS, (name,), ")") else types

    def encode(self, names: Sequence[str], columns: Sequence[Records]) -> dict[str, Any] | None:
        """A batch for `insert_lists`. None if it must be inserted a row at a time."""
        if not all(map(self._takes, names, columns)):
            return None
        return dict(zip(names, map(objects, columns), strict=True))

    def _takes(self, name: str, values: Records) -> bool:
        if name not in self._types or not isinstance(values, Vector):
            return False
        if values.kind == "decimal" and measure_decimals(values)[0] > _MAX_DIGITS:
            return False
        kind = str(self._types[name])
        kind = "DECIMAL" if kind.startswith("DECIMAL(") and kind.endswith(")") else kind
        return values.kind == "none" or kind in _COLUMN_TYPES.get(values.kind, ())


def insert_lists(cursor: Any, target: str, batches: Iterable[dict[str, Any]]) -> None:
    for columns in batches:
        # An error names its column by this alias, and would otherwise print the whole list.
        outputs = ", ".join(f"unnest(?) AS {quote_name(name)}" for name in columns)
        cursor.execute(f"INSERT INTO {target} SELECT {outputs}", list(columns.values()))
