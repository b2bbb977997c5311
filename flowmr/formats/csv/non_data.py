"""Lines below the header that are not data: the header again, a row of totals, a count of rows.

One is left out only if it cannot be a row of this table. Any other is read, with a warning.
"""

from __future__ import annotations

import re
import warnings
from contextlib import suppress
from typing import Literal

from flowmr.batch import Location
from flowmr.errors import format_location
from flowmr.formats.csv.dialect import CsvRow
from flowmr.formats.csv.header import Header
from flowmr.formats.csv.sniffing.titles import classify_cell
from flowmr.io.lines.segments import BOM, TextSegment
from flowmr.operators.context import Context

# As psql, sqlcmd and sqlplus end their output.
_ROW_COUNT = r"\(\d+ rows?( affected)?\) *"
_TOTAL = r"(grand |sub-? ?)?(totals?|totale|totaal|sum|summe|summa|gesamt(summe)?)( general)? ?:?"
# Every line that those patterns match has one of these.
_CLUES = (b"tot", b"sum", b"gesamt", b" row")
_MAX_LAST_LINE = 1 << 10


def warn_once(context: Context, key: object, place: Location, message: str) -> None:
    if (warn_once, key) not in context.shared:
        context.shared[warn_once, key] = True
        warnings.warn(f"{format_location(*place)}: {message}", RuntimeWarning, stacklevel=1)


def is_row_count(row: CsvRow) -> bool:
    return len(row.cells) == 1 and re.fullmatch(_ROW_COUNT, row.cells[0]) is not None


def compare_with_header(line: bytes, header: Header) -> Literal["same", "reordered"] | None:
    """Letter case aside. The native reader leaves to Python every such line but an exact copy."""
    line = line.removeprefix(BOM)
    if not line or len(line) != len(header.text):
        return None
    delimiter = header.dialect.delimiter.encode()
    found, names = (text.lower().split(delimiter) for text in (line, header.text))
    return "same" if found == names else "reordered" if sorted(found) == sorted(names) else None


def warn_of_footer(segment: TextSegment, header: Header, context: Context) -> None:
    """Looks at the segment's last line alone, so that the other rows cost nothing."""
    start = max(segment.size - _MAX_LAST_LINE, 0)
    tail = bytes(memoryview(segment.memory)[start : segment.size])
    delimiter = header.dialect.delimiter[0].encode()
    above, newline, line = tail.rstrip(b"\r\n " + delimiter).rpartition(header.newline)
    if (start and not newline) or not any(map(line.lower().__contains__, _CLUES)):
        return
    for row in header.dialect.split_rows(line.decode("latin-1")):
        if len(header.names) == 1 and is_row_count(row):
            kind, advice = "a count of the rows", "comment='('"
        elif label := _find_total_label(row, header):
            kind = "the total of the rows above it"
            # A comment cannot begin with a quote or a delimiter.
            is_bare = line.startswith(label.encode())
            name = next(n for n, cell in zip(header.names, row.cells, strict=False) if cell.strip())
            advice = f"comment={label!r}" if is_bare else ""
            advice = advice or f".filter(lambda row: row[{name!r}] != {label!r})"
        else:
            return
        offset = start + len(above) + len(newline)
        number = segment.first_line() + segment.data.count(header.newline, 0, offset)
        message = (
            f"{line.decode(errors='replace')!r:.200} looks like {kind}, but is read as data. "
            f"To leave it out, use {advice}."
        )
        warn_once(context, (segment.path, kind), Location(segment.path, number), message)


def _find_total_label(row: CsvRow, header: Header) -> str | None:
    """Its first filled cell, if that says "Total" and some number is as large as its column's sum.

    A table in which "Total" is a category has it among the first rows too, with data after it.
    """
    cells = row.cells[: len(header.names)]
    label = next((cell for cell in cells if cell.strip()), "")
    if not re.fullmatch(_TOTAL, label.strip(), re.IGNORECASE):
        return None
    rows = [each.cells for each in header.sample_rows()]
    if rows and label in rows[-1]:
        rows.pop()
    if any(label in each[: cells.index(label) + 1] for each in rows):
        return None
    for index, cell in enumerate(cells):
        numbers = [_read_number(each[index]) for each in rows if index < len(each)]
        total, expected = _read_number(cell), sum(numbers)
        if total and expected and total / expected > 0.999:
            return label
    return None


def _read_number(cell: str) -> float:
    """Roughly: a last mark with three digits after it is taken to be between thousands. Else 0."""
    if classify_cell(cell) in ("number", "year"):
        whole, fraction = re.split(r"[.,](?=(?:\d\d?|\d{4,})\s*$)|$", cell, maxsplit=1)
        with suppress(ValueError):
            return float(re.sub(r"[^-\d]", "", whole) + "." + fraction)
    return 0
