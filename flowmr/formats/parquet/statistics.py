"""Whether a filter can keep any row of a group, judged by each column's minimum and maximum.

The filter is Python, not SQL: `None < 1` raises and `None != 1` is true. A group that would make it
raise is never skipped. NaN lies outside the bounds, and passes `!=` alone.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from flowmr.pushdown import Condition


class Bounds(NamedTuple):
    # Both are None if every value in the group is null.
    least: Any
    greatest: Any
    has_nulls: bool


def can_skip_group(
    conditions: Iterable[Condition], find_bounds: Callable[[str], Bounds | None]
) -> bool:
    """True if some condition is false for every row, and none before it can raise."""
    for condition in conditions:
        bounds = find_bounds(condition.column)
        if bounds is None or _may_raise(condition, bounds):
            return False
        if _never_holds(condition, bounds):
            return True
    return False


def _are_comparable(left: object, right: object) -> bool:
    return any(isinstance(left, kind) and isinstance(right, kind) for kind in (str, int | float))


def _may_raise(condition: Condition, bounds: Bounds) -> bool:
    if condition.operator in ("==", "!="):
        return False
    return bounds.has_nulls or not _are_comparable(bounds.least, condition.value)


def _never_holds(condition: Condition, bounds: Bounds) -> bool:
    (least, greatest, has_nulls), value = bounds, condition.value
    if least is None:
        return condition.operator == "=="
    # Old writers let NaN into the bounds, which then say nothing.
    if not _are_comparable(least, value) or not least <= greatest:
        return False
    is_impossible = {
        "==": value < least or value > greatest,
        "!=": least == greatest == value and not has_nulls and not isinstance(least, float),
        "<": least >= value,
        "<=": least > value,
        ">": greatest <= value,
        ">=": greatest < value,
    }
    return bool(is_impossible[condition.operator])
