"""Reading a CSV file's header: its columns, and where its rows begin.

`titles` and `ambiguity` are imported late, since a file that begins with its header needs neither.
"""

from __future__ import annotations

import re
from collections import Counter
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from flowmr.errors import InputError
from flowmr.formats.csv.dialect import CsvRow, Dialect
from flowmr.formats.csv.header import CsvOptions, Header
from flowmr.formats.csv.sniffing.names import (
    count_names,
    fold_name,
    format_names,
    name_blanks,
    number_repeats,
)
from flowmr.formats.csv.sniffing.sample import Sample
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.lines.segments import BOM, MAX_RECORD

if TYPE_CHECKING:
    from flowmr.formats.csv.sniffing.titles import Heading

_SAMPLE_BYTES = 16 << 10
# The start of a JSON object, or of an array of them.
_JSON = rb'\s*+(?:\[\s*+)?\{\s*+"[^"\n]*+"\s*+:'


def read_header(stream: ByteStream, options: CsvOptions) -> Header:
    """Leaves `stream` at the first row."""
    if options.encoding.utf8:
        stream.skip_prefix(BOM)
    data = b""
    while len(data) <= MAX_RECORD:
        more = stream.read(max(_SAMPLE_BYTES, min(3 * len(data), MAX_RECORD + 1 - len(data))))
        data += more
        if more and b"\n" not in more and b"\r" not in more:
            continue
        # A small file's last row may have no line end.
        if more and len(data) < _SAMPLE_BYTES and not stream.file.pipe and more[-1:] != b"\n":
            continue
        sample = Sample(options, stream.file.name, data.decode("latin-1"), whole=not more)
        if sample.is_enough():
            is_described = options.names or options.delimiter or options.skip_rows
            if not is_described and b"{" in data and re.match(_JSON, data):
                message = "this is JSON, not CSV. Read it with read_jsonl or read_json."
                raise InputError(message, stream.file.name, 1)
            header, size = _find_header(sample)
            stream.unread(data[size:])
            return header
    raise InputError(
        f"the first rows are longer than the limit of {MAX_RECORD >> 20} MB. Check that this "
        "is a CSV file, and that no quote is left open.",
        stream.file.name,
        1,
    )


def _find_header(sample: Sample) -> tuple[Header, int]:
    """The header, and the size of all that comes before the first row."""
    options, heading = sample.options, _find_heading(sample)
    if heading and heading.is_clear:
        sample.pass_over(heading.row.start)
        heading = None
    delimiter = sample.choose_delimiter()
    if sample.is_padded(delimiter):
        delimiter += " "
        sample.rows = {delimiter: sample.sample_rows(delimiter)}
    dialect, rows = sample.make_dialect(delimiter), sample.rows[delimiter]
    if not rows:
        return Header(dialect, options.names or (), 0), len(sample.text)
    first, text, advice = rows[0], "", ""
    if options.names:
        names, body, size = options.names, rows, first.start
        if len(first.cells) < (width := len(names)):
            from flowmr.formats.csv.sniffing.ambiguity import advise_on_headless_title

            advice = advise_on_headless_title(sample, rows, width)
    else:
        cells, body, size = _decode_cells(sample, first, dialect), rows[1:], first.stop
        is_plain = all(cells) and any(len(row.cells) == len(cells) > 1 for row in body)
        if heading or not is_plain:
            from flowmr.formats.csv.sniffing.ambiguity import advise_on_title, refuse_title

            refuse_title(sample, dialect, cells, heading)
            advice = advise_on_title(sample, heading.row) if heading else ""
        names, width = _name_columns(sample, cells, dialect), len(cells)
        text = sample.text[first.start : first.stop].rstrip("\r\n")
    if _has_trailing_delimiter(sample, body, width, first):
        width += 1
    ends_in_return = sample.text.startswith("\r", first.stop - 1)
    lone = ends_in_return and not sample.text.startswith(("\n", "\r\n"), first.stop)
    newline = "\r" if lone else "\n"
    line, first_line = (1 + sample.text.count(newline, 0, at) for at in (first.start, size))
    end = max((row.stop for row in body if row.stop <= size + _SAMPLE_BYTES), default=size)
    return Header(
        dialect,
        names,
        width,
        newline.encode(),
        line,
        first_line,
        b"" if "\n" in text or "\r" in text else text.encode("latin-1"),
        sample.text[size:end].encode("latin-1"),
        advice,
    ), size


