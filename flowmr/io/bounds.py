"""Whether a filter can keep any row of a group, judged by each column's minimum and maximum.

The filter is Python, not SQL: `None < 1` raises and `None != 1` is true. A group that would make it
raise is never skipped. NaN lies outside the bounds, and passes `!=` alone.
"""

from collections.abc import Callable, Iterable
from datetime import date, datetime
from decimal import Decimal, FloatOperation, getcontext
from typing import Any, NamedTuple

from flowmr.pushdown import Condition


class Bounds(NamedTuple):
    # Both are None if every value in the group is null.
    least: Any
    greatest: Any
    has_nulls: bool

    @classmethod
    def of_constant(cls, value: Any) -> "Bounds":
        return cls(value, value, has_nulls=value is None)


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


def _are_comparable(bound: Any, value: Any) -> bool:
    """Whether comparing `value` with a row cannot raise, and goes by the order of the bounds."""
    if isinstance(bound, datetime) and isinstance(value, datetime):
        # In a fold or a gap, `value` would be compared by the wall clock with rows in its own zone.
        is_plain = value.replace(fold=0).utcoffset() == value.replace(fold=1).utcoffset()
        return is_plain and (bound.tzinfo is None) == (value.tzinfo is None)
    if isinstance(bound, Decimal) and isinstance(value, float):
        return value == value and not getcontext().traps[FloatOperation]
    kinds = str, int | float, int | Decimal
    return type(bound) is type(value) is date or any(
        isinstance(bound, kind) and isinstance(value, kind) for kind in kinds
    )


def _may_raise(condition: Condition, bounds: Bounds) -> bool:
    if condition.operator in ("==", "!="):
        return False
    return bounds.has_nulls or not _are_comparable(bounds.least, condition.value)


def _shows_every_row(bound: Any) -> bool:
    """False if a row may be unequal to equal bounds: a NaN, or a time in its zone's fold."""
    return not isinstance(bound, float) and getattr(bound, "tzinfo", None) is None


def _never_holds(condition: Condition, bounds: Bounds) -> bool:
    (least, greatest, has_nulls), value = bounds, condition.value
    if least is None:
        return condition.operator == "=="
    # Old writers let NaN into the bounds, which then say nothing.
    if not _are_comparable(least, value) or not least <= greatest:
        return False
    is_impossible = {
        "==": value < least or value > greatest,
        "!=": least == greatest == value and not has_nulls and _shows_every_row(least),
        "<": least >= value,
        "<=": least > value,
        ">": greatest <= value,
        ">=": greatest < value,
    }
    return bool(is_impossible[condition.operator])
