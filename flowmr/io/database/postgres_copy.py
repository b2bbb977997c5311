"""Loading PostgreSQL by COPY, which is many times as fast as INSERT."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from typing import Any

from flowmr.batch import Records
from flowmr.kernels._native import Vector, format_csv

# PostgreSQL's numbers for the types that read a kind's text just as they would take its value.
_FRACTIONS = {700, 701, 1700}
_TYPES = {"bool": {16}, "int": {20, 21, 23, *_FRACTIONS}, "float": _FRACTIONS}


def as_csv(columns: Sequence[Records], types: Sequence[int]) -> bytes | None:
    """The rows, spelled natively, if COPY would read them back unchanged.

    It takes an empty cell for NULL, so that rules out empty text, and the quoted lone cell.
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
    """Only psycopg 3 can spell any value for COPY."""
    with cursor.copy(f"COPY {target} FROM STDIN") as copy:
        for rows in batches:
            for row in rows:
                copy.write_row(row)
