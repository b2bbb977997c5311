"""`read_json`: the items of a file's top-level array, or else its one value.

A segment of an array begins with the bracket or the comma before its first item, and ends before a
comma. So the closing bracket is always in a segment, and the file's last one must end with it.
"""

from __future__ import annotations

import json
import re
from bisect import bisect
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any

from flowmr.batch import Batch, Location, Records
from flowmr.errors import InputError
from flowmr.formats.json.faults import explain_document, explain_item
from flowmr.formats.json.layout import SPACES, skip_spaces
from flowmr.formats.json.values import (
    PYTHON_SEGMENT,
    JsonParser,
    parse_all,
    parse_natively,
    parse_value,
    skip_byte_order_mark,
)
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.paths import PathArgument
from flowmr.io.lines.bad_records import BadRecord, BadRecordPolicy
from flowmr.io.lines.segments import LineFormat, LineParser, TextSegment
from flowmr.io.lines.source import LineSource
from flowmr.kernels._native import guess_json_end, json_item_ends, last_json_end, split_json_items
from flowmr.operators.calls.on_error import OnError
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct

# In valid JSON no letter or digit follows a quote that closes a string.
_OPENING_QUOTE = re.compile(rb'(?<=[^\\])"\w')


class JsonArraySource(LineSource):
    prunes_columns = True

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
        items = JsonArrayInput(Encoding.of(encoding), BadRecordPolicy.of("read_json", on_error))
        super().__init__(
            "read_json",
            paths,
            items,
            encoding=encoding,
            on_error=on_error,
            with_path=with_path,
            partitions=partitions,
        )


@struct()
class JsonArrayInput(LineFormat):
    encoding: Encoding
    bad_records: BadRecordPolicy

    def read_header(self, stream: ByteStream) -> LineParser:
        skip_byte_order_mark(stream, self.encoding)
        first_byte, blank_lines = skip_spaces(stream)
        if not first_byte:
            raise InputError(
                "this file is empty, so it holds no JSON value. Copy or make it again, or choose "
                "the other files with a glob.",
                stream.file.name,
                1,
            )
        parser = _ArrayParser if first_byte == b"[" else _DocumentParser
        return parser(self.encoding, self.bad_records, 1 + blank_lines)


@struct()
class _DocumentParser(JsonParser):
    """A file that is one record. A second value begins a segment, so it is soon refused."""

    encoding: Encoding
    bad_records: BadRecordPolicy
    first_line: int = 1

    too_long_advice = (
        "Only the items of an array at the top of a file are read one at a time; "
        "`jq -c '.key[]'` turns an inner array into JSON Lines, for read_jsonl."
    )

    @property
    def every_line_is_a_record(self) -> bool:
        return False

    def find_last_end(self, text: bytes | memoryview, state: Any) -> tuple[int | None, Any]:
        return last_json_end(text, False, state or (0, False, False))

    def find_unambiguous_end(self, text: bytes) -> int:
        return 0

    def guess_last_end(self, text: bytes) -> int | None:
        return None

    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        outcome = self._parse(segment.data)
        if isinstance(outcome, _Unread) or not segment.ends_file:
            text = self.encoding.decode(segment.data, "backslashreplace")
            cause = outcome.cause if isinstance(outcome, _Unread) else None
            position, fault = explain_document(text, segment.ends_file, cause)
            fault.text = text.strip()
            line, outcome = text.count("\n", 0, position), fault
        else:
            line = 0
        return self.bad_records.make_batches([(line, outcome)], segment, context)

    def _parse(self, text: bytes) -> Any:
        try:
            return parse_value(text, self.encoding)
        except BadRecord as cause:
            return _Unread(cause)
        except json.JSONDecodeError:
            return _Unread(None)


@struct()
class _Unread:
    """Stands for a value that could not be read."""

    # None if the fault is in its syntax.
    cause: BadRecord | None


