"""Sniffing a CSV file: its delimiter, its columns, and where its rows begin.

The first rows are read as Latin-1. Every encoding that gets here agrees with it on ASCII, and
offsets in that text are offsets in the file. A file that is ambiguous is refused.
"""

from __future__ import annotations

import re
from collections import Counter
from itertools import islice, takewhile

from flowmr.errors import InputError
from flowmr.formats.csv.dialect import UNCLOSED, CsvRow, Dialect
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.lines.segments import BOM, MAX_RECORD
from flowmr.structs import struct

_DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 16 << 10
_SAMPLE_ROWS = 30
# Once this much has been read, the header is judged without waiting for the row after it.
_MAX_LOOKAHEAD = 1 << 20
# CR CR LF is what Windows makes of CRLF written in text mode.
_CRLF = r"\r?\r?\n"
_LINE = re.compile(rf"[^\r\n]*+(?:{_CRLF}|\r)")
_EXCEL_HINT = re.compile(rf'[\r\n]*+"?sep=([,;\t|:^~ ])"?[,;\t|]*(?:{_CRLF}|\r)', re.IGNORECASE)


@struct(frozen=True)
class Header:
    dialect: Dialect
    names: tuple[str, ...]
    # The cells in a row. Any beyond `names` are empty, and come from a trailing delimiter.
    width: int
    newline: bytes = b"\n"
    # The line numbers of the header and of the first row.
    line: int = 1
    first_line: int = 1


@struct(frozen=True)
class CsvOptions:
    """The arguments of `read_csv` that say how a file is laid out."""

    encoding: Encoding
    names: tuple[str, ...] | None
    delimiter: str | None
    quote: str | None
    comment: str | None
    skip_rows: int
    decimal: str

    def read_header(self, stream: ByteStream) -> Header:
        """Leaves `stream` at the first row."""
        if self.encoding.utf8:
            stream.skip_prefix(BOM)
        data = b""
        while len(data) <= MAX_RECORD:
            more = stream.read(max(_SAMPLE_BYTES, min(3 * len(data), MAX_RECORD + 1 - len(data))))
            data += more
            if more and b"\n" not in more and b"\r" not in more:
                continue
            sniffer = _Sniffer(self, stream.file.name, data.decode("latin-1"), whole=not more)
            if sniffer.is_enough():
                header, size = sniffer.find_header()
                stream.unread(data[size:])
                return header
        raise InputError(
            f"the first rows are longer than the limit of {MAX_RECORD >> 20} MB. Check that this "
            "is a CSV file, and that no quote is left open.",
            stream.file.name,
            1,
        )


