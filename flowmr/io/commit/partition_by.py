"""`partition_by`: each record's directory, and rows grouped by directory or by bucket."""

from __future__ import annotations

from collections.abc import Callable
from datetime import date
from itertools import chain, count
from types import NoneType
from typing import Any, NamedTuple

from flowmr.batch import Records
from flowmr.errors import OutputError
from flowmr.io.columns import get_fields, get_named_columns
from flowmr.io.commit.buckets import find_bucket
from flowmr.io.files.hive import format_partition_path
from flowmr.kernels._native import Vector, order_by_group
from flowmr.operators.records import objects

_MEMO_ENTRIES = 1 << 17


class RowGroups(NamedTuple):
    """Rows by label. Those of `labels[i]` are `order[bounds[i] : bounds[i + 1]]`, in order."""

    labels: list[str]
    order: Vector
    bounds: list[int]

    @classmethod
    def of(cls, row_labels: list[str]) -> RowGroups:
        numbers = dict(zip(dict.fromkeys(row_labels), count()))
        groups = Vector.from_list(list(map(numbers.__getitem__, row_labels)))
        assert groups is not None
        order, bounds = order_by_group(groups, 0, len(numbers))
        return cls(list(numbers), order, bounds.to_list())


class DirectoryNamer:
    """Remembers the names that it has made, since most records share theirs with others."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self._directories = _Memo(
            lambda key: format_partition_path(names, key if len(names) > 1 else [key])
        )
        self._buckets = _Memo(find_bucket)

    def find_directories(self, records: Records) -> list[str]:
        columns = _extract_columns(records, self._names)
        rows = zip(*columns, strict=True)
        if set(map(type, chain(*columns))) <= {str, int, date, NoneType}:
            return self._directories.get_all(rows if len(columns) > 1 else columns[0])
        # Equal values of other types may name different directories, as 1 and True do.
        keys = list(rows)
        texts = list(map(repr, keys))
        distinct = dict(zip(texts, keys, strict=True))
        found = {text: format_partition_path(self._names, key) for text, key in distinct.items()}
        return list(map(found.__getitem__, texts))

    def find_buckets(self, directories: list[str]) -> list[str]:
        return self._buckets.get_all(directories)


class _Memo(dict[Any, str]):
    def __init__(self, function: Callable[[Any], str]) -> None:
        self._function = function

    def __missing__(self, key: Any) -> str:
        if len(self) >= _MEMO_ENTRIES:
            self.clear()
        value = self[key] = self._function(key)
        return value

    def get_all(self, keys: Any) -> list[str]:
        return list(map(self.__getitem__, keys))


def _extract_columns(records: Records, names: tuple[str, ...]) -> list[list[Any]]:
    if (columns := get_named_columns(records)).keys() >= set(names):
        return [columns[name].to_list() for name in names]
    rows = [row if type(row) is dict else dict(get_fields(row) or {}) for row in objects(records)]
    try:
        return [[row[name] for row in rows] for name in names]
    except KeyError as missing:
        raise OutputError(f"partition_by needs a dict with the key {missing}") from None
