"""Loading PostgreSQL by COPY, which is many times as fast as INSERT."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from typing import Any

from flowmr.batch import Records
from flowmr.kernels._native import Vector, format_csv

# For each kind of Vector, the OIDs of the column types that give the same value by COPY as by
# INSERT. Any type will do for text.
_FRACTIONS = {700, 701, 1700}
_TYPES = {"bool": {16}, "int": {20, 21, 23, *_FRACTIONS}, "float": _FRACTIONS}


def encode_for_copy(columns: Sequence[Records], types: Sequence[int]) -> bytes | None:
    """The rows as CSV, if COPY would read them back unchanged.

    COPY reads an empty cell as NULL. That rules out empty strings, and also a single column, where
    the CSV kernel writes None as `""`.
    """
    vectors = [column for column in columns if isinstance(column, Vector)]
    if not 1 < len(vectors) == len(columns):
        return None
    for vector, its_type in zip(vectors, types, strict=True):
        if its_type not in _TYPES.get(vector.kind, {its_type}):
            return None
        if vector.kind == "str" and "" in vector.to_list():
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
