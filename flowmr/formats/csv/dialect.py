"""CSV text as rows of cells, by the `csv` module. This defines what the native reader must give."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

from flowmr.io.lines.segments import MAX_RECORD
from flowmr.structs import struct

_NO_QUOTES = "If quotes are ordinary text in this file, use quote=None."
UNCLOSED = f"a quoted cell begins in this row and is never closed. Close it. {_NO_QUOTES}"
_TRAILING = (
    f"text follows the closing quote of a cell. Double each quote within a cell. {_NO_QUOTES}"
)


class CsvRow(NamedTuple):
    cells: list[str]
    # Its offsets in the text, including its line end.
    start: int
    stop: int
    # If it is malformed, the message that says why. It then has no cells.
    error_message: str = ""


@struct(frozen=True)
class Dialect:
    # One character. With a space after it, spaces at the start of a cell are padding.
    delimiter: str
    quote: str | None
    comment: str | None

    def split_rows(self, text: str) -> Iterator[CsvRow]:
        """Every row but comments, and lines that are empty or hold only delimiters."""
        lines = io.StringIO(text, newline="")
        reader = self._read_cells(lines)
        while (start := lines.tell()) < len(text):
            if self.comment and text.startswith(self.comment, start):
                lines.readline()
                continue
            try:
                cells = next(reader)
            except csv.Error as error:
                yield CsvRow(
                    [], start, lines.tell(), UNCLOSED if "end of" in str(error) else _TRAILING
                )
                continue
            if any(cells) or text[start : lines.tell()].strip(self.delimiter[0] + "\r\n"):
                yield CsvRow(cells, start, lines.tell())

    def split_regular_rows(self, text: str, width: int) -> list[list[str]] | None:
        """The cells of `split_rows`, at once, if every line is part of a row of this width."""
        if self.comment and self.comment in text:
            return None
        try:
            rows = list(self._read_cells(io.StringIO(text, newline="")))
        except csv.Error:
            return None
        return rows if set(map(len, rows)) == {width} and all(map(any, rows)) else None

    def _read_cells(self, lines: io.StringIO) -> Iterator[list[str]]:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
        return csv.reader(
            lines,
            delimiter=self.delimiter[0],
            skipinitialspace=len(self.delimiter) > 1,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            strict=True,
        )
