"""Records as the rows of a table, for the formats that have columns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple, cast

from flowmr.batch import Records
from flowmr.errors import ConfigError, OutputError
from flowmr.kernels._native import Vector
from flowmr.operators.records import objects

_NAME_THEM = "Map each record to a dict first."


class Columns(NamedTuple):
    # None for plain tuples and lists, whose cells have only positions.
    names: tuple[str, ...] | None
    cells: Sequence[Records]


def parse_column_names(given: object, argument: str) -> tuple[str, ...]:
    """The value of an argument that takes a column's name, or several."""
    many = isinstance(given, Iterable) and not isinstance(given, str)
    names = tuple(cast(Iterable[Any], given)) if many else (given,)
    if not names or not all(isinstance(name, str) for name in names):
        raise ConfigError(f"{argument} must be a column's name or a list of them, not {given!r}")
    if len(set(names)) < len(names):
        raise ConfigError(f"{argument} names a column twice: {list(names)!r}")
    return names


def fields_of(record: Any) -> Mapping[Any, Any] | None:
    """The named values of a mapping, a namedtuple or a dataclass."""
    if isinstance(record, dict | Mapping):
        return record
    if isinstance(record, tuple) and hasattr(record, "_fields"):
        return dict(zip(record._fields, record, strict=True))
    if dataclasses.is_dataclass(record) and not isinstance(record, type):
        return {each.name: getattr(record, each.name) for each in dataclasses.fields(record)}
    return None


def columns_of(records: Records, names: tuple[str, ...] | None = None) -> Columns:
    """Take one or more records apart. A key that a record lacks is None.

    Without `names`, the columns are all the keys, in the order that they first appear.
    """
    if isinstance(records, Vector) and records.kind == "dict" and not records.has_nulls:
        found = records.names
        if found and sorted(found) == sorted(names or found):
            cells = dict(zip(found, records.children, strict=True))
            return Columns(names or found, [cells[name] for name in names or found])
    if isinstance(records, Vector) and records.kind == "tuple" and not records.has_nulls:
        width = len(records.children)
        if width and records.record_class is None and (names is None or len(names) == width):
            return Columns(names, records.children)
    rows = objects(records)
    kinds = set(map(type, rows))
    if kinds <= {tuple, list}:
        return _by_position(rows, names)
    if kinds != {dict}:
        rows = [_as_dict(row, names) for row in rows]
    return _by_name(rows, names)


def check_known(found: Iterable[str], known: Sequence[str]) -> None:
    for name in found:
        if name not in known:
            raise OutputError(
                f"a record has the key {name!r}, but the columns are {list(known)!r:.300}. "
                "They are the first record's keys, unless you list them (names= for CSV, "
                "schema= for Parquet). List them all, or give every record the same keys."
            )


def _as_dict(record: Any, names: tuple[str, ...] | None) -> dict[Any, Any]:
    fields = fields_of(record)
    if fields is not None:
        return dict(fields)
    if names is not None and isinstance(record, tuple | list):
        _check_widths([record], len(names))
        return dict(zip(names, record, strict=True))
    raise OutputError(f"a {type(record).__name__} has no column names. {_NAME_THEM}")


def _by_position(rows: list[Any], names: tuple[str, ...] | None) -> Columns:
    _check_widths(rows, len(names or rows[0]))
    if not rows[0]:
        raise OutputError(f"a record has no columns. {_NAME_THEM}")
    return Columns(names, [list(column) for column in zip(*rows, strict=True)])


def _check_widths(rows: list[Any], width: int) -> None:
    for other in set(map(len, rows)) - {width}:
        raise OutputError(f"a record has {other} values, but there are {width} columns")


def _by_name(rows: list[dict[Any, Any]], names: tuple[str, ...] | None) -> Columns:
    found = tuple(dict.fromkeys(chain.from_iterable(rows)))
    for key in found:
        if not isinstance(key, str):
            raise OutputError(f"a column's name must be a str, not {key!r:.80}")
    if names is not None:
        check_known(found, names)
    names = names or found
    try:
        return Columns(names, [list(map(itemgetter(name), rows)) for name in names])
    except KeyError:
        return Columns(names, [[row.get(name) for row in rows] for name in names])


def dicts_of(columns: Mapping[str, Records], count: int) -> Records:
    """`count` rows with these columns: a vector, if they all are."""
    vectors = [column for column in columns.values() if isinstance(column, Vector)]
    if not columns:
        return Vector.constant({}, count) or [{} for _ in range(count)]
    if len(vectors) == len(columns):
        return Vector.dict_of(list(columns), vectors)
    lists = map(objects, columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]
