"""The unit that passes between actors: some records, and where they came from.

Whoever receives a batch owns it. Its sender neither reads nor changes it afterwards.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from flowmr.kernels._native import Vector
from flowmr.structs import struct

Records: TypeAlias = list[Any] | Vector

# A rank is a split's number, followed by this many bits of position within the split.
POSITION_BITS = 36


class Location(NamedTuple):
    path: str
    line: int | None


# Finds the file and line that a row came from. Only errors call it, so it may be slow.
Origin: TypeAlias = Callable[[int], Location | None]


def nowhere(row: int) -> None:
    """The origin of records that come from no file. Checkpoints hold this name."""


@struct(slots=True)
class Batch:
    records: Records
    origin: Origin = nowhere
    # The first row's position in the flow's order; the rest follow it. The runtime sets it
    # where a stage ends, so combiners and collectors can rely on it.
    rank: int = 0
    # Which of a reducer's inputs this is: 0, or 1 for the right of a join.
    side: int = 0

    def __len__(self) -> int:
        return len(self.records)

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (self.records, nowhere, self.rank, self.side)

    def objects(self) -> list[Any]:
        records = self.records
        return records if isinstance(records, list) else records.to_list()

    def slice(self, start: int, stop: int) -> Batch:
        records = self.records
        if start == 0 and stop >= len(records):
            return self
        part = records[start:stop] if isinstance(records, list) else records.slice(start, stop)
        origin = self.origin
        return Batch(part, lambda row: origin(start + row), self.rank + start, self.side)

    def derive(self, records: Records, parent: Callable[[int], int] | None = None) -> Batch:
        """Records made from this batch: row `i` from row `parent(i)`, or else from row `i`."""
        origin = self.origin
        traced = origin if parent is None else lambda row: origin(parent(row))
        return Batch(records, traced, self.rank, self.side)
