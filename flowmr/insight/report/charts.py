"""Line charts over a run's time, as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from flowmr.insight.report.markup import Markup, tag

_WIDTH, _HEIGHT = 340, 170
_LEFT, _RIGHT, _TOP, _BOTTOM = 54, 14, 8, 22


class Series(NamedTuple):
    colour: str
    # Seconds, and the value then.
    points: list[tuple[float, float]]


def chart(
    title: str,
    series: Mapping[str, Series],
    seconds: float,
    format_value: Callable[[float], str],
    top: float | None = None,
) -> Markup:
    """`format_value` labels the vertical axis, which ends at `top` or else at a round number."""
    values = [value for each in series.values() for _, value in each.points]
    highest = top or _round_up(max(values, default=0))

    def x(time: float) -> float:
        return _LEFT + (_WIDTH - _LEFT - _RIGHT) * time / seconds

    def y(value: float) -> float:
        return _HEIGHT - _BOTTOM - (_HEIGHT - _BOTTOM - _TOP) * value / highest

    parts = []
    for value in (0, highest / 2, highest):
        parts.append(tag("line", x1=x(0), x2=x(seconds), y1=y(value), y2=y(value), class_="rule"))
        parts.append(
            tag("text", format_value(value), x=_LEFT - 6, y=y(value) + 4, text_anchor="end")
        )
    step = _round_up(seconds / 5)
    for time in (step * n for n in range(int(seconds / step) + 1)):
        parts.append(tag("text", f"{time:g} s", x=x(time), y=_HEIGHT - 5, text_anchor="middle"))
    for name, (colour, points) in series.items():
        # A lone point is given twice, which draws as a dot.
        drawn = points * 2 if len(points) == 1 else points
        path = " ".join(f"{x(time):.1f},{y(value):.1f}" for time, value in drawn)
        parts.append(tag("polyline", tag("title", name), points=path, stroke=colour))
    picture = tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=title)
    return tag("figure", tag("figcaption", title), picture)


def _round_up(value: float) -> float:
    """The next of 1, 2, 5, 10, 20 and so on."""
    power = 10.0 ** math.floor(math.log10(value or 1))
    return next(power * digit for digit in (1, 2, 5, 10) if power * digit >= value)