class _ArrayParser(_DocumentParser):
    too_long_advice = (
        "Check that no quote or bracket is left open in this item, and that nothing follows the "
        "array. For JSON Lines, use read_jsonl."
    )

    def find_last_end(self, text: bytes | memoryview, state: Any) -> tuple[int | None, Any]:
        return last_json_end(text, True, state or (int(text[:1] == b","), False, False))

    def guess_last_end(self, text: bytes) -> int | None:
        start = quote.start() if (quote := _OPENING_QUOTE.search(text)) else 0
        end = guess_json_end(text[start:])
        return None if end is None else start + end

    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        items = _Items(segment)
        if items.is_empty_array:
            return
        if context.options.native and self.encoding.utf8 and not items.lacks_bracket:
            batches = self._parse_natively(items, context, pushdown)
            if batches is not None:
                yield from batches
                return
        starts = items.starts
        for _, group in groupby(range(len(starts) - 1), lambda n: starts[n] // PYTHON_SEGMENT):
            yield from self._parse_in_python(items, list(group), context)

    def _parse_natively(
        self, items: _Items, context: Context, pushdown: Pushdown
    ) -> list[Batch] | None:
        """None if an item that the kernel leaves is not a bad one to be skipped."""
        parsed = parse_natively(split_json_items(items.segment.memory, items.size), pushdown)
        if parsed is None or (parsed[1] and self.bad_records.on_error == "raise"):
            return None
        records, unread = parsed
        bad = list(self._parse_each(items, unread))
        if not all(isinstance(outcome, BadRecord) and not outcome.fatal for _, outcome in bad):
            return None
        for line, bad_record in bad:
            self.bad_records.skip(bad_record, line, items.segment, context)
        return [items.make_batch(records, 0, unread)] if records else []

    def _parse_in_python(
        self, items: _Items, numbers: list[int], context: Context
    ) -> Iterable[Batch]:
        data, starts = items.segment.data, items.starts[numbers[0] : numbers[-1] + 2]
        texts = [data[start : stop - 1] for start, stop in pairwise(starts)]
        values = parse_all(texts, data[starts[0] : starts[-1]], self.encoding)
        if values is not None and not (items.lacks_bracket and items.ends_file(numbers[-1])):
            return [items.make_batch(values, numbers[0])]
        outcomes = self._parse_each(items, numbers)
        return self.bad_records.make_batches(outcomes, items.segment, context)

    def _parse_each(self, items: _Items, numbers: list[int]) -> Iterator[tuple[int, Any]]:
        """Each item's line in the segment, and its value or `BadRecord`."""
        data = items.segment.data if numbers else b""
        for number in numbers:
            start, stop = items.starts[number], items.starts[number + 1] - 1
            outcome, ends_file = self._parse(data[start:stop]), items.ends_file(number)
            if not (isinstance(outcome, _Unread) or (ends_file and items.lacks_bracket)):
                yield items.find_line(number), outcome
                continue
            text = self.encoding.decode(data[start : None if ends_file else stop], "replace")
            cause = outcome.cause if isinstance(outcome, _Unread) else None
            position, fault = explain_item(text, data[start - 1] == ord("["), ends_file, cause)
            fault.text = self.encoding.decode(data[start:stop], "backslashreplace").strip()
            yield items.count_lines(start) + text.count("\n", 0, position), fault


class _Items:
    """Where a segment's items are. Only errors and Python's parser need more than `size`."""

    def __init__(self, segment: TextSegment) -> None:
        self.segment = segment
        # The segment's size without the array's closing bracket.
        self.size = segment.size
        self.lacks_bracket = self.is_empty_array = False
        if segment.ends_file:
            text = segment.data.rstrip(SPACES)
            self.lacks_bracket = not text.endswith(b"]") or len(text) == 1
            self.size = segment.size if self.lacks_bracket else len(text) - 1
            self.is_empty_array = not self.lacks_bracket and text[:-1].rstrip(SPACES) == b"["
        self._counted = self._lines = 0

    @cached_property
    def starts(self) -> list[int]:
        """The offset of each item, and of where another would be."""
        return [1, *(end + 1 for end in json_item_ends(self.segment.memory, self.size).to_list())]

    def ends_file(self, number: int) -> bool:
        return self.segment.ends_file and number == len(self.starts) - 2

    def count_lines(self, offset: int) -> int:
        """The line ends before `offset`, counted on from the last answer."""
        if offset < self._counted:
            self._counted = self._lines = 0
        self._lines += self.segment.data.count(b"\n", self._counted, offset)
        self._counted = offset
        return self._lines

    def find_line(self, number: int) -> int:
        stop = self.starts[number + 1] - 1
        text = self.segment.data[self.starts[number] : stop]
        return self.count_lines(stop - len(text.lstrip(SPACES)))

    def make_batch(self, records: Records, first: int, left_out: Iterable[int] = ()) -> Batch:
        """The items from number `first` on, but for those that are `left_out`, in order."""
        rows_before = [number - count for count, number in enumerate(left_out)]

        def origin(row: int) -> Location:
            line = self.find_line(first + row + bisect(rows_before, row))
            return Location(self.segment.path, self.segment.first_line() + line)

        return Batch(records, origin)
