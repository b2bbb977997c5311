"""What a grouper gives: many whole groups at once, or one group in parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

from flowmr.batch import Records
from flowmr.kernels._native import Vector, cut_lists
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.records import concat, objects
from flowmr.structs import struct


@struct(frozen=True)
class LongGroup:
    """A group that may not fit in memory. Read its parts before asking for the next group."""

    # One row.
    key: Records
    parts: Iterator[Records]

    def read_up_to(
        self, limit: int, measure: Callable[[Records], int] = estimate_bytes
    ) -> tuple[list[Records], bool]:
        """The first parts, and whether they are all of them and take at most `limit` bytes."""
        parts = []
        for part in self.parts:
            parts.append(part)
            if (limit := limit - measure(part)) < 0:
                break
        return parts, limit >= 0

    def join(self, parts: list[Records]) -> Groups:
        """The whole group, given all of its parts."""
        values = concat(parts)
        return Groups(self.key, values, to_bounds([0, len(values)]))


@struct(frozen=True)
class Groups:
    """Whole groups. The values of `keys[i]` are `values[bounds[i] : bounds[i + 1]]`."""

    keys: Records
    values: Records
    bounds: Vector

    def lists(self) -> Records:
        """A list of values for each key: a vector of lists, if the values are a vector."""
        if isinstance(self.values, Vector):
            return cut_lists(self.values, self.bounds)
        return [self.values[start:stop] for start, stop in pairwise(objects(self.bounds))]


def to_bounds(positions: list[int]) -> Vector:
    bounds = Vector.from_list(positions)
    assert bounds is not None
    return bounds
