"""A run's figures as tables of text, which the terminal and the HTML report both show."""

from __future__ import annotations

from dataclasses import fields
from itertools import groupby
from typing import NamedTuple

from flowmr.config.options import Options
from flowmr.insight.formatting import count, size
from flowmr.insight.profile.load import skew
from flowmr.insight.stats import Stats

Row = tuple[str, ...]


class Table(NamedTuple):
    """The first column holds names, and the others figures. A row of one cell is a subheading."""

    heading: Row
    rows: list[Row]


def totals(stats: Stats) -> list[tuple[str, str]]:
    """The figures of the whole run, each with its name."""
    figures = [("native", f"{stats.native_fraction:.0%}"), ("spilled", size(stats.spilled_bytes))]
    counts = {"skipped": stats.skipped, "late": stats.late, "retries": stats.retries}
    return figures + [(name, f"{number:,}") for name, number in counts.items() if number]


def actors(stats: Stats) -> Table:
    rows: list[Row] = []
    for stage, members in groupby(stats.stages, lambda each: each.stage):
        rows.append((stage,))
        for kind, group in groupby(members, lambda each: each.actor):
            alike = list(group)
            for each in alike:
                if kind in ("source", "sink"):
                    rows.append((kind, "", "", f"{each.busy:.2f}", "", "", "", ""))
                    continue
                amounts = count(each.records), size(each.bytes)
                seconds = (f"{time:.2f}" for time in (each.busy, each.starved, each.blocked))
                uneven = f"{skew(alike):.2f}" if each is alike[0] else ""
                rows.append(
                    (f"{kind} {each.number}", *amounts, *seconds, f"{each.fill:.0%}", uneven)
                )
    heading = "actor", "records", "bytes", "busy s", "starved s", "blocked s", "fill", "skew"
    return Table(heading, rows)


def functions(stats: Stats) -> Table:
    rows = [(name, f"{seconds:.2f}") for name, seconds in stats.functions.items()]
    return Table(("Python function", "seconds"), list(rows))


def counters(stats: Stats) -> Table:
    rows = [(str(name), f"{value:,}") for name, value in stats.counters.items()]
    return Table(("counter", "value"), sorted(rows))


def options(in_force: Options) -> Table:
    values = {each.name: getattr(in_force, each.name) for each in fields(in_force)}
    values |= {"chunk_size": size(in_force.chunk_size), "memory": size(in_force.memory)}
    return Table(("option", "value"), [(name, str(value)) for name, value in values.items()])
