"""The two ways in which the driver finds the boundaries between the splits of one file."""

from __future__ import annotations

from contextlib import ExitStack
from time import perf_counter
from typing import BinaryIO, cast

from flowmr.errors import InputError
from flowmr.io.files.byte_stream import ByteStream, truncated_error
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.pipes import PipeReader
from flowmr.io.files.source import MAX_FILES_PER_SPLIT
from flowmr.io.lines.record_index import STEP, RecordIndex
from flowmr.io.lines.segments import MAX_RECORD, LineFormat, RecordEndScanner
from flowmr.io.lines.splits import RangeSplit
from flowmr.io.lines.stream_reader import Text, read_in_order
from flowmr.io.protocols import Mappers, Split
from flowmr.io.splits import combine_splits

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
        self.offset = offset
        self._open = ExitStack()
        with translate_read_errors(file.name):
            self._pipe = self._open.enter_context(PipeReader(file)) if file.pipe else None
        self._texts = read_in_order(file, format, offset, cast(BinaryIO | None, self._pipe))
        self._open.callback(self._texts.close)
        self._text: Text | None = None
        # It came after good records, which are given first.
        self._error: InputError | None = None
        # How fast it read the last split, in bytes of text a second.
        self.rate = 0.0

    def take(self, size: int) -> Split | None:
        """The small members of an archive share a split."""
        if self._error:
            raise self._error
        taken: list[Split] = []
        started, length = perf_counter(), 0
        try:
            while split := self._take_segment(size):
                taken.append(split)
                length += split.size
                is_full = 2 * length > size or len(taken) == MAX_FILES_PER_SPLIT
                if is_full or split.file is self._file:
                    break
        except InputError as error:
            if not taken:
                raise
            self._error = error
        self.rate = length / max(perf_counter() - started, 1e-6)
        return combine_splits(taken)

    def interrupt(self) -> None:
        if self._pipe:
            self._pipe.interrupt()

    def close(self) -> None:
        self._open.close()

    def _take_segment(self, size: int) -> RangeSplit | None:
        while text := self._text or next(self._texts, None):
            segments, start = text.segments, text.segments.offset
            # A small member gets a small buffer.
            most = size if text.file is self._file else min(size, 2 * text.likely_size + 1)
            if segment := segments.take(most):
                self._text, self.offset = text, text.start + segments.offset
                rest = segment.data, segment.first_line(), segment.ends_file
                return RangeSplit(text.file, segments.parser, start, segments.offset, *rest)
            self._text = None
        return None
