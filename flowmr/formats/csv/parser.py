"""Segments of CSV as dicts: natively, by column, if all rows are regular, and else row by row."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any

from flowmr.batch import Batch, Location, Records
from flowmr.formats.csv.converters import ColumnTypes, Converter
from flowmr.formats.csv.dialect import CsvRow
from flowmr.formats.csv.header import CsvOptions, Header, warn_once
from flowmr.io.columns import to_dicts
from flowmr.io.lines.bad_records import BadRecord, BadRecordPolicy
from flowmr.io.lines.rows import RowParser
from flowmr.io.lines.segments import TextSegment
from flowmr.kernels._native import Vector, csv_columns
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.formats.csv.non_data import NonDataRows

# Dicts take about twenty times the memory of their text, so Python parses smaller segments.
_PYTHON_SEGMENT = 32 << 10
# When it parses them all, fewer and larger batches are worth their memory.
_NON_NATIVE_SEGMENT = 128 << 10
# Every footer that `non_data` knows has one of these.
_FOOTER_CLUES = (b"tot", b"sum", b"gesamt", b" row")
_MAX_FOOTER = 1 << 10
_MAX_NOTES = 4
_REORDERED = (
    "this line is the header again, with its names in another order, so the rows below it would "
    "get the wrong names. Give read_csv the files that were joined here, and not their join."
)


@struct()
class CsvParser(RowParser):
    header: Header
    options: CsvOptions
    types: ColumnTypes
    bad_records: BadRecordPolicy
    # What to warn of, if the header is in doubt.
    doubt: str = ""

    segment_size = 512 << 10
    too_long_advice = (
        "Check that no quote is left open; if quotes are ordinary text, use quote=None."
    )

    def __post_init__(self) -> None:
        dialect = self.header.dialect
        self.newline, self.first_line = self.header.newline, self.header.first_line
        self.columns = self.header.names
        self.encoding = self.options.encoding
        encode = self.encoding.encode
        self.special_bytes = (
            encode(dialect.delimiter),
            encode(dialect.quote or ""),
            encode(dialect.escape or ""),
            encode(dialect.comment or ""),
        )
        nulls = self.options.null_values
        self._native_nulls = tuple(each.encode(errors="surrogatepass") for each in nulls)
        # The kernel compares a cell with these before it has undone doubled quotes, or found
        # that the return at its end is escaped.
        self._is_native = not any(
            (dialect.quote and dialect.quote in each) or each[-1:] in (dialect.escape, "\r")
            for each in nulls
        )

    @cached_property
    def _non_data(self) -> NonDataRows:
        from flowmr.formats.csv.non_data import NonDataRows

        return NonDataRows(self.header, self.types.value_columns)

    def find_converter(self, name: str, context: Context) -> Callable[[str], Any] | None:
        converter = self.types.load_converters(context).get(name)
        return converter and partial(self._convert_partition, converter)

    def _convert_partition(self, convert: Converter, text: str) -> Any:
        try:
            return None if text in self.options.null_values else convert(text)
        except Exception as error:
            from flowmr.formats.csv.advice import explain_bad_cell

            raise BadRecord(explain_bad_cell(text, convert, error)) from error

    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        # The others are for partition columns.
        loaded = self.types.load_converters(context)
        converters = {name: loaded[name] for name in loaded if name in self.header.names}
        if self.doubt:
            warn_once(context, self.doubt, segment.path, self.header.line, self.doubt)
        if segment.ends_file:
            self._check_last_line(segment, context, pushdown)
        if (records := self._parse_columns(segment, converters, context, pushdown)) is not None:
            yield from self._make_batch(records, segment)
            return
        # One odd row should not send half a megabyte of its neighbours through Python.
        size = _PYTHON_SEGMENT if context.options.native else _NON_NATIVE_SEGMENT
        for part in segment.divide(self, size):
            if (records := self._parse_columns(part, converters, context, pushdown)) is not None:
                yield from self._make_batch(records, part)
            else:
                yield from self._parse_rows(part, converters, context)

    def _check_last_line(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> None:
        start = max(segment.size - _MAX_FOOTER, 0)
        tail = bytes(memoryview(segment.memory)[start : segment.size])
        blank = b"\r\n " + self.special_bytes[0]
        # Notes, which fill one cell, may follow a total.
        for _ in range(1 + _MAX_NOTES):
            tail, newline, line = tail.rstrip(blank).rpartition(self.newline)
            if (newline or not start) and any(map(line.lower().__contains__, _FOOTER_CLUES)):
                offset = start + len(tail) + len(newline)
                self._non_data.warn_of_footer(line, offset, segment, context, pushdown)
            if self.special_bytes[0] in line.strip(blank) or len(self.header.names) == 1:
                return

    def _parse_columns(
        self,
        segment: TextSegment,
        converters: dict[str, Converter],
        context: Context,
        pushdown: Pushdown,
    ) -> Records | None:
        """None if any row is irregular or bad. `_parse_rows` then reads it, or says why not."""
        is_native = context.options.native and self._is_native
        if not (is_native and (self.encoding.utf8 or segment.data.isascii())):
            return None
        names, width = self.header.names, self.header.width
        wanted = frozenset(names)
        # If a column that the flow uses is missing, the step's error should show the whole record.
        if pushdown.columns is not None and pushdown.columns <= wanted:
            wanted = pushdown.columns
        types = dict.fromkeys(wanted) | {name: c.native_type for name, c in converters.items()}
        built = [name for name in names if name in types]
        requests = [(index, types[name]) for index, name in enumerate(names) if name in types]
        requests += [(extra, None) for extra in range(len(names), width)]
        text = segment.memory, segment.size, self.special_bytes, width
        arguments = *text, tuple(requests), self._native_nulls, self.options.pad
        table = csv_columns(*arguments, self.header.text)
        if table and table[2] and not self._non_data.drops_headers:
            self._non_data.warn_of_header(segment.path, context)
            table = csv_columns(*arguments, b"")
        if table is None or any(any(extra.to_list()) for extra in table[1][len(built) :]):
            return None
        count, columns = table[0], dict[str, Records](zip(built, table[1], strict=False))
        for name, convert in converters.items():
            column = columns[name]
            if isinstance(column, Vector) and column.kind == "str":
                try:
                    columns[name] = convert.convert_column(column)
                except Exception:
                    return None
        return to_dicts({name: columns[name] for name in built if name in wanted}, count)

    def _parse_rows(
        self, segment: TextSegment, converters: dict[str, Converter], context: Context
    ) -> Iterator[Batch]:
        text, damaged = self._decode(segment)
        header, names = self.header, self.header.names
        compare = self._non_data.compare_with_header
        repeats = self._non_data.has_header(segment.data)
        # A converter may fail, or count its calls, so only the loop below applies one.
        if not (damaged or repeats or converters or self.options.null_values) and (
            rows := header.dialect.split_regular_rows(text, len(names))
        ):
            return self._make_batch(list(map(dict, map(zip, repeat(names), rows))), segment)

        def outcomes() -> Iterator[tuple[int, Any]]:
            for line, row in self._number_rows(text, repeats):
                written = text[row.start : row.stop]
                is_header = repeats and compare(self.encoding.encode(written))
                try:
                    if damaged:
                        self._check_bytes(written)
                    if is_header and self._non_data.drops_headers:
                        raise BadRecord(_REORDERED)
                    if is_header:
                        self._non_data.warn_of_header(segment.path, context)
                    yield line, self._make_record(row, written, converters)
                except BadRecord as bad_record:
                    bad_record.text = written.rstrip("\r\n")
                    # If a broken quote has swallowed lines, they may have held many rows.
                    swallowed = row.error_message and re.search("[\r\n]", bad_record.text)
                    bad_record.fatal = bool(swallowed) or str(bad_record) == _REORDERED
                    yield line, bad_record

        return self.bad_records.make_batches(outcomes(), segment, context)

    def _decode(self, segment: TextSegment) -> tuple[str, bool]:
        try:
            return self.encoding.decode(segment.data), False
        except UnicodeDecodeError:
            return self.encoding.decode(segment.data, "surrogateescape"), True

    def _check_bytes(self, text: str) -> None:
        try:
            self.encoding.decode(self.encoding.encode(text))
        except UnicodeDecodeError as error:
            raise BadRecord(self.encoding.explain_error(error)) from None

    def _number_rows(self, text: str, repeats: bool) -> Iterator[tuple[int, CsvRow]]:
        """The rows that may be data, each with the number of lines above it.

        `repeats` is false if the header is known not to be among them.
        """
        width, totals = self.header.width, self._non_data.drops_totals
        newline, line, counted = self.newline.decode(), 0, 0
        for row in self.header.dialect.split_rows(text):
            in_doubt = repeats or len(row.cells) != width or (totals and row.cells[0][:1].isalpha())
            if in_doubt and self._is_left_out(row, text[row.start : row.stop]):
                continue
            line += text.count(newline, counted, row.start)
            counted = row.start
            yield line, row

    def _is_left_out(self, row: CsvRow, text: str) -> bool:
        header, count = self.header, len(row.cells)
        if self.options.pad and count < header.width:
            is_blank = not text.strip(header.dialect.delimiter + " \t\r\n")
        else:
            fits = count in (header.width, len(header.names)) or row.error_message
            is_blank = not (fits or "".join(row.cells).strip())
        return is_blank or self._non_data.is_left_out(row, self.encoding.encode(text))

    def _make_record(
        self, row: CsvRow, text: str, converters: dict[str, Converter]
    ) -> dict[str, Any]:
        header, nulls = self.header, self.options.null_values
        names, count = header.names, len(row.cells)
        cells: Sequence[str | None] = row.cells
        if nulls and cells:
            spelled = header.dialect.keep_escapes(row, text)
            typed = (name in converters for name in chain(names, repeat(None)))
            cells = [
                None if each in nulls or (is_typed and each.strip(" ") in nulls) else cell
                for cell, each, is_typed in zip(cells, spelled, typed, strict=False)
            ]
        if count < len(names) and count and self.options.pad:
            cells, count = [*cells, *[None] * (len(names) - count)], len(names)
        fits = count == len(names) or (
            (count == header.width or (self.options.pad and len(names) < count < header.width))
            and not any(cells[len(names) :])
        )
        if not fits:
            # Advice is slow to work out, and nobody reads it for a row that is only counted.
            if self.bad_records.on_error == "skip" and not row.error_message:
                raise BadRecord
            from flowmr.formats.csv.advice import explain_bad_row

            raise BadRecord(explain_bad_row(row, text, header))
        record: dict[str, Any] = dict(zip(names, cells, strict=False))
        for name, convert in converters.items():
            try:
                record[name] = convert(record[name])
            except Exception as error:
                if self.bad_records.on_error == "skip":
                    raise BadRecord from error
                from flowmr.formats.csv.advice import advise_on_row, explain_bad_cell

                advice = advise_on_row(row, text, header, nulls, name)
                raise BadRecord(explain_bad_cell(record[name], convert, error, advice)) from error
        return record

    def _make_batch(self, records: Records, segment: TextSegment) -> Iterator[Batch]:
        @cache
        def lines() -> list[int]:
            return [line for line, _ in self._number_rows(self.encoding.decode(segment.data), True)]

        def origin(row: int) -> Location:
            return Location(segment.path, segment.first_line() + lines()[row])

        if len(records):
            yield Batch(records, origin)
