"""The splits of line-like files: a whole file, or a range of one."""

from __future__ import annotations

import bisect
import io
from collections.abc import Iterator
from dataclasses import replace

from flowmr.batch import Batch
from flowmr.io.files.byte_stream import (
    ByteStream,
    is_splittable,
    open_range,
    open_stream,
    truncated_error,
)
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.input_file import InputFile
from flowmr.io.lines.segments import LineFormat, LineParser, SegmentReader, TextSegment
from flowmr.io.protocols import Split
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct

_COUNTING_STEP = 4 << 20


@struct()
class FileSplit(Split):
    """A file that one worker reads from its first byte, header and all, to its last."""

    file: InputFile
    format: LineFormat
    # The file's raw bytes, still compressed if it is, once `load` has fetched them.
    stored: bytes | None = None
    # The records before this offset in its text were in earlier splits.
    start: int = 0
    oversized: bool = False

    def __post_init__(self) -> None:
        self.size = self.file.size

    def __str__(self) -> str:
        return self.file.name

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        file, encoding = self.file, self.format.encoding
        splittable = is_splittable(file, encoding)
        stored = None if self.stored is None else io.BytesIO(self.stored)
        # The size is the one that was listed, so a file that grows gives a retry the same records.
        with (
            open_range(file, 0, file.size, self.stored)
            if splittable
            else open_stream(file, encoding, stored)
        ) as stream:
            parser = self.format.read_header(stream)
            line_at = LineNumbers(file, parser.newline).at if splittable else None
            segments = SegmentReader(stream, parser, line_at, skip_text(stream, parser, self.start))
            yield from _parse(
                segments, self.size if splittable else 8 * self.size, context, pushdown
            )

    async def load(self) -> Split:
        return replace(self, stored=await fetch(self.file, 0, self.file.size))


@struct()
class RangeSplit(Split):
    """Whole records, between two offsets in a file's text."""

    file: InputFile
    parser: LineParser
    start: int
    stop: int
    content: bytes | None = None
    # The number of its first line, if the driver read the file and so could count the lines.
    line: int | None = None
    ends_file: bool = False

    def __post_init__(self) -> None:
        self.size = self.stop - self.start

    def __str__(self) -> str:
        return f"{self.file.name}, bytes {self.start:,} to {self.stop:,}"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        with open_range(self.file, self.start, self.stop, self.content) as stream:
            if self.line is None:
                fresh = LineNumbers(self.file, self.parser.newline)
                numbers = context.shared.setdefault((LineNumbers, self.file), fresh)
                segments = SegmentReader(stream, self.parser, numbers.at, ends_file=self.ends_file)
            else:
                segments = SegmentReader(stream, self.parser, None, self.line, self.ends_file)
            yield from _parse(segments, self.size, context, pushdown)

    async def load(self) -> Split:
        if self.content is not None:
            return self
        return replace(self, content=await fetch(self.file, self.start, self.stop))


class LineNumbers:
    """Finds the line at an offset in a splittable file, counting on from earlier answers."""

    def __init__(self, file: InputFile, newline: bytes) -> None:
        self._file = file
        self._newline = newline
        self._known = [(0, 1)]

    def at(self, offset: int) -> int:
        index = bisect.bisect(self._known, offset, key=lambda mark: mark[0])
        known, line = self._known[index - 1]
        if known < offset:
            for start in range(known, offset, _COUNTING_STEP):
                data = self._file.read(start, min(start + _COUNTING_STEP, offset))
                line += data.count(self._newline)
            self._known.insert(index, (offset, line))
        return line


def skip_text(stream: ByteStream, parser: LineParser, offset: int) -> int:
    """Go on from the end of the header to `offset`, if that is later. Gives the line's number."""
    line = parser.first_line
    while stream.offset < offset:
        passed = stream.read(min(_COUNTING_STEP, offset - stream.offset))
        if not passed:
            raise truncated_error(stream.file)
        line += passed.count(parser.newline)
    return line


async def fetch(file: InputFile, start: int, stop: int) -> bytes:
    """A range of a file's stored bytes, read off the event loop."""
    import asyncio

    import aiofiles

    if file.remote:
        data = await asyncio.to_thread(file.read, start, stop)
    else:
        with translate_read_errors(file.name):
            async with aiofiles.open(file.path, "rb") as stream:
                await stream.seek(start)
                data = await stream.read(stop - start)
    if len(data) < stop - start:
        raise truncated_error(file)
    return data


def _parse(
    segments: SegmentReader, expected: int, context: Context, pushdown: Pushdown
) -> Iterator[Batch]:
    parser, found = segments.parser, _take_segments(segments, expected)
    if parser.path_fields:
        return parser.path_fields.parse(parser, segments.path, found, context, pushdown)
    return parser.parse_all(found, context, pushdown)


def _take_segments(segments: SegmentReader, expected: int) -> Iterator[TextSegment]:
    # A vector keeps its whole segment in memory, so a small input starts with a small segment.
    size = min(expected + 1, segments.parser.segment_size)
    while segment := segments.take(size):
        yield segment
        size = min(max(size, 2 * segment.size), segments.parser.segment_size)
