"""Where windows lie. Window number `n` begins at `n * every`.

Times here are plain numbers: seconds, or for datetimes, whole microseconds since the epoch.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import Any, NamedTuple

from flowmr.errors import ConfigError
from flowmr.operators.arguments import is_number
from flowmr.operators.calls.function import Label
from flowmr.structs import struct

# Every window's number lies strictly between this and its negative.
MAX_WINDOW_NUMBER = 1 << 60
# The most windows that one record may fall in.
_MAX_OVERLAP = 100_000
_MICROSECOND = timedelta(microseconds=1)
# Indexed by whether a datetime is aware. A naive one counts as UTC.
_EPOCHS = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)


class Window(NamedTuple):
    """The times from `start` up to, and not including, `end`: numbers, or datetimes."""

    start: Any
    end: Any


@struct(frozen=True)
class Grid:
    size: float
    every: float
    lateness: float
    # Times are datetimes, and the lengths above are in microseconds.
    dated: bool

    @classmethod
    def of(cls, label: Label, size: object, every: object, lateness: object) -> Grid:
        dated = isinstance(size, timedelta)
        every = size if every is None else every
        grid = cls(
            parse_duration(label, "size", size, dated),
            parse_duration(label, "every", every, dated),
            parse_duration(label, "lateness", lateness, dated, least=0),
            dated,
        )
        if grid.size > _MAX_OVERLAP * grid.every:
            raise ConfigError(
                f"{label}: each record would fall in more than {_MAX_OVERLAP:,} windows. "
                "Raise every."
            )
        return grid

    @property
    def width(self) -> int:
        """`size // every`, so that a window's size is `width * every + remainder`."""
        return int(self.size // self.every)

    @property
    def remainder(self) -> float:
        return self.size % self.every

    def step_counter(self, offset: float) -> Callable[[float], int]:
        """The function that gives the greatest `n` with `n * every + offset <= time`."""
        every, exact = self.every, isinstance(self.every, int) and not offset

        def steps(time: float) -> int:
            n = int((time if exact else time - offset) // every)
            if not -MAX_WINDOW_NUMBER < n < MAX_WINDOW_NUMBER:
                raise OverflowError
            if exact:
                return n
            # With floats, the quotient can disagree with the edges that `bounds` gives.
            return n + ((n + 1) * every + offset <= time) - (n * every + offset > time)

        return steps

    def bounds(self) -> Callable[[int], Window]:
        """The function that gives a number's window, in plain numbers."""
        every, width, remainder = self.every, self.width, self.remainder
        return lambda n: Window(n * every, (n + width) * every + remainder)


def parse_duration(
    label: Label, name: str, value: object, dated: bool, least: int | None = None
) -> float:
    """A length of time, in microseconds if `dated`, else in seconds."""
    length: float = math.nan
    if isinstance(value, timedelta):
        length = value // _MICROSECOND if dated else value.total_seconds()
    elif is_number(value) and math.isfinite(value):
        length = int(value) if isinstance(value, Integral) else float(value)
        length = round(length * 1_000_000) if dated else length
    if not (length > 0 or length == least):
        bound = "above 0" if least is None else "0 or more"
        raise ConfigError(
            f"{label}: {name} must be a number of seconds or a timedelta, {bound}, not {value!r}"
        )
    return length


def is_aware(moment: datetime) -> bool:
    return moment.utcoffset() is not None


def to_microseconds(moment: datetime) -> int:
    return (moment - _EPOCHS[is_aware(moment)]) // _MICROSECOND


def from_microseconds(count: int, aware: bool) -> datetime:
    return _EPOCHS[aware] + count * _MICROSECOND
