"""Lines below the header that are not data: the header again, a row of totals, a count of rows.

One is left out only if it cannot be a row of this table. Any other is read, with a warning.
"""

from __future__ import annotations

import math
import re
from contextlib import suppress
from functools import cached_property
from typing import Literal

from flowmr.formats.csv.dialect import CsvRow
from flowmr.formats.csv.header import Header, warn_once
from flowmr.formats.csv.sniffing.titles import classify_cell, could_be_header, heads_values
from flowmr.io.lines.segments import BOM, TextSegment
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

# As psql, sqlcmd and sqlplus end their output.
_ROW_COUNT = r"\(\d+ rows?( affected)?\) *"
_TOTAL = r"(grand |sub-? ?)?(totals?|totale|totaal|sum|summe|summa|gesamt(summe)?)( general)? ?:?"
# Ctrl-Z, with which `copy` and some mainframe exports end a file.
_DOS_END = "\x1a"


class NonDataRows:
    def __init__(self, header: Header, value_columns: frozenset[str]) -> None:
        """`value_columns` are those that `types` reads as numbers, dates or times."""
        self._header, self._value_columns = header, value_columns
        # A total's label in the first column cannot be a value of it.
        self.drops_totals = not value_columns.isdisjoint(header.names[:1])

    def is_left_out(self, row: CsvRow, line: bytes) -> bool:
        """The native reader drops exact copies of the header, and leaves the others to Python."""
        names = self._header.names
        if len(row.cells) < len(names) and (_is_row_count(row) or row.cells == [_DOS_END]):
            return True
        if self.compare_with_header(line) == "same":
            return self.drops_headers
        return self._is_typed_total(row)

    def has_header(self, data: bytes) -> bool:
        """Whether `compare_with_header` finds a line of `data` to be like the header."""
        header = self._header
        # Every such line has the longest name.
        if (
            max(header.text.lower().split(header.dialect.delimiter.encode()), key=len)
            not in data.lower()
        ):
            return False
        sizes = len(header.text), len(header.text) + len(BOM)
        return any(len(x) in sizes and self.compare_with_header(x) for x in data.splitlines())

    def compare_with_header(self, line: bytes) -> Literal["same", "reordered"] | None:
        """Letter case aside."""
        line, header = line.rstrip(b"\r\n").removeprefix(BOM), self._header
        if not line or len(line) != len(header.text):
            return None
        delimiter = header.dialect.delimiter.encode()
        found, names = (text.lower().split(delimiter) for text in (line, header.text))
        return "same" if found == names else "reordered" if sorted(found) == sorted(names) else None

    @cached_property
    def drops_headers(self) -> bool:
        """Whether a column holds numbers or dates, which its name is not."""
        names, rows = self._header.names, self._first_rows
        if not could_be_header(names, rows):
            return False
        is_typed = not self._value_columns.isdisjoint(names)
        return is_typed or (len(names) > 1 and heads_values(names, rows, only=True))

    def warn_of_header(self, path: str, context: Context) -> None:
        names = self._header.names
        if len(names) > 1 and could_be_header(names, self._first_rows):
            message = (
                "a row further down repeats the header, and is read as data. If files were joined "
                "to make this one, give read_csv those files."
            )
            warn_once(context, (path, "repeat"), path, self._header.line, message)

    def warn_of_footer(
        self, line: bytes, offset: int, segment: TextSegment, context: Context, pushdown: Pushdown
    ) -> None:
        """`line` is the file's last but for notes, and begins at `offset` in the segment."""
        header = self._header
        for row in header.dialect.split_rows(line.decode("latin-1")):
            if len(header.names) == 1 and _is_row_count(row):
                kind, label = "a count of the rows", row.cells[0]
            elif (total := self._find_total_label(row)) and not self._is_typed_total(row):
                kind, label = "the total of the rows above it", total
            else:
                return
            name = header.names[row.cells.index(label)]
            if (name, "!=", label) in pushdown.conditions:
                return
            number = segment.first_line() + segment.data.count(header.newline, 0, offset)
            message = (
                f"{line.decode(errors='replace')!r:.200} looks like {kind}, but is read as data. "
                f"To leave it out, use .filter(lambda row: row[{name!r}] != {label!r})."
            )
            warn_once(context, (segment.path, kind), segment.path, number, message)

    @cached_property
    def _first_rows(self) -> list[CsvRow]:
        """Those that are read by this header, and are not copies of it."""
        rows = []
        for row in self._header.sample_rows():
            kind = self.compare_with_header(self._header.sample[row.start : row.stop])
            if kind == "reordered":
                break
            if not kind:
                rows.append(row)
        return rows

    def _is_typed_total(self, row: CsvRow) -> bool:
        """Whether it is a total whose label stands in a first column of numbers or dates."""
        is_word = any(cell[:1].isalpha() for cell in row.cells[:1])
        return self.drops_totals and is_word and self._find_total_label(row) is not None

    def _find_total_label(self, row: CsvRow) -> str | None:
        """Its first filled cell, if that says "Total" and a number may be its column's sum.

        Only the first rows are known, so a later total need only be as large as their sum. If
        "Total" is a category, it is among them, above others.
        """
        cells = row.cells[: len(self._header.names)]
        label = next((cell for cell in cells if cell.strip()), "")
        if not re.fullmatch(_TOTAL, label.strip(), re.IGNORECASE):
            return None
        rows = [each.cells for each in self._first_rows]
        while rows and sum(bool(cell.strip()) for cell in rows[-1]) < 2:
            rows.pop()
        most = math.inf
        if rows and label in rows[-1]:
            most = 1.001
            rows.pop()
        if any(label in each[: cells.index(label) + 1] for each in rows):
            return None
        for index, cell in enumerate(cells):
            expected = sum(_read_number(each[index]) for each in rows if index < len(each))
            if expected and 0.999 < _read_number(cell) / expected < most:
                return label
        return None


def _is_row_count(row: CsvRow) -> bool:
    return len(row.cells) == 1 and re.fullmatch(_ROW_COUNT, row.cells[0]) is not None


def _read_number(cell: str) -> float:
    """Roughly: a last mark with three digits after it is taken to be between thousands. Else 0."""
    if classify_cell(cell) in ("number", "year"):
        whole, fraction = re.split(r"[.,](?=(?:\d\d?|\d{4,})\s*$)|$", cell, maxsplit=1)
        with suppress(ValueError):
            return float(re.sub(r"[^-\d]", "", whole) + "." + fraction)
    return 0
