"""JSON Lines: what `json.loads` gives for each line. A kernel makes vectors, and orjson objects.

orjson silently makes a float of an integer beyond 64 bits, and refuses NaN and lone surrogates,
which `json` writes. So `json` reads a line that may hold such an integer, or that orjson refuses.
"""

from __future__ import annotations

import io
import json
import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

import orjson

from flowmr.batch import Batch, Location, Records
from flowmr.errors import InputError
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.paths import PathArgument
from flowmr.io.lines.bad_records import BadRecord, BadRecordPolicy
from flowmr.io.lines.segments import BOM, LineFormat, LineParser, TextSegment
from flowmr.io.lines.source import LineSource
from flowmr.kernels._native import parse_json_lines, split_lines
from flowmr.operators.calls.on_error import OnError
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct

# Deeper values could not be pickled, compared or written within Python's recursion limit.
MAX_DEPTH = 200
_PYTHON_SEGMENT = 64 << 10

_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGES = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}


class JsonSource(LineSource):
    prunes_columns = True

    def __init__(
        self, paths: PathArgument, *, encoding: str = "utf-8-sig", on_error: OnError = "raise"
    ) -> None:
        self.on_error = on_error
        lines = JsonInput(Encoding.of(encoding), BadRecordPolicy.of("read_jsonl", on_error))
        super().__init__("read_jsonl", paths, lines, encoding=encoding, on_error=on_error)


@struct()
class JsonInput(LineFormat, LineParser):
    encoding: Encoding
    bad_records: BadRecordPolicy

    too_long_advice = (
        "JSON Lines has one value on each line; `jq -c '.[]'` turns an array into that."
    )

    def read_header(self, stream: ByteStream) -> LineParser:
        if (
            self.encoding.utf8
            and not stream.skip_prefix(BOM)
            and (stream.skip_prefix(b"\xff\xfe") or stream.skip_prefix(b"\xfe\xff"))
        ):
            # Otherwise `on_error` would skip every line of such a file.
            cause = UnicodeError("it begins with the mark of UTF-16")
            raise InputError(self.encoding.explain_error(cause), stream.file.name, 1)
        return self

    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        if context.options.native and self.encoding.utf8:
            batches = self._parse_natively(segment, context, pushdown)
            if batches is not None:
                yield from batches
                return
        # Dicts take many times the memory of their text, so fewer are made at a time.
        for part in segment.divide(self, _PYTHON_SEGMENT):
            yield from self._parse_values(part, context)

    def _parse_natively(
        self, segment: TextSegment, context: Context, pushdown: Pushdown
    ) -> list[Batch] | None:
        """None if a line that the kernel leaves is neither blank nor a bad one to be skipped."""
        texts = split_lines(segment.memory, segment.size)
        if texts is None:
            return None
        parsed = None
        if pushdown.columns is not None:
            parsed = parse_json_lines(texts, tuple(sorted(pushdown.columns)), pushdown.optional)
        if not (parsed := parsed or parse_json_lines(texts, None, frozenset())):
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
        values = self._parse_all(segment.data, lines)
        if values is None:
            outcomes = self._parse_each(enumerate(lines))
            yield from self.bad_records.make_batches(outcomes, segment, context)
            return
        yield _make_batch(values, segment)

    def _parse_all(self, data: bytes, lines: list[bytes]) -> list[Any] | None:
        """None if any line is blank or bad, or needs the `json` module."""
        if not (self.encoding.utf8 or data.isascii()) or _may_overflow(data):
            return None
        if any(_is_too_deep(line) for line in lines if len(line) > 2 * MAX_DEPTH):
            return None
        try:
            return list(map(orjson.loads, lines))
        except orjson.JSONDecodeError:
            return None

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
        if len(line) > MAX_DEPTH and _is_too_deep(line):
            raise BadRecord(f"this value is nested deeper than the limit of {MAX_DEPTH} levels.")
        try:
            text = self.encoding.decode(line)
            if not _may_overflow(line):
                try:
                    return orjson.loads(text)
                except orjson.JSONDecodeError:
                    pass
            return json.loads(text)
        except UnicodeDecodeError as error:
            raise BadRecord(self.encoding.explain_error(error)) from None
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and text[error.pos - 1] == "\r":
                raise BadRecord("lines end in a lone CR. Save the file with LF or CRLF.") from None
            near = text[max(0, error.pos - 30) : error.pos + 30]
            raise BadRecord(
                f"this is not one JSON value ({error.msg}: column {error.pos + 1}, near {near!r}). "
                "JSON Lines has one whole value on each line; `jq -c` rewrites other JSON so."
            ) from None
        except ValueError as error:
            raise BadRecord(f"a number cannot be read ({error}).") from None


def _make_batch(records: Records, segment: TextSegment, left_out: Iterable[int] = ()) -> Batch:
    """`left_out` are the lines that have no record, in order."""
    path, first_line = segment.path, segment.first_line
    rows_before = [line - count for count, line in enumerate(left_out)]
    return Batch(records, lambda row: Location(path, first_line() + row + bisect(rows_before, row)))


def _may_overflow(data: bytes) -> bool:
    """Whether there is a run of digits that could be outside -2**63 to 2**64."""
    zeroed = data.translate(_ZEROED)
    return b"0" * 19 in zeroed and (b"0" * 20 in zeroed or b"-" + b"0" * 19 in zeroed)


def _is_too_deep(line: bytes) -> bool:
    if line.count(b"[") + line.count(b"{") <= MAX_DEPTH:
        return False
    brackets = _STRING.sub(b"", line).translate(None, _NOT_BRACKETS)
    return any(map(MAX_DEPTH.__lt__, accumulate(map(_DEPTH_CHANGES.__getitem__, brackets))))
