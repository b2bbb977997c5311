"""Blocks of CSV as dicts: natively, as columns, where a block is regular, and else row by row."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

from flowmr.batch import Batch, Location, Records
from flowmr.formats.csv.converters import Converter, Types
from flowmr.formats.csv.dialect import Row
from flowmr.formats.csv.header import Header
from flowmr.io.columns import dicts_of
from flowmr.io.files.charset import Encoding
from flowmr.io.lines.bad_records import BadRecord, Faults
from flowmr.io.lines.segments import Parser, TextSegment
from flowmr.kernels._native import Vector, csv_columns
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

# Dicts take some twenty times the room of their text.
_PYTHON_BLOCK = 32 << 10


@dataclass
class CsvParser(Parser):
    header: Header
    encoding: Encoding
    types: Types
    faults: Faults

    block_size = 512 << 10
    too_long = "Check that no quote is left open; if quotes are ordinary text, use quote=None."

    def __post_init__(self) -> None:
        syntax = self.header.syntax
        self.newline, self.first_line = self.header.newline, self.header.first_line
        encode = self.encoding.encode
        self.marks = (
            encode(syntax.delimiter),
            encode(syntax.quote or ""),
            encode(syntax.comment or ""),
        )

    def parse(self, block: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        converters = self.types.converters(context)
        if (records := self._by_columns(block, converters, context, pushdown)) is not None:
            yield from self._batch(records, block)
            return
        # One odd row should not send half a megabyte of its neighbours through Python.
        for part in block.divide(self, _PYTHON_BLOCK):
            if (records := self._by_columns(part, converters, context, pushdown)) is not None:
                yield from self._batch(records, part)
            else:
                yield from self._by_rows(part, converters, context)

    def _by_columns(
        self,
        block: TextSegment,
        converters: dict[str, Converter],
        context: Context,
        pushdown: Pushdown,
    ) -> Records | None:
        """None if anything in the block is amiss. Reading it row by row will then say what."""
        if not (context.options.native and (self.encoding.utf8 or block.data.isascii())):
            return None
        names, width = self.header.names, self.header.width
        wanted = frozenset(names)
        # If a column in demand is missing, the error that follows should show the whole record.
        if pushdown.columns is not None and pushdown.columns <= wanted:
            wanted = pushdown.columns
        types = dict.fromkeys(wanted, str) | {name: c.native_type for name, c in converters.items()}
        built = [name for name in names if name in types]
        requests = [(index, types[name]) for index, name in enumerate(names) if name in types]
        requests += [(spare, str) for spare in range(len(names), width)]
        table = csv_columns(block.memory, block.size, self.marks, width, tuple(requests))
        if table is None or any(any(spare.to_list()) for spare in table[1][len(built) :]):
            return None
        count, columns = table[0], dict[str, Records](zip(built, table[1], strict=False))
        for name, convert in converters.items():
            column = columns[name]
            if isinstance(column, Vector) and column.kind == "str":
                try:
                    values = [convert(cell) for cell in column.to_list()]
                except Exception:
                    return None
                columns[name] = Vector.from_list(values) or values
        return dicts_of({name: columns[name] for name in built if name in wanted}, count)

    def _by_rows(
        self, block: TextSegment, converters: dict[str, Converter], context: Context
    ) -> Iterator[Batch]:
        text, damaged = self._decode(block)

        def outcomes() -> Iterator[tuple[int, Any]]:
            for line, row in self._numbered(text):
                try:
                    if damaged:
                        self._check_bytes(text[row.start : row.stop])
                    yield line, self._record(row, converters)
                except BadRecord as fault:
                    fault.text = text[row.start : row.stop].rstrip("\r\n")
                    # If a broken quote has swallowed lines, they may have held many rows.
                    fault.fatal = bool(row.fault) and re.search("[\r\n]", fault.text) is not None
                    yield line, fault

        return self.faults.batches(outcomes(), block, context)

    def _decode(self, block: TextSegment) -> tuple[str, bool]:
        try:
            return self.encoding.decode(block.data), False
        except UnicodeDecodeError:
            return self.encoding.decode(block.data, "surrogateescape"), True

    def _check_bytes(self, text: str) -> None:
        try:
            self.encoding.decode(self.encoding.encode(text))
        except UnicodeDecodeError as error:
            raise BadRecord(self.encoding.complaint(error)) from None

    def _numbered(self, text: str) -> Iterator[tuple[int, Row]]:
        """The rows that are not blank, each with the number of lines above it."""
        newline, line, counted = self.newline.decode(), 0, 0
        for row in self.header.syntax.rows(text):
            if not (self._fits(row) or row.fault or "".join(row.cells).strip()):
                continue
            line += text.count(newline, counted, row.start)
            counted = row.start
            yield line, row

    def _fits(self, row: Row) -> bool:
        return len(row.cells) in (self.header.width, len(self.header.names))

    def _record(self, row: Row, converters: dict[str, Converter]) -> dict[str, Any]:
        names, cells = self.header.names, row.cells
        if not self._fits(row) or any(cells[len(names) :]):
            raise BadRecord(row.fault or self._misfit(len(cells)))
        record: dict[str, Any] = dict(zip(names, cells, strict=False))
        for name, convert in converters.items():
            try:
                record[name] = convert(record[name])
            except Exception as error:
                raise BadRecord(convert.complaint(record[name], error)) from error
        return record

    def _misfit(self, count: int) -> str:
        names, delimiter = self.header.names, self.header.syntax.delimiter
        if count > len(names):
            advice = f"Quote any cell that holds {delimiter!r}. For a title, use skip_rows=."
        else:
            advice = "For a remark, use comment=; for another delimiter, delimiter=."
        return (
            f"this row has {count} cell{'s' * (count != 1)} where the header has {len(names)}: "
            f"{list(names)!r:.200}. {advice}"
        )

    def _batch(self, records: Records, block: TextSegment) -> Iterator[Batch]:
        @cache
        def lines() -> list[int]:
            return [line for line, _ in self._numbered(self.encoding.decode(block.data))]

        def origin(row: int) -> Location:
            return Location(block.path, block.first_line() + lines()[row])

        if len(records):
            yield Batch(records, origin)
