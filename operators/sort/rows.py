"""Records on their way through a sort, as columns: ranks, keys, and the records themselves.

Each column is a vector or a list, whatever the others are, so Python objects with plain keys are
still sorted natively. Records that are their own keys have no column of their own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from flowmr.batch import Records
from flowmr.kernels._native import Vector, count_from, is_sort_key, shape_bytes
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.records import compact, concat, cut, objects, take, vectorise


class SortRows:
    __slots__ = ("columns",)

    def __init__(self, columns: Iterable[Records]) -> None:
        self.columns = tuple(columns)

    @classmethod
    def ranked(cls, first: int, records: Records, keys: Records | None = None) -> SortRows:
        """Records whose ranks count up from `first`. With no `keys`, records are the keys."""
        ranks = count_from(first, len(records))
        return cls((ranks, records) if keys is None else (ranks, keys, records))

    @classmethod
    def concat(cls, parts: Sequence[SortRows]) -> SortRows:
        return cls(map(concat, zip(*(part.columns for part in parts), strict=True)))

    @classmethod
    def from_entries(cls, entries: Records) -> SortRows:
        """The rows that gave these `entries`, of which there is at least one."""
        if isinstance(entries, Vector):
            return cls(entries.children)
        return cls([entry[field] for entry in entries] for field in range(len(entries[0])))

    def entries(self) -> Records:
        """A tuple for each row, as a batch can carry them. Checkpoints store these."""
        vectors = [column for column in self.columns if isinstance(column, Vector)]
        if len(vectors) == len(self.columns):
            return Vector.tuple_of(vectors)
        return list(zip(*map(objects, self.columns), strict=True))

    def __len__(self) -> int:
        return len(self.ranks)

    @property
    def ranks(self) -> Records:
        return self.columns[0]

    @property
    def keys(self) -> Records:
        return self.columns[1]

    @property
    def records(self) -> Records:
        return self.columns[-1]

    def estimate_bytes(self) -> int:
        return sum(map(estimate_bytes, self.columns))

    def shape_bytes(self) -> int:
        return sum(map(shape_bytes, self.columns))

    def native_columns(self) -> tuple[Vector, Vector] | None:
        """The keys and the ranks, if the kernels can order them."""
        keys, ranks = self.keys, self.ranks
        if isinstance(keys, list) or isinstance(ranks, list):
            return None
        # What is left of a mixed column after a filter may all be of one type.
        if is_sort_key(keys) or is_sort_key(keys := keys.retype()):
            return keys, ranks
        return None

    def vectorise(self) -> SortRows:
        """The same rows, with a vector for each column that fits one."""
        return SortRows(map(vectorise, self.columns))

    def compact(self) -> SortRows:
        """The same rows, copied so that they keep no larger buffer alive."""
        return SortRows(map(compact, self.columns))

    def slice(self, start: int, stop: int) -> SortRows:
        return SortRows([cut(column, start, stop) for column in self.columns])

    def take(self, numbers: Records, start: int = 0, stop: int | None = None) -> SortRows:
        """The rows whose numbers are `numbers[start:stop]`."""
        chosen = cut(numbers, start, len(numbers) if stop is None else stop)
        return SortRows([take(column, chosen) for column in self.columns])
