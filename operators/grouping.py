"""Bringing each key's values together, however many there are.

Pairs are sorted by the canonical encoding of their keys. That needs no order among the keys
themselves, and makes a key with more values than fit in memory just a long stretch of the output.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from flowmr.batch import Records
from flowmr.kernels._native import Vector, run_starts
from flowmr.operators.context import Context
from flowmr.operators.function import Label
from flowmr.operators.keys import encode
from flowmr.operators.ordering import Order
from flowmr.operators.pairs import keys_of, objects, values_of, zipped
from flowmr.operators.rows import Rows, take, vectorize
from flowmr.operators.sorter import Sorter


class Groups(NamedTuple):
    """Some keys, with a list of values for each. Every list is whole, except perhaps the last."""

    keys: list[Any]
    values: list[list[Any]]
    # Further lists of the last key's values. They are lost once the next `Groups` is asked for.
    more: Iterator[list[Any]]


class Grouper:
    def __init__(self, label: Label, context: Context, *, ordered: bool = False) -> None:
        """With `ordered`, each group's values go by the `sort_keys` that are added with them."""
        self._sorter = Sorter(Order(label), context)
        self._native = context.options.native
        self._ordered = ordered
        self._count = 0

    def add(self, pairs: Records, sort_keys: Records | None = None) -> None:
        """Take pairs that were checked, keys too."""
        if not len(pairs):
            return
        keys = self._encodings(keys_of(pairs))
        if sort_keys is not None:
            keys = zipped(keys, vectorize(sort_keys) if self._native else sort_keys)
        self._sorter.add(Rows.ranked(self._count, pairs, keys))
        self._count += len(pairs)

    def pairs(self) -> Iterator[Records]:
        """Give all the pairs, and keep them."""
        return (rows.records for rows in self._sorter)

    def drain(self) -> Iterator[Groups]:
        blocks = map(self._divide, self._sorter.drain())
        ahead = next(blocks, None)

        def continuation(encoding: str) -> Iterator[list[Any]]:
            nonlocal ahead
            while (ahead := next(blocks, None)) and ahead.first == encoding:
                del ahead.keys[0]
                yield ahead.values.pop(0)
                if ahead.keys:
                    return

        while block := ahead:
            more = continuation(block.last)
            yield Groups(block.keys, block.values, more)
            for _ in more:
                pass

    def _encodings(self, keys: Records) -> Records:
        encodings = [encode(key).decode("latin-1") for key in objects(keys)]
        return vectorize(encodings) if self._native else encodings

    def _divide(self, rows: Rows) -> _Block:
        encodings = keys_of(rows.keys) if self._ordered else rows.keys
        starts = _starts(encodings)
        keys = objects(keys_of(take(rows.records, starts)))
        values = objects(values_of(rows.records))
        lists = [values[start:stop] for start, stop in pairwise([*objects(starts), len(rows)])]
        return _Block(keys, lists, encodings[0], encodings[len(rows) - 1])


class _Block(NamedTuple):
    keys: list[Any]
    values: list[list[Any]]
    # The encodings of the first and the last key, whose groups may reach into other blocks.
    first: str
    last: str


def _starts(encodings: Records) -> Records:
    if isinstance(encodings, Vector):
        return run_starts(encodings)
    changes = enumerate(pairwise(encodings), 1)
    return [0, *(row for row, (before, after) in changes if before != after)]
