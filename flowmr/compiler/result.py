"""What a native call gives for a batch.

It raises nothing for a bad row. The row *falls back*: it has no value in the result, and the caller
must run the real function on it and put that result in its place.
"""

from dataclasses import field
from enum import IntEnum
from typing import Any

from flowmr.kernels._native import Vector, merge_order, rows_where
from flowmr.structs import struct

# The reason for which a whole batch falls back, if fewer rows at a time might not.
BATCH_TOO_LARGE = "its results need too much memory"


class ResultForm(IntEnum):
    """What is wanted of each row's result, as in kernels/c/machine/interpreter/batch.c."""

    VALUE = 0
    TRUTH = 1
    ITEMS = 2
    TAGGED_ITEMS = 3  # A pair of any value and a list of records.


@struct(frozen=True, slots=True)
class NativeResult:
    # A value for each row that did not fall back, in order.
    values: Vector
    # The numbers of the rows that fell back, in order.
    fallback_rows: list[int]
    # How many rows fell back for each reason, such as "line 7: ValueError".
    reasons: dict[str, int] = field(default_factory=dict)
    # The time spent in pure library functions that were called in Python.
    python_seconds: float = 0.0
    # The `fm.increment` calls of the other rows, for the caller to apply if it keeps the result.
    increments: dict[str, float] = field(default_factory=dict)
    # How many of the rows fell back because they raised an exception that they did not catch.
    raised: int = 0


@struct(frozen=True, slots=True)
class FoldResult:
    # The rows that Python must fold, in order: those that fell back, and all of evicted groups.
    fallback_rows: Vector
    # The calls that succeeded.
    calls: int
    # How many calls fell back for each reason.
    reasons: dict[str, int]
    python_seconds: float
    # For each call that used `fm.increment`, its names and amounts in turn.
    increments: list[list[Any]]


def order_with(positions: list[int], length: int) -> Vector:
    """For each of `length` rows, its index when those at `positions` are moved to the end."""
    status = bytearray(length)
    for position in positions:
        status[position] = 1
    every_row, moved = Vector.constant(True, length), Vector.from_list(positions)
    assert every_row is not None and moved is not None
    return merge_order(length, rows_where(status, every_row, True), moved)
