"""The splits of line-like files: a whole file, or a range of one."""

from __future__ import annotations

import bisect
import io
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial

from flowmr.batch import Batch
from flowmr.io.files.byte_stream import is_splittable, open_range
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.member_urls import advise_on_members
from flowmr.io.files.opening.signatures import HEAD_BYTES, refuse_binary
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
        file, content = self.file, self.stored
        if not is_splittable(file, self.format.encoding):
            from flowmr.io.lines.stream_reader import read_in_order

            stored = None if content is None else io.BytesIO(content)
            with closing(read_in_order(file, self.format, self.start, stored)) as texts:
                for text in texts:
                    yield from _parse(text.segments, text.likely_size, context, pushdown)
            return
        if content is None and (file.is_small or file.remote):
            content = file.read_all()
        elif content is None:
            file = file.pinned()
        size = file.size if content is None else len(content)
        with open_range(file, 0, size, content) as stream:
            refuse_binary(file.read(0, HEAD_BYTES) if content is None else content, file)
            parser = self.format.read_header(stream)
            segments = SegmentReader(stream, parser, LineNumbers(file, parser.newline, content).at)
            yield from _parse(segments, size, context, pushdown)

    async def load(self) -> Split:
        # Inflating a member of a zip file in the driver would take any amount of memory.
        if self.file.sequential:
            return self
        return replace(self, stored=await fetch(self.file.read_all))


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
        return replace(self, content=await fetch(partial(self.file.read, self.start, self.stop)))


class LineNumbers:
    """Finds the line at an offset in a splittable file, counting on from earlier answers."""

    def __init__(self, file: InputFile, newline: bytes, content: bytes | None = None) -> None:
        self._read = file.read if content is None else lambda start, stop: content[start:stop]
        self._newline = newline
        self._known = [(0, 1)]

    def at(self, offset: int) -> int:
        index = bisect.bisect(self._known, offset, key=lambda mark: mark[0])
        known, line = self._known[index - 1]
        if known < offset:
            for start in range(known, offset, _COUNTING_STEP):
                data = self._read(start, min(start + _COUNTING_STEP, offset))
                line += data.count(self._newline)
            self._known.insert(index, (offset, line))
        return line


async def fetch(read: Callable[[], bytes]) -> bytes:
    """Read off the event loop."""
    from aiofiles.os import wrap

    content: bytes = await wrap(read)()
    return content


def _parse(
    segments: SegmentReader, expected: int, context: Context, pushdown: Pushdown
) -> Iterator[Batch]:
    parser, found = segments.parser, _take_segments(segments, expected)
    with advise_on_members():
        if parser.path_fields:
            yield from parser.path_fields.parse(parser, segments.path, found, context, pushdown)
        else:
            yield from parser.parse_all(found, context, pushdown)


def _take_segments(segments: SegmentReader, expected: int) -> Iterator[TextSegment]:
    # A vector keeps its whole segment in memory, so a small input starts with a small segment.
    size = min(expected + 1, segments.parser.segment_size)
    while segment := segments.take(size):
        yield segment
        size = min(max(size, 2 * segment.size), segments.parser.segment_size)
