"""Converts between records and a database's rows, by column, and as Vectors if possible."""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from flowmr import pickling
from flowmr.batch import Records
from flowmr.errors import InputError, OutputError, format_error
from flowmr.io.columns import ColumnValues, get_fields, to_columns
from flowmr.io.commit.encoder import OutputFormat
from flowmr.io.database.builtin_values import to_builtin
from flowmr.io.database.insert import InsertBatch
from flowmr.kernels._native import Vector
from flowmr.operators.records import objects


def to_records(names: list[str], rows: list[Sequence[Any]]) -> Records:
    if len(set(names)) < len(names):
        raise InputError(
            f"read_database: two columns have one name, so rows cannot be dicts: {names!r:.300}. "
            "Rename one with AS."
        )
    if not rows:
        return []
    vector = _to_vector(rows)
    if vector is not None and vector.kind == "tuple" and names:
        return Vector.dict_of(names, vector.children)
    columns = map(_convert_fetched, zip(*rows, strict=True))
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


class DatabaseOutput(OutputFormat):
    """The format of staged rows: one pickled `InsertBatch` after another.

    Records with different keys stay apart, so a column that one lacks gets the table's default.
    """

    extension = ""

    def __init__(self, columns: Sequence[str], kept: frozenset[str] = frozenset()) -> None:
        self._columns, self._kept = tuple(columns), kept

    def encode(self, records: Records) -> tuple[None, bytes]:
        inserts = []
        for group in map(to_columns, _group_by_keys(records)):
            names = self._match_columns(group)
            inserts.append((names, list(map(self._compact, names, group.cells))))
        try:
            return None, b"".join(map(pickling.dumps, inserts))
        except Exception as error:
            raise OutputError(
                f"one of its values cannot be pickled: {format_error(error)}"
            ) from None

    def _compact(self, name: str, values: Records) -> Records:
        if isinstance(values, Vector) and not values.opaque_objects():
            return values
        values = objects(values)
        if vector := _to_vector(values):
            return vector
        try:
            converted = list(to_builtin(values, self._kept))
        except (ValueError, RecursionError) as error:
            raise OutputError(f"column {name!r}: {error}") from None
        return _to_vector(converted) or converted

    def _match_columns(self, group: ColumnValues) -> tuple[str, ...]:
        if group.names is None and len(group.cells) == len(self._columns):
            return self._columns
        if not group.names:
            raise OutputError(
                f"it has {len(group.cells)} values, but {self._describe()}. "
                "To fill only some, map each record to a dict."
            )
        targets = tuple(map(self._match_column, group.names))
        if len(set(targets)) < len(targets):
            raise OutputError("two of its keys name one column, since they differ only in case")
        return targets

    def _match_column(self, key: str) -> str:
        """Databases fold the case of names that were not quoted, each in its own direction."""
        if key in self._columns:
            return key
        alike = [column for column in self._columns if column.casefold() == key.casefold()]
        if len(alike) != 1:
            raise OutputError(
                f"it has the key {key!r}, but {self._describe()}. Drop the key, or add the column."
            )
        return alike[0]

    def _describe(self) -> str:
        return f"the table's columns are {list(self._columns)!r:.400}"


def read_inserts(path: str, start: int, end: int) -> Iterator[InsertBatch]:
    """The batches that `DatabaseOutput` has put between two offsets of a file."""
    with open(path, "rb") as file:
        file.seek(start)
        while file.tell() < end:
            yield pickle.load(file)


def _convert_fetched(values: Sequence[Any]) -> Sequence[Any]:
    """psycopg2 gives bytes as a memoryview, and pgvector gives NumPy's arrays."""
    is_odd = any(cls is memoryview or cls.__module__ == "numpy" for cls in set(map(type, values)))
    return to_builtin(values) if is_odd else values


def _group_by_keys(records: Records) -> list[Records]:
    if isinstance(records, Vector) and records.kind != "mixed":
        return [records]
    groups: defaultdict[tuple[Any, ...] | None, list[Any]] = defaultdict(list)
    for record in objects(records):
        fields = record if type(record) is dict else get_fields(record)
        groups[None if fields is None else tuple(fields)].append(record)
    return list(groups.values())


def _to_vector(values: list[Any]) -> Vector | None:
    """None if a value would be opaque, since it may need `to_builtin`."""
    vector = Vector.from_list(values)
    return None if vector is None or vector.opaque_objects() else vector
