"""The two ways in which the driver finds the boundaries between the splits of one file."""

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
# Text is scanned in pieces of this size, which stay in the processor's cache.
_STEP = 256 << 10


class RangeSplitter:
    """Finds where records end in a splittable file, and leaves the reading to the workers."""

    def __init__(self, file: InputFile, format: LineFormat, offset: int) -> None:
        self._file = file
        head = 0

        def read_head(target: memoryview) -> int:
            nonlocal head
            data = file.read(head, min(head + len(target), file.size))
            target[: len(data)] = data
            head += len(data)
            return len(data)

        stream = ByteStream(read_head, file)
        self.parser = format.read_header(stream)
        self.offset = max(offset, stream.offset)

    def take(self, size: int) -> RangeSplit | None:
        start = self.offset
        if start >= self._file.size:
            return None
        self.offset = self._find_record_end(start, start + size)
        return RangeSplit(self._file, self.parser, start, self.offset)

    def interrupt(self) -> None:
        """Nothing to interrupt: this splitter never waits on a pipe."""

    def close(self) -> None:
        """Nothing to close: this splitter keeps no file open."""

    def _find_record_end(self, start: int, target: int) -> int:
        """The last record end up to `target`, or else one soon after it."""
        file, parser, find_end = self._file, self.parser, RecordEndScanner(self.parser)
        if target >= file.size:
            return file.size
        probe = max(start, target - _PROBE)
        if found := unambiguous_record_end(
            file.read(probe, target), parser.special_bytes, parser.newline
        ):
            return probe + found
        begun = position = probe if parser.every_line_is_a_record else start
        end = start
        while position < target or end == start:
            if position - max(end, begun) > MAX_RECORD:
                # The worker that gets this will report the long record, with its line number.
                return position if end == start else end
            step = target - position if position < target else position - begun
            text = file.read(position, min(position + min(step, _STEP), file.size))
            if not text:
                if position < file.size:
                    raise truncated_error(file)
                return position
            if found := find_end(text):
                end = position + found
            position += len(text)
        return end


class StreamSplitter:
    """Reads a file that can only be read in order, and puts its text in the splits."""

    def __init__(self, file: InputFile, format: LineFormat, offset: int) -> None:
        self._file = file
        self._format = format
        self.offset = offset
        self._open = ExitStack()
        with translate_read_errors(file.name):
            self._pipe = self._open.enter_context(PipeReader(file)) if file.pipe else None
        self._segments: SegmentReader | None = None

    def take(self, size: int) -> RangeSplit | None:
        segments = self._segments = self._segments or self._open_reader()
        start = segments.offset
        segment = segments.take(size)
        if segment is None:
            return None
        self.offset = segments.offset
        return RangeSplit(
            self._file, self._parser, start, self.offset, segment.data, segment.first_line()
        )

    def interrupt(self) -> None:
        if self._pipe:
            self._pipe.interrupt()

    def close(self) -> None:
        self._open.close()

    def _open_reader(self) -> SegmentReader:
        stored = cast(BinaryIO | None, self._pipe)
        stream = self._open.enter_context(open_stream(self._file, self._format.encoding, stored))
        self._parser = parser = self._format.read_header(stream)
        line = parser.first_line
        while stream.offset < self.offset:
            passed = stream.read(min(_STEP, self.offset - stream.offset))
            if not passed:
                raise truncated_error(self._file)
            line += passed.count(parser.newline)
        return SegmentReader(stream, parser, None, line)
