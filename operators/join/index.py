"""The build side of a hash join, indexed by key in memory. The probe side streams past it.

Matching works on row numbers alone, so keys and values may each be vectors or objects. A value
that is given more than once is copied each time, unless nothing can change it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from itertools import chain
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.kernels._native import BuildRows, Vector, rows_found
from flowmr.kernels.mapped import MappedVector, is_flat
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.keys.encoding import are_plain
from flowmr.operators.keys.key_columns import kernel_keys, new_key_table
from flowmr.operators.keys.pairs import keys_of, make_pairs, unzip, values_of
from flowmr.operators.memory.budget import MemoryReservation, estimate_bytes
from flowmr.operators.records import BATCH_BYTES, BATCH_ROWS, concat, take
from flowmr.pickling import sentinels

LEFT, RIGHT = 0, 1


class ValueColumn:
    """Values that can be taken by row number, any number of times. Mutable ones are copied."""

    def __init__(self, records: Records) -> None:
        self.column = _make_column(records)
        self._mutable = not are_plain(
            records if isinstance(records, list) else records.opaque_objects()
        )
        self._copy = _choose_copy(records) if self._mutable and isinstance(records, list) else _copy

    def take(self, rows: Vector) -> Records:
        values = _take(self.column, rows)
        if not self._mutable:
            return values
        return (
            list(map(self._copy, values)) if isinstance(values, list) else values.map_opaque(_copy)
        )


def _make_column(records: Records) -> MappedVector | list[Any]:
    return records if isinstance(records, list) else MappedVector(records)


def _take(column: MappedVector | list[Any], rows: Vector) -> Records:
    return take(column, rows) if isinstance(column, list) else column.take(rows)


def _choose_copy(values: list[Any]) -> Callable[[Any], Any]:
    """Rows of a table are checked all at once, which is far cheaper than at each copy."""
    are_dicts = set(map(type, values)) == {dict}
    is_flat = are_dicts and are_plain(list(chain.from_iterable(map(dict.values, values))))
    return dict.copy if is_flat else _copy


def _copy(value: Any) -> Any:
    if type(value) in (dict, list) and are_plain(value.values() if type(value) is dict else value):
        return value.copy()
    return deepcopy(value, sentinels.make_memo())


class JoinIndex:
    """Its pickle is for `BuiltOnce`. The process that loads it must call `reserve`."""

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
        keys, values = concat(key_parts), concat(value_parts)
        self._keys, self._values = _make_column(keys), ValueColumn(values)
        self._build_rows = BuildRows(_concat_groups(groups), len(self._table))
        self._reservation = MemoryReservation(context)
        self._reservation.native = self._table.nbytes + self._build_rows.nbytes
        # Of the native bytes, those that processes can map.
        self._flat_bytes, nbytes = self._reservation.native, 0
        for records in (keys, values):
            nbytes += (size := self._reservation.grow(records))
            self._flat_bytes += size if isinstance(records, Vector) and is_flat(records) else 0
        self._native_bytes, self._python_bytes = self._reservation.native, self._reservation.python
        self._row_bytes = nbytes // max(len(keys), 1) + 1

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_reservation"}

    def reserve(self, context: Context, sharers: int) -> None:
        """Count this process's part of an index that so many processes map."""
        self._reservation = MemoryReservation(context)
        others = self._flat_bytes - self._flat_bytes // sharers
        self._reservation.native = self._native_bytes - others
        self._reservation.python = self._python_bytes

    def find(self, batch: Batch) -> Vector:
        """For each pair of the probe side, its key's number in the index, or -1."""
        keys, _ = unzip(self._label, batch)
        return self._table.find(kernel_keys(self._label, batch, keys))

    def match(self, batch: Batch, groups: Vector) -> Iterator[Batch]:
        """`(key, (left, right))` for every match, in batches of a bounded size."""
        keys, values = keys_of(batch.records), values_of(batch.records)
        repeats = len(self._table) < len(self._keys)
        column = ValueColumn(values) if repeats else None
        nbytes = self._row_bytes + (estimate_bytes(values) // max(len(batch), 1) if repeats else 0)
        limit = _rows_per_batch(nbytes)
        position = (0, 0)
        while position[0] < len(batch):
            probe_rows, build_rows, position = self._build_rows.matches(groups, position, limit)
            if not probe_rows:
                return
            build_values = self._values.take(build_rows)
            probe_values = column.take(probe_rows) if column else take(values, probe_rows)
            if self._side == LEFT:
                pairs = make_pairs(
                    _take(self._keys, build_rows), make_pairs(build_values, probe_values)
                )
            else:
                pairs = make_pairs(take(keys, probe_rows), make_pairs(probe_values, build_values))
            yield batch.derive(pairs, probe_rows.__getitem__)

    def mark_matched(self, groups: Vector) -> None:
        """Note that the probe side has these keys."""
        self._build_rows.mark_matched(groups)

    def pairs(self, *, matched: bool) -> Iterator[Batch]:
        """The build side's pairs whose keys were matched, or those whose keys were not."""
        rows, limit = self._build_rows.matched_rows(matched), _rows_per_batch(self._row_bytes)
        for start in range(0, len(rows), limit):
            some = rows.slice(start, start + limit)
            yield Batch(make_pairs(_take(self._keys, some), _take(self._values.column, some)))


def select_pairs(batch: Batch, groups: Vector, *, found: bool) -> Batch:
    """The pairs of `batch` whose keys were found in the index, or those whose keys were not."""
    rows = rows_found(groups, found)
    keys, values = keys_of(batch.records), values_of(batch.records)
    return batch.derive(make_pairs(take(keys, rows), take(values, rows)), rows.__getitem__)


def _rows_per_batch(row_bytes: int) -> int:
    return min(BATCH_BYTES // row_bytes + 1, BATCH_ROWS)


def _concat_groups(parts: list[Vector]) -> Vector:
    whole = Vector.concat(parts) if parts else Vector.from_list([])
    assert whole is not None
    return whole
