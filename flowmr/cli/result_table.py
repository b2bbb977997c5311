"""Rows as a table for a person to read."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from numbers import Number
from typing import Any

# The first rows set the widths, so the rest are shown as they come. No cell is ever cut.
_MEASURED_ROWS = 1000
_MAX_WIDTH = 60


def format_table(rows: Iterable[dict[str, Any]]) -> Iterator[str]:
    rest = iter(rows)
    first = list(islice(rest, _MEASURED_ROWS))
    count = 0
    if first:
        names = list(first[0])
        columns = [[name, *(row[name] for row in first)] for name in names]
        widths = [
            min(_MAX_WIDTH, max(_width(_format_cell(cell)) for cell in each)) for each in columns
        ]
        numeric = [any(isinstance(cell, Number) for cell in each) for each in columns]

        def format_row(cells: Iterable[Any]) -> str:
            return "  ".join(map(_pad, map(_format_cell, cells), widths, numeric)).rstrip()

        yield format_row(names)
        yield format_row("-" * width for width in widths)
        for row in chain(first, rest):
            count += 1
            yield format_row(row.values())
    yield f"({count:,} {'row' if count == 1 else 'rows'})"


def _format_cell(cell: Any) -> str:
    """Control characters are escaped, so that the terminal does not act on data."""
    text = "NULL" if cell is None else str(cell)
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (each for each in text if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in spacing)


def _pad(text: str, width: int, right: bool) -> str:
    padding = " " * (width - _width(text))
    return padding + text if right else text + padding
