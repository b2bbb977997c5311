"""The two ways in which the driver finds the boundaries between the splits of one file."""

from __future__ import annotations

from contextlib import ExitStack
from time import perf_counter
from typing import BinaryIO, cast

from flowmr.io.files.byte_stream import ByteStream, open_stream, truncated_error
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.pipes import PipeReader
from flowmr.io.lines.record_index import STEP, RecordIndex
from flowmr.io.lines.segments import MAX_RECORD, LineFormat, RecordEndScanner, SegmentReader
from flowmr.io.lines.splits import RangeSplit, skip_text
from flowmr.io.protocols import Mappers

# How far before a split's intended end the search for a record's end begins.
_PROBE = 4 << 10


class RangeSplitter:
    """Finds where records end in a splittable file, and leaves the reading to the workers."""

    def __init__(
        self, file: InputFile, format: LineFormat, offset: int, mappers: Mappers | None = None
    ) -> None:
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
        self._index = RecordIndex(file, self.parser, mappers) if mappers else None

    def take(self, size: int) -> RangeSplit | None:
        start = self.offset
        if start >= self._file.size:
            return None
        self.offset = self._find_record_end(start, start + size)
        ends_file = self.offset == self._file.size
        return RangeSplit(self._file, self.parser, start, self.offset, ends_file=ends_file)

    def interrupt(self) -> None:
        """Nothing to interrupt: this splitter never waits on a pipe."""

    def close(self) -> None:
        """Nothing to close: this splitter keeps no file open."""

    def _find_record_end(self, start: int, target: int) -> int:
        """The last record end up to `target`, or else one soon after it."""
        file, parser = self._file, self.parser
        if target >= file.size:
            return file.size
        if target - start >= 2 * STEP:
            target -= target % STEP  # The index holds the ends before such offsets.
        probe = max(start, target - _PROBE)
        if found := parser.find_unambiguous_end(file.read(probe, target)):
            return probe + found
        if parser.every_line_is_a_record:
            return self._scan(start, probe, target)
        known = self._index.skip(start, target) if self._index else start
        return known if known > max(start, target - STEP) else self._scan(known, known, target)

    def _scan(self, start: int, begun: int, target: int) -> int:
        """`_find_record_end`, by reading all from `begun`, which is outside any quotes."""
        file, find_end = self._file, RecordEndScanner(self.parser)
        position, end = begun, start
        while position < target or end == start:
            if position - max(end, begun) > MAX_RECORD:
                # The worker that gets this will report the long record, with its line number.
                return position if end == start else end
            step = target - position if position < target else position - begun
            text = file.read(position, min(position + min(step, STEP), file.size))
            if not text:
                if position < file.size:
                    raise truncated_error(file)
                return position
            if (found := find_end(text)) is not None:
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
        # How fast it read the last split, in bytes of text a second.
        self.rate = 0.0

    def take(self, size: int) -> RangeSplit | None:
        segments = self._segments = self._segments or self._open_reader()
        start, started = segments.offset, perf_counter()
        segment = segments.take(size)
        if segment is None:
            return None
        self.offset = segments.offset
        self.rate = segment.size / max(perf_counter() - started, 1e-6)
        return RangeSplit(
            self._file,
            self._parser,
            start,
            self.offset,
            segment.data,
            segment.first_line(),
            segment.ends_file,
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
        return SegmentReader(stream, parser, None, skip_text(stream, parser, self.offset))
