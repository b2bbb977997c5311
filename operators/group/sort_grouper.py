"""Bringing each key's values together, however many there are.

Pairs are sorted by their group's name, which is the canonical encoding of the key. That needs no
order among the keys themselves, and a key with more values than fit in memory is only a long
stretch of the output.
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


class Groups(NamedTuple):
    """Some keys, with a list of values for each. Every list is whole, except perhaps the last."""

    keys: list[Any]
    values: list[list[Any]]
    # Further lists of the last key's values. They are lost once the next `Groups` is asked for.
    more: Iterator[list[Any]]


class Grouper:
    def __init__(self, label: Label, context: Context, *, ordered: bool = False) -> None:
        """With `ordered`, each group's values go by the `sort_keys` that are added with them."""
        self._label = label
        self._sorter = Sorter(SortOrder(label), context)
        self._ordered = ordered
        self._count = 0

    def add(self, pairs: Records, sort_keys: Records | None = None) -> None:
        """Take pairs that were checked, keys too."""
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

    def drain(self) -> Iterator[Groups]:
        blocks = map(self._divide, self._sorter.drain())
        ahead = next(blocks, None)

        def continuation(name: str) -> Iterator[list[Any]]:
            nonlocal ahead
            while (ahead := next(blocks, None)) and ahead.first == name:
                del ahead.keys[0]
                yield ahead.values.pop(0)
                if ahead.keys:
                    return

        while block := ahead:
            more = continuation(block.last)
            yield Groups(block.keys, block.values, more)
            for _ in more:
                pass

    def _divide(self, rows: SortRows) -> _Block:
        names = vectorise(keys_of(rows.keys) if self._ordered else rows.keys)
        assert isinstance(names, Vector)
        starts = run_starts(names)
        keys = objects(keys_of(take(rows.records, starts)))
        values = objects(values_of(rows.records))
        lists = [values[start:stop] for start, stop in pairwise([*starts.to_list(), len(rows)])]
        return _Block(keys, lists, names[0], names[len(names) - 1])


class _Block(NamedTuple):
    keys: list[Any]
    values: list[list[Any]]
    # The names of the first and the last key, whose groups may reach into other blocks.
    first: str
    last: str