def _find_heading(sample: Sample) -> Heading | None:
    """A later row that looks like the header, unless the first row plainly is."""
    if sample.options.names:
        return None
    tables = [
        sample.sample_rows(delimiter + " ") if sample.is_padded(delimiter) else rows
        for delimiter, rows in sample.rows.items()
        if rows
    ]
    # The rows are Latin-1, in which only ASCII names look the same.
    typed = {fold_name(name) for name in map(str, sample.options.typed) if name.isascii()}
    if any(typed <= set(map(fold_name, rows[0].cells)) for rows in tables):
        typed = set()
    if not typed and (even := list(filter(_is_even, tables))):
        # A spreadsheet fills out a title's line with blanks.
        names = ([cell.strip() for cell in rows[0].cells] for rows in even)
        if any(cells[-1] and cells.count("") < 2 for cells in names):
            return None
        tables = even
    from flowmr.formats.csv.sniffing.titles import find_heading

    found = filter(None, (find_heading(rows, typed) for rows in tables))
    heading = min(found, key=lambda each: each.row.start, default=None)
    if heading and not typed:
        # Another delimiter that is in both lines may be the true one.
        top = min((rows[0] for rows in tables), key=lambda row: row.stop)
        text, line = "".join(heading.row.cells), sample.text[top.start : top.stop]
        if any(each in text and each in line for each in sample.rows):
            return heading._replace(is_clear=False)
    return heading


def _has_trailing_delimiter(sample: Sample, body: list[CsvRow], width: int, first: CsvRow) -> bool:
    """Whether each row, but not the header, ends in a delimiter."""
    # A copy of the header says nothing, and a file's last delimiter may be lost with its end.
    rows = [row for row in body if row is first or row.cells != first.cells]
    ended = [row for row in rows if sample.text[row.stop - 1] in "\r\n"] or rows
    return bool(rows) and all(len(x.cells) == width + 1 and not x.cells[-1] for x in ended)


def _decode_cells(sample: Sample, row: CsvRow, dialect: Dialect) -> list[str]:
    encoding = sample.options.encoding
    try:
        names = [encoding.decode(cell.encode("latin-1")).strip() for cell in row.cells]
        encoding.decode(sample.text[row.start : row.stop].encode("latin-1"))
    except UnicodeDecodeError as error:
        raise sample.make_error(encoding.explain_error(error), row) from None
    if row.error_message:
        from flowmr.formats.csv.advice import explain_bad_quote

        text = sample.text[row.start : row.stop]
        raise sample.make_error(explain_bad_quote(row, text, dialect), row)
    if any("\0" in name for name in names):
        raise sample.make_error(encoding.explain_error(UnicodeError("it holds zero bytes")), row)
    return names


def _name_columns(sample: Sample, cells: list[str], dialect: Dialect) -> tuple[str, ...]:
    """Blanks at the header's end are columns only as far as the first rows have values."""
    first, count = sample.rows[dialect.delimiter][0], count_names(cells)
    if count < len(cells):
        from flowmr.formats.csv.sniffing.titles import count_to_last_filled

        near = takewhile(
            lambda row: row.start < first.stop + _SAMPLE_BYTES,
            islice(sample.split_rows(dialect.delimiter), 1, None),
        )
        valued = (row for row in near if len(row.cells) <= len(cells) and any(row.cells[count:]))
        count = max([count, *map(count_to_last_filled, valued)])
    names = name_blanks(cells[:count])
    name, repeats = Counter(names).most_common(1)[0]
    if repeats > 1:
        arguments = format_names(number_repeats(names), dialect, sample.count_lines(first.stop))
        raise sample.make_error(
            f"the header has {repeats} columns named {name!r}. To name them yourself, use "
            f"{arguments}. If this line is a record, leave out skip_rows.",
            first,
        )
    return names


def _is_even(rows: list[CsvRow]) -> bool:
    """Whether the first row has several cells, and the next row and most others have as many."""
    widths = len(rows[0].cells), count_names(rows[0].cells)
    fits = [len(row.cells) in widths and len(row.cells) > 1 for row in rows]
    return all(fits[:2]) and 2 * sum(fits) > len(rows)
