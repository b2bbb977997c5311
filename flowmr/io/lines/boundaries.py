"""The two ways in which the driver divides one file among several splits."""

from __future__ import annotations

from contextlib import ExitStack
from typing import BinaryIO, cast

from flowmr.io.files.byte_stream import ByteStream, open_stream, truncated_error
from flowmr.io.files.paths import InputFile, translate_read_errors
from flowmr.io.files.pipes import PipeReader
from flowmr.io.lines.segments import MAX_RECORD, LineFormat, RecordEndScanner, SegmentReader
from flowmr.io.lines.splits import RangeSplit
from flowmr.kernels._native import unambiguous_record_end

# How far before a split's intended end the search for a record's end begins.
_PROBE = 4 << 10
# Scanned in steps that stay in the processor's cache.
_STEP = 256 << 10


class RangeSplitter:
    """Finds where records end in a plain file, and leaves the reading to the workers."""

    def __init__(self, file: InputFile, format: LineFormat, offset: int) -> None:
        self._file = file
        head = 0

        def read_head(target: memoryview) -> int:
            nonlocal head
            data = file.read(head, min(head + len(target), file.size))
            target[: len(data)] = data
            head += len(data)
            return len(data)

        feed = ByteStream(read_head, file)
        self.parser = format.begin(feed)
        self.offset = max(offset, feed.offset)

    def take(self, size: int) -> RangeSplit | None:
        start = self.offset
        if start >= self._file.size:
            return None
        self.offset = self._record_end(start, start + size)
        return RangeSplit(self._file, self.parser, start, self.offset)

    def interrupt(self) -> None:
        """It never waits for long."""

    def close(self) -> None:
        """It holds nothing open."""

    def _record_end(self, start: int, target: int) -> int:
        """The last record end up to `target`, or else one soon after it."""
        file, parser, cut = self._file, self.parser, RecordEndScanner(self.parser)
        if target >= file.size:
            return file.size
        probe = max(start, target - _PROBE)
        if found := unambiguous_record_end(file.read(probe, target), parser.marks, parser.newline):
            return probe + found
        begun = position = probe if parser.line_records else start
        end = start
        while position < target or end == start:
            if position - max(end, begun) > MAX_RECORD:
                # The worker that gets this will find the record too long, and know its line.
                return position if end == start else end
            step = target - position if position < target else position - begun
            chunk = file.read(position, min(position + min(step, _STEP), file.size))
            if not chunk:
                if position < file.size:
                    raise truncated_error(file)
                return position
            if found := cut(chunk):
                end = position + found
            position += len(chunk)
        return end


class StreamSplitter:
    """Reads a file that can only be read in order, and deals its text."""

    def __init__(self, file: InputFile, format: LineFormat, offset: int) -> None:
        self._file = file
        self._format = format
        self.offset = offset
        self._open = ExitStack()
        with translate_read_errors(file.name):
            self._pipe = self._open.enter_context(PipeReader(file)) if file.pipe else None
        self._blocks: SegmentReader | None = None

    def take(self, size: int) -> RangeSplit | None:
        blocks = self._blocks = self._blocks or self._begin()
        start = blocks.offset
        block = blocks.take(size)
        if block is None:
            return None
        self.offset = blocks.offset
        return RangeSplit(
            self._file, self._parser, start, self.offset, block.data, block.first_line()
        )

    def interrupt(self) -> None:
        if self._pipe:
            self._pipe.interrupt()

    def close(self) -> None:
        self._open.close()

    def _begin(self) -> SegmentReader:
        stored = cast(BinaryIO | None, self._pipe)
        feed = self._open.enter_context(open_stream(self._file, self._format.encoding, stored))
        self._parser = parser = self._format.begin(feed)
        line = parser.first_line
        while feed.offset < self.offset:
            passed = feed.read(min(_STEP, self.offset - feed.offset))
            if not passed:
                raise truncated_error(self._file)
            line += passed.count(parser.newline)
        return SegmentReader(feed, parser, None, line)
