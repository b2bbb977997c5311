"""Telling a header from the title above it, and from the rows below it.

Passing over a line that is data would lose it in silence. So lines are taken for a title only if
the row below them is plainly a header, and they cannot be the header of that table themselves.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from flowmr.formats.csv.dialect import CsvRow
from flowmr.formats.csv.sniffing.names import fold_name

# What people write for a missing value, in lower case.
_MISSING_WORDS = r"na n/a n.a. #n/a <na> null (null) none nil nan nat \n - -- ? . .."
MISSING = frozenset([*_MISSING_WORDS.split(), "\N{EN DASH}", "\N{EM DASH}"])
_STEP = r"(\d+(?:\.\d+)?)%?"


class Heading(NamedTuple):
    """A row below the first that looks like the header."""

    row: CsvRow
    # What is above it can only be a title.
    is_clear: bool


def classify_cell(cell: str) -> Literal["blank", "missing", "year", "date", "number", "text"]:
    if not (cell := cell.strip()):
        return "blank"
    if cell.lower() in MISSING:
        return "missing"
    if re.fullmatch(r"(19|20)\d\d", cell):
        return "year"
    if re.fullmatch(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T]\d\d?:[\d:.+\-Z]+)?|\d{4}-\d\d", cell):
        return "date"
    return "number" if re.fullmatch(r"[-+$]?[.,]?\d[\d.,' :]*([eE][-+]?\d+|%)?", cell) else "text"


def could_be_header(cells: Sequence[str], below: Sequence[CsvRow]) -> bool:
    """Whether the cells are words, or else years or dates above values of another kind."""
    kinds = list(map(classify_cell, cells))
    under = dict(enumerate(map(classify_cell, below[0].cells))) if below else {}
    return "text" in kinds and all(
        kind in ("text", "blank") or (kind in ("year", "date") and under.get(index, kind) != kind)
        for index, kind in enumerate(kinds)
    )


def heads_values(cells: Sequence[str], below: Sequence[CsvRow], only: bool = False) -> bool:
    """Whether some cell is a word above a column that is mostly, or `only`, numbers or dates."""
    words = [cell.strip() for cell in cells]
    rows = [row.cells for row in below if list(map(str.strip, row.cells[: len(words)])) != words]
    for index, cell in enumerate(cells):
        if classify_cell(cell) == "text":
            kinds = Counter(classify_cell(row[index]) for row in rows if index < len(row))
            values = kinds["number"] + kinds["year"] + kinds["date"]
            if values > kinds["text"] and not (only and kinds["text"]):
                return True
    return False


def is_like_rows(cells: Sequence[str], below: Sequence[CsvRow]) -> bool:
    """Whether the cells have a number or a date, and each is of the kind that is below it."""
    kinds = list(map(classify_cell, cells))
    # Columns may be numbered, as pandas does from 0, or be steps on a scale.
    numbers = [float(found[1]) for cell in cells if (found := re.fullmatch(_STEP, cell))]
    steps = [b - a for a, b in pairwise(numbers)]
    if steps == [1] or (len(steps) > 1 and min(steps) > 0) or (not steps and cells[-1] == "0"):
        return False
    # Any of the next few will do, since one may have a null.
    is_alike = any(kinds == list(map(classify_cell, row.cells)) for row in below[:5])
    return is_alike and not {"number", "date"}.isdisjoint(kinds) and not heads_values(cells, below)


def find_heading(rows: list[CsvRow], typed: Collection[str]) -> Heading | None:
    """`typed` are folded names that the header must have, if the first row lacks some of them."""
    for index, row in enumerate(rows[1:], 1):
        above, below, filled = rows[:index], rows[index + 1 :], count_filled(row)
        is_typed = bool(typed) and {*typed} <= set(map(fold_name, row.cells))
        # In a padded table, a space after the delimiter is no sign of prose.
        count = _count_phrases if _count_phrases(row) > 1 else count_filled
        is_wider = all(count(each) < filled for each in above)
        if not (is_typed or is_wider) or not could_be_header(row.cells, below):
            continue
        if not is_typed and below and _is_fuller_header(below[0], below[1:], filled):
            continue
        extent = count_to_last_filled(row)
        fitting = [each for each in below if extent <= len(each.cells) <= len(row.cells) + 1]
        has_values = heads_values(row.cells, fitting)
        is_second_table = _follows_table(above, row)
        if is_typed and (is_wider or has_values):
            return Heading(row, is_clear=not is_second_table)
        if filled < 2 or 4 * len(fitting) < 3 * max(len(below), 1):
            continue
        phrases = [max(count(each), 1) for each in above]
        # The rows that are not listed are empty.
        is_apart = above[-1].stop < row.start and row.stop == below[0].start
        if has_values or (is_apart and max(phrases) == 1 < _count_phrases(row)):
            return Heading(row, not is_second_table and _is_title(above, phrases, row))
    return None


def _is_fuller_header(row: CsvRow, below: list[CsvRow], filled: int) -> bool:
    """Whether the line above `row`, which fills so many cells, is rather a title's last."""
    is_fuller = count_filled(row) > filled and could_be_header(row.cells, below)
    return is_fuller and heads_values(row.cells, below, only=True)


def _follows_table(above: list[CsvRow], header: CsvRow) -> bool:
    """Whether the rows `above` may be a file with other columns, which was joined to this one."""
    first, *others = above
    shared = set(map(fold_name, first.cells)).intersection(map(fold_name, header.cells)) - {""}
    is_as_wide = any(count_filled(row) >= count_filled(header) > 1 for row in others)
    return is_as_wide or bool(others and shared)


def _is_title(above: list[CsvRow], phrases: list[int], header: CsvRow) -> bool:
    """Whether the rows `above` cannot be a header, or a header and its data."""
    if any(each.cells and classify_cell(each.cells[0]) == "number" for each in above[1:]):
        return False
    # A first row that reaches the last column can be a header with blanks.
    cells = above[0].cells
    if not all(map(str.strip, cells[: count_to_last_filled(above[0])])):
        return count_to_last_filled(above[0]) < count_to_last_filled(header) and max(phrases) == 1
    first, *others = phrases
    return first == 1 or (2 * first <= count_filled(header) and max(others, default=1) == 1)


def find_wider_table(rows: list[CsvRow], width: int) -> list[CsvRow]:
    """The rows from some line on, if nearly all of those have one width that is above `width`."""
    widths = [count_to_last_filled(row) for row in rows]
    for usual, _ in Counter(each for each in widths[1:] if each > width).most_common(1):
        table = rows[(start := widths.index(usual, 1)) :]
        steady = 4 * sum(len(row.cells) >= usual for row in table) >= 3 * len(table)
        # One wide row at the end is no table, unless it is all that follows a one-cell line.
        if steady and (len(table) > 1 or (len(rows), width) == (2, 1)):
            # The header fills more cells than the rows do, if their last ones are often empty.
            return rows[start - (widths[start - 1] > usual and start > 1) :]
    return []


def count_filled(row: CsvRow) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def count_to_last_filled(row: CsvRow) -> int:
    return max((index + 1 for index, cell in enumerate(row.cells) if cell.strip()), default=0)


def _count_phrases(row: CsvRow) -> int:
    """Its filled cells, but "Sales, May" is one phrase."""
    filled = [cell for cell in row.cells if cell.strip()]
    return 1 + sum(cell[0] != " " for cell in filled[1:])
