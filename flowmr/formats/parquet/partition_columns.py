"""The columns of a Parquet file that are spelled in its path.

A path holds only text. flowmr notes in each file that it writes what the types were, and where the
columns stood. For other files, a column is an int if every directory spells one plainly, else text.
"""

from __future__ import annotations

import datetime
import decimal
import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from flowmr.io.files.hive import partitions_in

_NOTE = b"flowmr.partitions"
# By how the name of an Arrow type begins.
_PARSERS: dict[str, Callable[[str], Any]] = {
    "int": int,
    "uint": int,
    "float": float,
    "double": float,
    "bool": "true".__eq__,
    "date": datetime.date.fromisoformat,
    "timestamp": datetime.datetime.fromisoformat,
    "decimal": decimal.Decimal,
}
_PLAIN_INT = re.compile(r"0|-?[1-9][0-9]{0,17}")


def partition_notes(schema: Any, partition_by: Sequence[str]) -> dict[bytes, str]:
    """The metadata that lets `restore` give back what was written."""
    notes = {
        field.name: {"position": position, "type": str(field.type)}
        for position, field in enumerate(schema)
        if field.name in partition_by
    }
    return {_NOTE: json.dumps(notes)} if notes else {}


def text_columns(paths: Sequence[str]) -> frozenset[str]:
    """The partition columns that are not plain integers in all these paths."""
    pairs = {pair for path in paths for pair in partitions_in(path).items()}
    return frozenset(
        name for name, text in pairs if text is not None and not _PLAIN_INT.fullmatch(text)
    )


def restore(path: str, schema: Any, textual: frozenset[str]) -> tuple[list[str], dict[str, Any]]:
    """The names of all of a file's columns, in order, and the values of those in its path."""
    notes = json.loads((schema.metadata or {}).get(_NOTE, "{}"))
    names = list(schema.names)
    spelled = {name: text for name, text in partitions_in(path).items() if name not in names}
    for name, note in notes.items():
        if name in spelled:
            names.insert(note["position"], name)
    names += (name for name in spelled if name not in notes)
    values = {}
    for name, text in spelled.items():
        kind = notes[name]["type"] if name in notes else "string" if name in textual else "int"
        parse = next((parse for start, parse in _PARSERS.items() if kind.startswith(start)), str)
        values[name] = None if text is None else parse(text)
    return names, values
