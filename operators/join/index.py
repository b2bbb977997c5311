"""One side of a join, held in memory and indexed by key, for the other side to stream past.

Matching works on row numbers alone, so keys and values may each be vectors or objects. A value
that is given more than once is copied each time, unless nothing can change it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import deepcopy
from itertools import chain
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.kernels._native import BuildRows, Vector, rows_found
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.keys.encoding import are_plain
from flowmr.operators.keys.key_columns import kernel_keys, new_key_table
from flowmr.operators.keys.pairs import keys_of, make_pairs, unzip, values_of
from flowmr.operators.memory.budget import Account, estimate_bytes
from flowmr.operators.records import BATCH_BYTES, BATCH_ROWS, objects, take

LEFT, RIGHT = 0, 1


class Column:
    """Values that can be taken by row number, as often as is wanted."""

    def __init__(self, parts: list[Records]) -> None:
        vectors = [part for part in parts if isinstance(part, Vector)]
        whole = Vector.concat(vectors) if parts and len(vectors) == len(parts) else None
        self.records: Records = whole or list(chain.from_iterable(map(objects, parts)))
        self._mutable = isinstance(self.records, list) and not are_plain(self.records)

    def take(self, rows: Vector) -> Records:
        values = take(self.records, rows)
        return list(map(_copy, objects(values))) if self._mutable else values


def _copy(value: Any) -> Any:
    if type(value) in (dict, list) and are_plain(value.values() if type(value) is dict else value):
        return value.copy()
    return deepcopy(value)


class JoinIndex:
    def __init__(self, label: Label, side: int, batches: Iterable[Batch], context: Context) -> None:
        self._label = label
        self._side = side
        self._table = new_key_table()
        groups, key_parts, value_parts = [], [], []
        for batch in filter(None, batches):
            keys, values = unzip(label, batch)
            groups.append(self._table.insert(kernel_keys(label, batch, keys))[0])
            key_parts.append(keys)
            value_parts.append(values)
        self._keys, self._values = Column(key_parts).records, Column(value_parts)
        self._postings = BuildRows(_ints(groups), len(self._table))
        self._account = Account(context)
        self._account.native = self._table.nbytes + self._postings.nbytes
        weight = self._account.charge(self._keys) + self._account.charge(self._values.records)
        self._row_weight = weight // max(len(self._keys), 1) + 1

    def find(self, batch: Batch) -> Vector:
        """The group of each pair in a batch from the other side, or -1."""
        keys, _ = unzip(self._label, batch)
        return self._table.find(kernel_keys(self._label, batch, keys))

    def joined(self, batch: Batch, groups: Vector) -> Iterator[Batch]:
        """`(key, (left, right))` for every match, in batches of a bounded size."""
        keys, values = keys_of(batch.records), values_of(batch.records)
        repeats = len(self._table) < len(self._keys)
        column = Column([values]) if repeats else None
        weight = self._row_weight + (estimate_bytes(values) // max(len(batch), 1) if repeats else 0)
        limit = _batch_rows(weight)
        place = (0, 0)
        while place[0] < len(batch):
            probed, built, place = self._postings.matches(groups, place, limit)
            if not probed:
                return
            ours = self._values.take(built)
            theirs = column.take(probed) if column else take(values, probed)
            if self._side == LEFT:
                pairs = make_pairs(take(self._keys, built), make_pairs(ours, theirs))
            else:
                pairs = make_pairs(take(keys, probed), make_pairs(theirs, ours))
            yield batch.derive(pairs, probed.__getitem__)

    def meet(self, groups: Vector) -> None:
        """Note that the other side has these keys."""
        self._postings.mark_matched(groups)

    def pairs(self, *, met: bool) -> Iterator[Batch]:
        """This side's pairs whose keys were met, or those whose keys were not."""
        rows, limit = self._postings.matched_rows(met), _batch_rows(self._row_weight)
        for start in range(0, len(rows), limit):
            some = rows.slice(start, start + limit)
            yield Batch(make_pairs(take(self._keys, some), take(self._values.records, some)))


def pairs_found(batch: Batch, groups: Vector, *, found: bool) -> Batch:
    """The pairs of `batch` that have a group, or those that have none."""
    rows = rows_found(groups, found)
    keys, values = keys_of(batch.records), values_of(batch.records)
    return batch.derive(make_pairs(take(keys, rows), take(values, rows)), rows.__getitem__)


def _batch_rows(row_weight: int) -> int:
    return min(BATCH_BYTES // row_weight + 1, BATCH_ROWS)


def _ints(parts: list[Vector]) -> Vector:
    whole = Vector.concat(parts) if parts else Vector.from_list([])
    assert whole is not None
    return whole
