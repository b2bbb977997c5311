"""CSV text as rows of cells, by the `csv` module. This defines what the native reader must give."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from flowmr.io.lines.segments import MAX_RECORD
from flowmr.structs import struct

UNCLOSED = "a quoted cell begins in this row and is never closed"
_TRAILING = "text follows the closing quote of a cell"
# What PostgreSQL and MySQL mean by these after a backslash. csv_columns.c has the same list.
_CONTROLS = dict(zip("0bfnrtv", "\0\b\f\n\r\t\v", strict=True))


class CsvRow(NamedTuple):
    cells: list[str]
    # Its offsets in the text, including its line end.
    start: int
    stop: int
    # If it is malformed, what is wrong. It then has no cells.
    error_message: str = ""


@struct(frozen=True)
class Dialect:
    # One character. With a space after it, spaces at the start of a cell are padding.
    delimiter: str
    quote: str | None
    comment: str | None
    escape: str | None = None

    def split_rows(self, text: str) -> Iterator[CsvRow]:
        """Every row but comments, and lines that are empty or hold only delimiters."""
        # With no last line end, the `csv` module refuses a cell that holds an escaped one.
        ending = "\n" if self.escape and not text.endswith("\n") else ""
        lines = io.StringIO(text + ending, newline="")
        reader = self._read_cells(lines)
        while (start := lines.tell()) < len(text):
            if self.comment and text.startswith(self.comment, start):
                lines.readline()
                continue
            try:
                cells, fault = next(reader), ""
            except csv.Error as error:
                cells, fault = [], UNCLOSED if "end of" in str(error) else _TRAILING
            stop = min(lines.tell(), len(text)) if ending else lines.tell()
            if fault or any(cells) or text[start:stop].strip(self.delimiter[0] + "\r\n"):
                yield CsvRow(cells, start, stop, fault)

    def keep_escapes(self, row: CsvRow, text: str) -> list[str]:
        """The cells of a row whose text is `text`, with their escape characters left in."""
        if not self.escape or self.escape not in text:
            return row.cells
        escape = self.escape

        def keep(pair: re.Match[str]) -> str:
            return 2 * escape + (pair[1] if pair[1] in _CONTROLS else pair[0])

        return next(self.split_rows(re.sub(f"(?s){re.escape(escape)}(.)", keep, text))).cells

    def split_regular_rows(self, text: str, width: int) -> list[list[str]] | None:
        """The cells of `split_rows`, at once, if every line is part of a row of this width."""
        if self.comment and self.comment in text:
            return None
        try:
            rows = list(self._read_cells(io.StringIO(text, newline="")))
        except csv.Error:
            return None
        return rows if set(map(len, rows)) == {width} and all(map(any, rows)) else None

    def _read_cells(self, lines: Iterable[str]) -> Iterator[list[str]]:
        if self.escape == "\\":
            lines = map(partial(re.compile(r"\\(.)").sub, _decode_control), lines)
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
        return csv.reader(
            lines,
            delimiter=self.delimiter[0],
            skipinitialspace=len(self.delimiter) > 1,
            quotechar=self.quote,
            escapechar=self.escape,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            strict=True,
        )


def _decode_control(pair: re.Match[str]) -> str:
    """The character stays escaped, so that it does not end a cell or a row."""
    return "\\" + _CONTROLS.get(pair[1], pair[1])
