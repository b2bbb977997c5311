"""The actor graph, as SVG: a row for each stage, and in it a box for each kind of actor."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby

from flowmr.insight.formatting import format_count
from flowmr.insight.profile.run_profile import RunProfile
from flowmr.insight.report.markup import Markup, tag
from flowmr.insight.stats import ActorStats

_BOX_WIDTH, _BOX_HEIGHT, _GAP = 170, 62, 34
_TITLE, _ROW = 20, 108
# Edges between stages run down lanes on the left.
_LANES, _LANE = 4, 8
_MARGIN = (_LANES + 2) * _LANE
_WIDTH = _MARGIN + 5 * (_BOX_WIDTH + _GAP)
_LONGEST_TITLE = 120


def actor_graph(profile: RunProfile, colours: Mapping[str, str]) -> Markup:
    parts: list[Markup] = []
    # Where each stage's row begins, and the middle of its last box.
    positions: dict[str, tuple[int, int]] = {}
    for stage, members in groupby(profile.stats.stages, lambda each: each.stage):
        top = len(positions) * _ROW + _TITLE
        title = stage if len(stage) <= _LONGEST_TITLE else stage[:_LONGEST_TITLE] + "…"
        parts.append(tag("text", title, x=_MARGIN, y=top - 6, class_="name", fill=colours[stage]))
        left = _MARGIN
        for _, actors in groupby(members, lambda each: each.actor):
            if left > _MARGIN:
                parts.append(_arrow(f"M{left - _GAP} {top + _BOX_HEIGHT // 2}", left))
            parts += _box(list(actors), left, top, profile.stats.seconds)
            left += _BOX_WIDTH + _GAP
        positions[stage] = top, left - _GAP - _BOX_WIDTH // 2
    for row, (stage, (top, _)) in enumerate(positions.items()):
        for feeder in profile.feeders[stage]:
            (above, middle), lane = positions[feeder], _LANE * (1 + row % _LANES)
            path = f"M{middle} {above + _BOX_HEIGHT} v12 H{lane} V{top + _BOX_HEIGHT // 2}"
            parts.append(_arrow(path, _MARGIN))
    view = f"0 0 {_WIDTH} {max(1, len(positions) * _ROW - _TITLE)}"
    return tag("svg", *parts, viewBox=view, role="img", aria_label="The actor graph")


def _arrow(path: str, end: int) -> Markup:
    return tag("path", d=f"{path} H{end - 1} m-6 -4 l6 4 l-6 4", class_="edge")


def _box(actors: list[ActorStats], left: int, top: int, seconds: float) -> list[Markup]:
    """Under its name is a strip for each actor, showing its time as a fraction of the run's."""
    name = actors[0].actor + (f" × {len(actors)}" if len(actors) > 1 else "")
    records = sum(each.records for each in actors)
    parts = [
        tag("rect", x=left, y=top, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=6, class_="box"),
        tag("text", name, x=left + 10, y=top + 19, class_="kind"),
    ]
    if records:
        right = left + _BOX_WIDTH - 10
        parts.append(tag("text", format_count(records), x=right, y=top + 19, text_anchor="end"))
    pitch = 26 / len(actors)
    for place, actor in enumerate(actors):
        x, y = left + 10.0, top + 28 + place * pitch
        for state in ("busy", "starved", "blocked"):
            time = getattr(actor, state)
            width = (_BOX_WIDTH - 20) * min(1.0, time / seconds)
            hint = tag("title", f"{actor.actor} {actor.number}: {state} for {time:.2f} s")
            parts.append(tag("rect", hint, x=x, y=y, width=width, height=pitch * 0.8, class_=state))
            x += width
    return parts
