"""Whether a filter can keep any row of a group, judged by the least and greatest of its columns.

The filter is Python, not SQL: `None < 1` raises and `None != 1` is true. A group that would make it
raise is never ruled out. NaN lies outside the bounds, and passes `!=` alone.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from flowmr.pushdown import Condition


class Bounds(NamedTuple):
    # Both are None if every row is.
    least: Any
    greatest: Any
    has_nulls: bool


def rule_out(conditions: Iterable[Condition], bounds_of: Callable[[str], Bounds | None]) -> bool:
    """True if some condition is false for every row, and none before it can raise."""
    for condition in conditions:
        bounds = bounds_of(condition.column)
        if bounds is None or _may_raise(condition, bounds):
            return False
        if _never_holds(condition, bounds):
            return True
    return False


def _comparable(left: object, right: object) -> bool:
    return any(isinstance(left, kind) and isinstance(right, kind) for kind in (str, int | float))


def _may_raise(condition: Condition, bounds: Bounds) -> bool:
    if condition.operator in ("==", "!="):
        return False
    return bounds.has_nulls or not _comparable(bounds.least, condition.value)


def _never_holds(condition: Condition, bounds: Bounds) -> bool:
    (least, greatest, has_nulls), value = bounds, condition.value
    if least is None:
        return condition.operator == "=="
    # Old writers let NaN into the bounds, which then say nothing.
    if not _comparable(least, value) or not least <= greatest:
        return False
    verdicts = {
        "==": value < least or value > greatest,
        "!=": least == greatest == value and not has_nulls and not isinstance(least, float),
        "<": least >= value,
        "<=": least > value,
        ">": greatest <= value,
        ">=": greatest < value,
    }
    return bool(verdicts[condition.operator])
