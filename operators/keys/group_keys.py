"""Numbering keys in the kernels, and keeping each key once."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from itertools import chain

from flowmr.batch import Records
from flowmr.batch_limits import count_fitting
from flowmr.kernels._native import Vector
from flowmr.operators.keys.key_columns import KernelKeys, new_key_table
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.records import BATCH_BYTES, BATCH_ROWS, coalesce, compact, concat, cut, take


class GroupKeys:
    def __init__(self) -> None:
        self._table = new_key_table()
        # The table can give back strs and ints, but not whether a 1 came as True or as 1.0. It
        # alone holds the first groups' keys, for as long as only strs, or only ints, have come.
        self._in_table = 0
        self._kind: str | None = None
        # Each later key as it first came, in the order of the groups.
        self._keys: list[Records] = []
        self._key_bytes = 0

    def __len__(self) -> int:
        return len(self._table)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._key_bytes

    def insert(self, keys: KernelKeys, originals: Records | None = None) -> Vector:
        """Each key's group. New keys get the next numbers. Encodings need their `originals`."""
        groups, fresh = self._table.insert(keys)
        if not self._keys and self._table_gives_back(keys):
            self._in_table += len(fresh)
        elif fresh:
            kept = keys if isinstance(keys, Vector) else originals
            assert kept is not None
            self._keys.append(compact(take(kept, fresh)))
            self._key_bytes += estimate_bytes(self._keys[-1])
        return groups

    def to_records(self) -> Records:
        """The key of each group."""
        return concat([*self._read_table(sys.maxsize, sys.maxsize), *self._keys])

    def batches(self, value_bytes: int) -> Iterator[tuple[int, Records]]:
        """All the keys in batches, each after the number of its first group.

        A batch has room for its keys' share of `value_bytes`, the size of all the groups' values.
        """
        start, size = 0, count_fitting(len(self), value_bytes)
        for keys in chain(self._read_table(BATCH_ROWS, BATCH_BYTES), coalesce(self._keys)):
            for first in range(0, len(keys), size):
                yield start + first, cut(keys, first, min(first + size, len(keys)))
            start += len(keys)

    def _read_table(self, max_rows: int, max_bytes: int) -> Iterator[Vector]:
        start = 0
        while start < self._in_table:
            keys = self._table.stored_keys(start, min(start + max_rows, self._in_table), max_bytes)
            start += len(keys)
            yield keys

    def _table_gives_back(self, keys: KernelKeys) -> bool:
        if not isinstance(keys, Vector) or keys.kind not in ("str", "int") or keys.has_nulls:
            return False
        self._kind = self._kind or keys.kind
        return keys.kind == self._kind
