"""Bringing each key's values together, however many there are.

Pairs are sorted by the canonical encoding of their key. So the keys themselves need no order, and
a key with more values than fit in memory is only a long stretch of the output.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from flowmr.batch import Batch, Records
from flowmr.kernels._native import Vector, encode_keys_as_text, run_starts
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.keys.key_columns import kernel_keys
from flowmr.operators.keys.pairs import keys_of, make_pairs, values_of
from flowmr.operators.records import objects, take, vectorise
from flowmr.operators.sort.external_merge import Sorter
from flowmr.operators.sort.key_order import SortOrder
from flowmr.operators.sort.rows import SortRows


class GroupBatch(NamedTuple):
    """Some keys, with a list of values for each. Every list is whole, except perhaps the last."""

    keys: list[Any]
    values: list[list[Any]]
    # The rest of the last key's values. They must be read before the next `GroupBatch` is.
    more: Iterator[list[Any]]


class Grouper:
    def __init__(self, label: Label, context: Context, *, ordered: bool = False) -> None:
        """With `ordered`, each group's values are sorted by the `sort_keys` added with them."""
        self._label = label
        self._sorter = Sorter(SortOrder(label), context)
        self._ordered = ordered
        self._count = 0

    def add(self, pairs: Records, sort_keys: Records | None = None) -> None:
        """Take pairs whose keys have been checked."""
        if not len(pairs):
            return
        keys: Records = encode_keys_as_text(kernel_keys(self._label, Batch(pairs), keys_of(pairs)))
        if sort_keys is not None:
            keys = make_pairs(keys, vectorise(sort_keys))
        self._sorter.add(SortRows.ranked(self._count, pairs, keys))
        self._count += len(pairs)

    def pairs(self) -> Iterator[Records]:
        """Give all the pairs, and keep them."""
        return (rows.records for rows in self._sorter)

    def drain(self) -> Iterator[GroupBatch]:
        blocks = map(self._group_rows, self._sorter.drain())
        ahead = next(blocks, None)

        def read_more(encoding: str) -> Iterator[list[Any]]:
            nonlocal ahead
            while (ahead := next(blocks, None)) and ahead.first == encoding:
                del ahead.keys[0]
                yield ahead.values.pop(0)
                if ahead.keys:
                    return

        while block := ahead:
            more = read_more(block.last)
            yield GroupBatch(block.keys, block.values, more)
            for _ in more:
                pass

    def _group_rows(self, rows: SortRows) -> _GroupedRows:
        encodings = vectorise(keys_of(rows.keys) if self._ordered else rows.keys)
        assert isinstance(encodings, Vector)
        starts = run_starts(encodings)
        keys = objects(keys_of(take(rows.records, starts)))
        values = objects(values_of(rows.records))
        lists = [values[start:stop] for start, stop in pairwise([*starts.to_list(), len(rows)])]
        return _GroupedRows(keys, lists, encodings[0], encodings[len(encodings) - 1])


class _GroupedRows(NamedTuple):
    keys: list[Any]
    values: list[list[Any]]
    # The encodings of the first and the last key, whose groups may reach into other blocks.
    first: str
    last: str
