"""Adding staged rows to a table, so that it holds what the driver's plain INSERT would store."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

from flowmr.batch import Records
from flowmr.errors import OutputError, format_error
from flowmr.io.database.connection import Database
from flowmr.io.database.drivers import format_class
from flowmr.io.database.duckdb_lists import ListEncoder, insert_lists
from flowmr.io.database.postgres_copy import JSON_TYPES, CopyEncoder, copy_csv, copy_rows
from flowmr.kernels._native import Vector
from flowmr.operators.records import objects

# The names of some of a table's columns, and the values of each.
InsertBatch: TypeAlias = tuple[tuple[str, ...], list[Records]]

# Every database allows a SELECT this many values.
_PROBED_VALUES = 250


class TableLoader:
    """It looks at the table once, so it serves one transaction."""

    def __init__(self, database: Database, table: Sequence[str]) -> None:
        self._database, self._table = database, database.quote(*table)
        self._types = database.columns(self._table)
        self._copier = self._lister = None
        if database.is_postgresql:
            self._copier = CopyEncoder(database, self._table, self._types)
        elif database.driver == "duckdb":
            self._lister = ListEncoder(database, table[-1], self._types)
        # The columns of the batch that is being sent.
        self._latest: dict[str, Records] = {}

    def load(self, batches: Iterable[InsertBatch]) -> None:
        """After an error, the transaction is no longer of use."""
        try:
            self._send(batches)
        except (OutputError, MemoryError):
            raise
        except Exception as error:
            # Drivers give at most a parameter's number when they cannot send its value.
            self._database.rollback()
            if not _try_select(self._database, []):
                for name, values in self._latest.items():
                    _check_sendable(self._database, name, objects(values), type(error))
            raise

    def _send(self, batches: Iterable[InsertBatch]) -> None:
        database, encoded = self._database, (self._encode(*batch) for batch in batches)
        for (names, send_bulk), run in groupby(encoded, lambda each: each[:2]):
            target = f"{self._table} ({', '.join(map(database.quote, names))})"
            pieces = (piece for _, _, piece in run)
            if send_bulk:
                send_bulk(database.cursor, target, pieces)
            else:
                database.insert(target, len(names), pieces)

    def _encode(self, names: tuple[str, ...], columns: list[Records]) -> tuple[Any, Any, Any]:
        """The names, the function that sends this batch in bulk if one can, and its rows."""
        columns = list(map(self._adapt, names, columns))
        self._latest = dict(zip(names, columns, strict=True))
        if self._copier and (data := self._copier.encode(names, columns)):
            return names, copy_csv if isinstance(data, bytes) else copy_rows, data
        if self._lister and (lists := self._lister.encode(names, columns)):
            return names, insert_lists, lists
        return names, None, zip(*map(objects, columns), strict=True)

    def _adapt(self, name: str, values: Records) -> Records:
        if self._database.is_postgresql and self._types[name] in JSON_TYPES:
            return self._serialize(name, objects(values))
        if self._database.driver == "sqlite3" and _has_nan(values):
            raise OutputError(
                f"SQLite would store the NaN in column {name!r} as NULL. If that is what you "
                "want, map it to None first."
            )
        return values

    def _serialize(self, name: str, values: list[Any]) -> Records:
        classes = set(filter(self._is_serialized, set(map(type, values))))
        try:
            texts = [json.dumps(v, default=_to_json) if type(v) in classes else v for v in values]
        except (TypeError, ValueError) as error:
            raise OutputError(f"column {name!r} takes JSON, but {error}. Convert it.") from None
        vector = Vector.from_list(texts)
        return vector if vector is not None and vector.kind == "str" else texts

    def _is_serialized(self, cls: type) -> bool:
        """Whether its values are made JSON for a JSON column. A str is taken to be JSON already."""
        if issubclass(cls, dict | list | tuple):
            return not self._database.has_user_adapter(cls)
        return issubclass(cls, int | float) or format_class(cls) == "numpy.float32"


def _to_json(value: Any) -> float:
    """A float32 has been left as it is for psycopg."""
    if format_class(type(value)) != "numpy.float32":
        raise TypeError(f"JSON has no {type(value).__name__}")
    return float(value)


def _has_nan(values: Records) -> bool:
    if isinstance(values, Vector) and values.kind not in ("float", "mixed"):
        return False
    return any(isinstance(each, float) and each != each for each in objects(values))


def _check_sendable(database: Database, name: str, values: list[Any], seen: type) -> None:
    """Raise an error that names the column, if merely selecting a value fails as the load did."""
    for start in range(0, len(values), _PROBED_VALUES):
        some = values[start : start + _PROBED_VALUES]
        for value in some if _try_select(database, some) else ():
            if type(error := _try_select(database, [value])) is seen:
                assert error
                raise OutputError(
                    f"write_database cannot store {value!r:.80} in column {name!r}\n"
                    f"  {format_error(error)}\n"
                    f"  Map the {type(value).__name__} to a value that it takes, such as text."
                ) from None


def _try_select(database: Database, values: list[Any]) -> Exception | None:
    pieces = [piece for value in values for piece in (",", (value,))]
    try:
        database.run("SELECT 1", *pieces)
    except Exception as error:
        database.rollback()
        return error
    return None
