"""The order of `sort_by`: by key, with NaN last, and then by rank, so that no two rows tie.

Keys in a vector are ordered by the kernels, and all others by Python, which gives the same order.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from heapq import nlargest, nsmallest
from itertools import chain
from operator import ne
from typing import Any

from flowmr.batch import Records
from flowmr.kernels._native import Vector, rows_by_partition, search_sorted, sort_order
from flowmr.operators.calls.function import Label
from flowmr.operators.records import objects, vectorise
from flowmr.operators.sort.rows import SortRows
from flowmr.structs import struct

_NEVER_NAN = frozenset({str, int, bytes, bool})
_SEQUENCES = (tuple, list)
_KeysAndRanks = tuple[Vector, Vector]
_ADVICE = (
    "Sort keys must be comparable with each other."
    " To put missing values last, use a key such as (x is None, x)."
)


@struct(frozen=True)
class SortOrder:
    label: Label
    reverse: bool = False

    def argsort(self, rows: SortRows) -> Records:
        """The numbers of the rows, from the first in this order to the last."""
        if (native := rows.native_columns()) and (order := sort_order(*native, self.reverse)):
            return order
        # Two stable passes ask only `<` of the keys, as `sorted` does; tuples would ask `==`.
        numbers = sorted(range(len(rows)), key=objects(rows.ranks).__getitem__)
        with self._report_errors():
            numbers.sort(key=self._comparable_keys(rows).__getitem__, reverse=self.reverse)
        return numbers

    def first(self, rows: SortRows, count: int) -> SortRows:
        """The first `count` in this order, of rows whose ties are already in order."""
        if rows.native_columns():
            return rows.take(self.argsort(rows), 0, count)
        select = nlargest if self.reverse else nsmallest
        with self._report_errors():
            numbers = select(count, range(len(rows)), key=self._comparable_keys(rows).__getitem__)
        return rows.take(numbers)

    def search(self, ordered: SortRows, probes: SortRows) -> Records:
        """For each probe, how many of the ordered rows go before it."""
        left, right = ordered.native_columns(), probes.native_columns()
        if left and right and (positions := self._search_natively(left, right)):
            return positions
        with self._report_errors():
            return list(self._bisect(ordered, probes))

    def split_at(self, rows: SortRows, bounds: SortRows) -> list[Vector]:
        """The numbers of the rows up to the first bound, then up to the second, and so on."""
        ranges = vectorise(self.search(bounds, rows))
        assert isinstance(ranges, Vector)
        return rows_by_partition(ranges, len(bounds) + 1)

    def _search_natively(self, ordered: _KeysAndRanks, probes: _KeysAndRanks) -> Vector | None:
        if positions := search_sorted(*ordered, *probes, self.reverse):
            return positions
        # The keys differ in kind, as ints and floats do. Joining them gives both the same kinds.
        keys, cut = Vector.concat_mixed([ordered[0], probes[0]]), len(ordered[0])
        return search_sorted(
            keys.slice(0, cut), ordered[1], keys.slice(cut, len(keys)), probes[1], self.reverse
        )

    def _bisect(self, ordered: SortRows, probes: SortRows) -> Iterator[int]:
        keys, ranks, reverse = self._comparable_keys(ordered), ordered.ranks, self.reverse

        def is_not_before(row: int) -> bool:
            # A key need not be comparable with its own copy, so equal ranks identify a row.
            if ranks[row] != rank:
                if keys[row] < key:
                    return reverse
                if key < keys[row]:
                    return not reverse
            return bool(ranks[row] >= rank)

        numbers = range(len(keys))
        for key, rank in zip(self._comparable_keys(probes), objects(probes.ranks), strict=True):  # noqa: B007
            yield bisect_left(numbers, True, key=is_not_before)

    def _comparable_keys(self, rows: SortRows) -> list[Any]:
        keys = objects(rows.keys)
        if not _holds_nan(keys):
            return keys
        return [_replace_nan(key, _LEAST if self.reverse else _GREATEST) for key in keys]

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self.label.failure(error, advice=_ADVICE) from error


class _NanSentinel:
    """Replaces NaN, and sorts before or after every other value."""

    def __init__(self, *, greatest: bool) -> None:
        self._greatest = greatest

    def __lt__(self, other: object) -> bool:
        return other is not self and not self._greatest

    def __gt__(self, other: object) -> bool:
        return other is not self and self._greatest


_LEAST, _GREATEST = _NanSentinel(greatest=False), _NanSentinel(greatest=True)


def _holds_nan(keys: list[Any]) -> bool:
    types = set(map(type, keys))
    if types <= _NEVER_NAN:
        return False
    if any(map(ne, keys, keys)):
        return True
    if not any(issubclass(each, _SEQUENCES) for each in types):
        return False
    return _holds_nan(list(chain.from_iterable(k for k in keys if isinstance(k, _SEQUENCES))))


def _replace_nan(key: Any, sentinel: _NanSentinel) -> Any:
    if isinstance(key, _SEQUENCES) and _holds_nan(list(key)):
        parts = [_replace_nan(part, sentinel) for part in key]
        return tuple(parts) if isinstance(key, tuple) else parts
    return sentinel if key != key else key
