"""`read_jsonl`: what `json.loads` gives for each line."""

from __future__ import annotations

import io
import json
from bisect import bisect
from collections.abc import Iterable, Iterator
from typing import Any

from flowmr.batch import Batch, Location, Records
from flowmr.errors import InputError
from flowmr.formats.json.layout import find_multiline_value
from flowmr.formats.json.values import (
    PYTHON_SEGMENT,
    JsonParser,
    parse_all,
    parse_natively,
    parse_value,
    quote_near,
    skip_byte_order_mark,
)
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.paths import PathArgument
from flowmr.io.lines.bad_records import BadRecord, BadRecordPolicy
from flowmr.io.lines.segments import LineFormat, LineParser, TextSegment
from flowmr.io.lines.source import LineSource
from flowmr.kernels._native import split_lines
from flowmr.operators.calls.on_error import OnError
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct


@struct()
class JsonInput(LineFormat, JsonParser):
    encoding: Encoding
    bad_records: BadRecordPolicy

    too_long_advice = "JSON Lines has one value on each line. For one long array, use read_json."

    def read_header(self, stream: ByteStream) -> LineParser:
        skip_byte_order_mark(stream, self.encoding)
        # Checked before any split is cut, or a line of such a value might pass for a record.
        if line := find_multiline_value(stream, self.bad_records.on_error != "raise"):
            raise InputError(
                "a JSON value goes on over several lines, so this is not JSON Lines. Use read_json "
                "for an array or one object; `jq -c .` rewrites several as JSON Lines.",
                stream.file.name,
                line,
            )
        return self

    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        if context.options.native and self.encoding.utf8:
            batches = self._parse_natively(segment, context, pushdown)
            if batches is not None:
                yield from batches
                return
        for part in segment.divide(self, PYTHON_SEGMENT):
            yield from self._parse_values(part, context)

    def _parse_natively(
        self, segment: TextSegment, context: Context, pushdown: Pushdown
    ) -> list[Batch] | None:
        """None if a line that the kernel leaves is neither blank nor a bad one to be skipped."""
        if not (parsed := parse_natively(split_lines(segment.memory, segment.size), pushdown)):
            return None
        records, unread = parsed
        # This is several times as fast as `split`.
        lines = io.BytesIO(segment.data).readlines() if unread else []
        bad = list(self._parse_each((n, lines[n].removesuffix(b"\n")) for n in unread))
        skips = self.bad_records.on_error != "raise"
        if not all(skips and isinstance(outcome, BadRecord) for _, outcome in bad):
            return None
        for line, bad_record in bad:
            self.bad_records.skip(bad_record, line, segment, context)
        return [_make_batch(records, segment, unread)] if records else []

    def _parse_values(self, segment: TextSegment, context: Context) -> Iterator[Batch]:
        lines = segment.data.removesuffix(b"\n").split(b"\n")
        values = parse_all(lines, segment.data, self.encoding)
        if values is None:
            outcomes = self._parse_each(enumerate(lines))
            yield from self.bad_records.make_batches(outcomes, segment, context)
            return
        yield _make_batch(values, segment)

    def _parse_each(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, Any]]:
        for number, line in lines:
            if not line.strip():
                continue
            try:
                yield number, self._parse_line(line)
            except BadRecord as bad_record:
                bad_record.text = self.encoding.decode(line, "backslashreplace").removesuffix("\r")
                yield number, bad_record

    def _parse_line(self, line: bytes) -> Any:
        try:
            return parse_value(line, self.encoding)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and error.doc[error.pos - 1] == "\r":
                raise BadRecord("lines end in a lone CR. Save the file with LF or CRLF.") from None
            raise BadRecord(
                f"this is not one JSON value ({error.msg}: column {error.pos + 1}, near "
                f"{quote_near(error.doc, error.pos)}). JSON Lines has one whole value on each "
                "line; for other JSON, use read_json."
            ) from None


class JsonSource(LineSource):
    prunes_columns = True
    input_class = JsonInput

    def __init__(
        self,
        paths: PathArgument,
        *,
        encoding: str = "utf-8-sig",
        on_error: OnError = "raise",
        with_path: bool = False,
        partitions: bool = False,
    ) -> None:
        self.on_error = on_error
        lines = self.input_class(Encoding.of(encoding), BadRecordPolicy.of("read_jsonl", on_error))
        super().__init__(
            "read_jsonl",
            paths,
            lines,
            encoding=encoding,
            on_error=on_error,
            with_path=with_path,
            partitions=partitions,
        )


def _make_batch(records: Records, segment: TextSegment, left_out: Iterable[int] = ()) -> Batch:
    """`left_out` are the lines that have no record, in order."""
    path, first_line = segment.path, segment.first_line
    rows_before = [line - count for count, line in enumerate(left_out)]
    return Batch(records, lambda row: Location(path, first_line() + row + bisect(rows_before, row)))