class _Sniffer:
    """A file's first rows, as each likely delimiter would split them."""

    def __init__(self, options: CsvOptions, path: str, text: str, whole: bool) -> None:
        self._options = options
        self._path = path
        # `text` is the whole file.
        self._whole = whole
        self._rows_needed = 1 if options.names or len(text) > _MAX_LOOKAHEAD else 2
        if not whole:
            # Drop the unfinished last line. A final CR may be half of a CRLF.
            text = text[: max(text.rfind("\n"), text.rstrip("\r").rfind("\r")) + 1]
        self._start = 0
        for _ in range(options.skip_rows):
            if not (line := _LINE.match(text, self._start)):
                self._start = len(text)
                break
            self._start = line.end()
        given = options.delimiter
        if hint := _EXCEL_HINT.match(text, self._start):
            self._start, given = hint.end(), given or hint[1]
        self._text = text
        possible = (
            [given] if given else [x for x in _DELIMITERS if x not in (options.comment or "")]
        )
        # With no other delimiter in sight, "1,5" is one number if that is how numbers are written.
        self._default = given or next(each for each in possible if each != options.decimal)
        present = [each for each in possible if each in text]
        self._rows = {each: self._sample_rows(each) for each in [self._default, *present]}

    def is_enough(self) -> bool:
        """Whether the first record has been read. A pipe is not waited on for more."""
        enough = [rows for rows in self._rows.values() if len(rows) >= self._rows_needed]
        well_formed = any(not rows[0].error_message for rows in enough)
        return self._whole or well_formed or len(enough) == len(self._rows)

    def find_header(self) -> tuple[Header, int]:
        """The header, and the size of all that comes before the first row."""
        options, delimiter = self._options, self._choose_delimiter()
        if self._is_padded(delimiter):
            delimiter += " "
            self._rows = {delimiter: self._sample_rows(delimiter)}
        dialect, rows = Dialect(delimiter, options.quote, options.comment), self._rows[delimiter]
        if not rows:
            return Header(dialect, options.names or (), 0), len(self._text)
        first = rows[0]
        if options.names:
            names, body, size = options.names, rows, first.start
        else:
            names, body, size = self._decode_names(first), rows[1:], first.stop
        self._refuse_title(delimiter, names, body)
        self._refuse_bad_names(names, first)
        width = len(names) if options.names else len(first.cells)
        if body and all(len(row.cells) == width + 1 and not row.cells[-1] for row in body):
            width += 1
        ends_in_return = self._text.startswith("\r", first.stop - 1)
        lone = ends_in_return and not self._text.startswith(("\n", "\r\n"), first.stop)
        newline = "\r" if lone else "\n"
        line, first_line = (1 + self._text.count(newline, 0, at) for at in (first.start, size))
        return Header(dialect, names, width, newline.encode(), line, first_line), size

    def _sample_rows(self, delimiter: str) -> list[CsvRow]:
        options, start = self._options, self._start
        comment = options.comment and options.encoding.encode(options.comment).decode("latin-1")
        rows = Dialect(delimiter, options.quote, comment).split_rows(self._text[start:])
        finished = takewhile(lambda row: self._whole or row.error_message != UNCLOSED, rows)
        filled = (row for row in finished if options.names or not _is_space(row))
        moved = (row._replace(start=start + row.start, stop=start + row.stop) for row in filled)
        return list(islice(moved, _SAMPLE_ROWS))

    def _choose_delimiter(self) -> str:
        """The delimiter that splits the most rows into as many cells as the header has."""
        scores = {}
        for delimiter, rows in self._rows.items():
            if not rows:
                continue
            width = len(self._options.names or rows[0].cells)
            fits = [row for row in rows if len(row.cells) == width]
            if width > 1 and fits:
                stray_quotes = any(cell.count('"') % 2 for cell in fits[0].cells)
                scores[delimiter] = len(fits), not stray_quotes
        best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
        if len(best) > 1:
            choices = " or ".join(f"delimiter={each!r}" for each in best)
            message = f"more than one delimiter fits the first rows. Say which it is: {choices}."
            raise self._make_error(message, self._rows[best[0]][0])
        return best[0] if best else self._default

    def _is_padded(self, delimiter: str) -> bool:
        """Whether a space follows every delimiter, in the header and in most rows."""
        rows = self._rows[delimiter]
        padded = [len(row.cells) > 1 and all(x[:1] == " " for x in row.cells[1:]) for row in rows]
        guessing = not (self._options.delimiter or self._options.names)
        return guessing and any(padded[:1]) and 2 * sum(padded[1:]) >= len(padded[1:])

    def _decode_names(self, row: CsvRow) -> tuple[str, ...]:
        encoding = self._options.encoding
        try:
            names = [encoding.decode(cell.encode("latin-1")).strip() for cell in row.cells]
            encoding.decode(self._text[row.start : row.stop].encode("latin-1"))
        except UnicodeDecodeError as error:
            raise self._make_error(encoding.explain_error(error), row) from None
        if row.error_message:
            raise self._make_error(row.error_message, row)
        if any("\0" in name for name in names):
            raise self._make_error(encoding.explain_error(UnicodeError("it holds zero bytes")), row)
        while len(names) > 1 and not names[-1]:
            names.pop()
        return tuple(names)

    def _refuse_title(self, chosen: str, names: tuple[str, ...], body: list[CsvRow]) -> None:
        """Raise if the first line looks like a title above a table that has more columns."""
        if self._options.names or any(len(row.cells) == len(names) > 1 for row in body):
            return
        for delimiter, rows in self._rows.items():
            table = _find_wider_table(rows, len(names))
            if table and (delimiter == chosen or delimiter != self._options.decimal):
                line, width = self._find_line(table[0]), _count_to_last_filled(table[0])
                other_way = "" if delimiter == chosen else f" If not, use delimiter={chosen!r}."
                raise self._make_error(
                    f"the header has {len(names)} name{'s' * (len(names) > 1)}, but from line "
                    f"{line} rows have {width} cells, split at {delimiter!r}. If a title stands "
                    f"above the header, use skip_rows={line - 1}.{other_way}",
                    rows[0],
                )

    def _refuse_bad_names(self, names: tuple[str, ...], row: CsvRow) -> None:
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise self._make_error(
                f"the header has {count} columns named {name!r}. Name them yourself, with "
                f"names=[...] and skip_rows={self._find_line(row)}; if this line is a title or a "
                "record, use skip_rows= or names= alone.",
                row,
            )

    def _find_line(self, row: CsvRow) -> int:
        return 1 + len(_LINE.findall(self._text, 0, row.start))

    def _make_error(self, message: str, row: CsvRow) -> InputError:
        return InputError(message, self._path, self._find_line(row))


def _find_wider_table(rows: list[CsvRow], width: int) -> list[CsvRow]:
    """The rows from some line on, if nearly all of those have one width that is above `width`."""
    widths = [_count_to_last_filled(row) for row in rows]
    for usual, _ in Counter(each for each in widths[1:] if each > width).most_common(1):
        table = rows[widths.index(usual, 1) :]
        steady = 4 * sum(len(row.cells) >= usual for row in table) >= 3 * len(table)
        # One wide row at the end is no table, unless it is all that follows a one-cell line.
        if steady and (len(table) > 1 or (len(rows), width) == (2, 1)):
            return table
    return []


def _is_space(row: CsvRow) -> bool:
    return len(row.cells) == 1 and row.cells[0].isspace()


def _count_to_last_filled(row: CsvRow) -> int:
    return max((index + 1 for index, cell in enumerate(row.cells) if cell), default=0)
