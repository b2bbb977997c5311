"""The columns of a Parquet file whose values are in its path, as `name=value` directories.

A path holds only text. In the metadata of each file that it writes, flowmr records these columns'
types and positions. For other files, a column is an int if every value is a plain one, else text.
In a Delta table, the log has the columns and these values.
"""

from __future__ import annotations

import datetime
import decimal
import json
from collections.abc import Callable, Sequence
from typing import Any

from flowmr.errors import InputError
from flowmr.io.files.hive import infer_value, parse_partition_path
from flowmr.io.files.input_file import InputFile

_METADATA_KEY = b"flowmr.partitions"
# The parser for each Arrow type, by the start of the type's name.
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


def make_partition_metadata(schema: Any, partition_by: Sequence[str]) -> dict[bytes, str]:
    """The metadata that lets `restore_columns` give back what was written."""
    written = {
        field.name: {"position": position, "type": str(field.type)}
        for position, field in enumerate(schema)
        if field.name in partition_by
    }
    return {_METADATA_KEY: json.dumps(written)} if written else {}


def restore_columns(
    file: InputFile, schema: Any, text_partitions: frozenset[str]
) -> tuple[list[str], dict[str, Any]]:
    """The names of all of a file's columns, in order, and the values of those that it lacks."""
    if (table := file.table) is None:
        return _restore_from_path(file.name, schema, text_partitions)
    stored = set(schema.names)
    values = dict.fromkeys(name for name in table.types if name not in stored)
    unused = {name.lower() for name in stored - table.types.keys()}
    if respelled := [name for name in values if name.lower() in unused]:
        raise InputError(
            f"this file spells its Delta table's column {respelled[0]!r} in another case. "
            "Write the table again with the engine that wrote it.",
            file.name,
        )
    if table.is_in_partition:
        in_path = _restore_from_path(file.name, schema, text_partitions)[1]
        values |= {name: value for name, value in in_path.items() if name not in table.types}
    return list(table.types | values), values | table.partitions


def _restore_from_path(
    path: str, schema: Any, text_partitions: frozenset[str]
) -> tuple[list[str], dict[str, Any]]:
    written = json.loads((schema.metadata or {}).get(_METADATA_KEY, "{}"))
    names = list(schema.names)
    in_path = {name: text for name, text in parse_partition_path(path).items() if name not in names}
    for name, column in written.items():
        if name in in_path:
            names.insert(column["position"], name)
    names += (name for name in in_path if name not in written)
    values = {}
    for name, text in in_path.items():
        if text is None or name not in written:
            values[name] = infer_value(name, text, text_partitions)
            continue
        kind = written[name]["type"]
        parse = next((parse for start, parse in _PARSERS.items() if kind.startswith(start)), str)
        values[name] = parse(text)
    return names, values
