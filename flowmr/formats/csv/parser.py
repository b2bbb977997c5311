"""Segments of CSV as dicts: natively, by column, if all rows are regular, and else row by row."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import repeat
from typing import Any

from flowmr.batch import Batch, Location, Records
from flowmr.formats.csv.converters import ColumnTypes, Converter
from flowmr.formats.csv.dialect import CsvRow
from flowmr.formats.csv.header import Header
from flowmr.io.columns import to_dicts
from flowmr.io.files.charset import Encoding
from flowmr.io.lines.bad_records import BadRecord, BadRecordPolicy
from flowmr.io.lines.rows import RowParser
from flowmr.io.lines.segments import TextSegment
from flowmr.kernels._native import Vector, csv_columns
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct

# Dicts take about twenty times the memory of their text, so Python parses smaller segments.
_PYTHON_SEGMENT = 32 << 10
# When it parses them all, fewer and larger batches are worth their memory.
_NON_NATIVE_SEGMENT = 128 << 10


@struct()
class CsvParser(RowParser):
    header: Header
    encoding: Encoding
    types: ColumnTypes
    bad_records: BadRecordPolicy

    segment_size = 512 << 10
    too_long_advice = (
        "Check that no quote is left open; if quotes are ordinary text, use quote=None."
    )

    def __post_init__(self) -> None:
        dialect = self.header.dialect
        self.newline, self.first_line = self.header.newline, self.header.first_line
        self.columns = self.header.names
        encode = self.encoding.encode
        self.special_bytes = (
            encode(dialect.delimiter),
            encode(dialect.quote or ""),
            encode(dialect.comment or ""),
        )

    def find_converter(self, name: str, context: Context) -> Callable[[str], Any] | None:
        converter = self.types.load_converters(context).get(name)
        return converter and converter.convert_or_refuse

    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        # The others are for partition columns.
        loaded = self.types.load_converters(context)
        converters = {name: loaded[name] for name in loaded if name in self.header.names}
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

    def _parse_columns(
        self,
        segment: TextSegment,
        converters: dict[str, Converter],
        context: Context,
        pushdown: Pushdown,
    ) -> Records | None:
        """None if any row is irregular or bad. `_parse_rows` then reads it, or says why not."""
        if not (context.options.native and (self.encoding.utf8 or segment.data.isascii())):
            return None
        names, width = self.header.names, self.header.width
        wanted = frozenset(names)
        # If a column that the flow uses is missing, the step's error should show the whole record.
        if pushdown.columns is not None and pushdown.columns <= wanted:
            wanted = pushdown.columns
        types = dict.fromkeys(wanted, str) | {name: c.native_type for name, c in converters.items()}
        built = [name for name in names if name in types]
        requests = [(index, types[name]) for index, name in enumerate(names) if name in types]
        requests += [(extra, str) for extra in range(len(names), width)]
        table = csv_columns(
            segment.memory, segment.size, self.special_bytes, width, tuple(requests)
        )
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
        names = self.header.names
        # A converter may fail, or count its calls, so only the loop below applies one.
        if not (damaged or converters) and (
            rows := self.header.dialect.split_regular_rows(text, len(names))
        ):
            return self._make_batch(list(map(dict, map(zip, repeat(names), rows))), segment)

        def outcomes() -> Iterator[tuple[int, Any]]:
            for line, row in self._number_rows(text):
                try:
                    if damaged:
                        self._check_bytes(text[row.start : row.stop])
                    yield line, self._make_record(row, converters)
                except BadRecord as bad_record:
                    bad_record.text = text[row.start : row.stop].rstrip("\r\n")
                    # If a broken quote has swallowed lines, they may have held many rows.
                    bad_record.fatal = (
                        bool(row.error_message) and re.search("[\r\n]", bad_record.text) is not None
                    )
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

    def _number_rows(self, text: str) -> Iterator[tuple[int, CsvRow]]:
        """The rows that are not blank, each with the number of lines above it."""
        newline, line, counted = self.newline.decode(), 0, 0
        for row in self.header.dialect.split_rows(text):
            if not (self._has_right_width(row) or row.error_message or "".join(row.cells).strip()):
                continue
            line += text.count(newline, counted, row.start)
            counted = row.start
            yield line, row

    def _has_right_width(self, row: CsvRow) -> bool:
        return len(row.cells) in (self.header.width, len(self.header.names))

    def _make_record(self, row: CsvRow, converters: dict[str, Converter]) -> dict[str, Any]:
        names, cells = self.header.names, row.cells
        if not self._has_right_width(row) or any(cells[len(names) :]):
            raise BadRecord(row.error_message or self._explain_width(len(cells)))
        record: dict[str, Any] = dict(zip(names, cells, strict=False))
        for name, convert in converters.items():
            record[name] = convert.convert_or_refuse(record[name])
        return record

    def _explain_width(self, count: int) -> str:
        names, delimiter = self.header.names, self.header.dialect.delimiter
        if count > len(names):
            advice = f"Quote any cell that holds {delimiter!r}. For a title, use skip_rows=."
        else:
            advice = "For a remark, use comment=; for another delimiter, delimiter=."
        return (
            f"this row has {count} cell{'s' * (count != 1)} where the header has {len(names)}: "
            f"{list(names)!r:.200}. {advice}"
        )

    def _make_batch(self, records: Records, segment: TextSegment) -> Iterator[Batch]:
        @cache
        def lines() -> list[int]:
            return [line for line, _ in self._number_rows(self.encoding.decode(segment.data))]

        def origin(row: int) -> Location:
            return Location(segment.path, segment.first_line() + lines()[row])

        if len(records):
            yield Batch(records, origin)
