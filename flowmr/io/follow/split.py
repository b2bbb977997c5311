"""The split of a followed file. It carries its lines, since the file may move at any time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from flowmr.batch import Batch, Location
from flowmr.errors import InputError
from flowmr.io.files.byte_stream import open_range
from flowmr.io.files.input_file import InputFile
from flowmr.io.lines.segments import BOM, LineParser, SegmentReader, TextSegment
from flowmr.io.lines.splits import LineNumbers
from flowmr.io.protocols import Split
from flowmr.io.with_path import pair_with_path
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

# Larger than a file reader's: a live batch has a fixed cost in each stage, which outweighs the
# cache misses.
_SEGMENT_BYTES = 1 << 20


@dataclass
class AppendedSplit(Split):
    """New lines of a followed file. `file.version` changes when line numbers restart from 1."""

    file: InputFile
    parser: LineParser
    start: int
    content: bytes
    with_path: bool = False

    def __post_init__(self) -> None:
        self.size = len(self.content)

    def __str__(self) -> str:
        return f"{self.file.name}, bytes {self.start:,} to {self.start + self.size:,}"

    def file_name(self) -> str:
        return self.file.name

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        if self.with_path:
            return pair_with_path(self.file.name, self._read(context, pushdown.of_second_item()))
        return self._read(context, pushdown)

    def _read(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        above = cache(partial(self._count_lines_above, context))

        def locate(line: int | None) -> Location:
            count = above()
            return Location(self.file.name, None if count is None or not line else count + line)

        def with_origin(batch: Batch, segment: TextSegment) -> Batch:
            return Batch(batch.records, lambda row: locate(segment.first_line() + row))

        try:
            for segment in self._read_segments():
                for batch in self.parser.parse(segment, context, pushdown):
                    yield with_origin(batch, segment)
        except InputError as error:
            raise InputError(error.args[0], *locate(error.line)) from None

    def _read_segments(self) -> Iterator[TextSegment]:
        """The segments' lines are numbered from the start of the split."""
        text = self.content
        if not self.start and self.parser.encoding.name == "utf-8-sig":
            text = text.removeprefix(BOM)
        with open_range(self.file, 0, len(text), text) as stream:
            segments = SegmentReader(
                stream, self.parser, cache(lambda at: 1 + text.count(b"\n", 0, at))
            )
            while segment := segments.take(min(self.size + 1, _SEGMENT_BYTES)):
                yield segment

    def _count_lines_above(self, context: Context) -> int | None:
        """Only errors call this. None if the file no longer holds these lines."""
        with suppress(InputError):
            if self.file.read(self.start, self.start + self.size) == self.content:
                fresh = LineNumbers(self.file, self.parser.newline)
                numbers: LineNumbers = context.shared.setdefault((LineNumbers, self.file), fresh)
                return numbers.at(self.start) - 1
        return None
