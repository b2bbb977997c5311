"""What a format of line-like records provides, and how its text is read a segment at a time.

A segment is the text of some whole records, small enough to parse within the processor's cache.
Its ends are true record boundaries, never guesses, so records do not depend on where the cuts fall.
"""

from __future__ import annotations

import codecs
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from flowmr.batch import Batch
from flowmr.errors import InputError
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.input_file import InputFile
from flowmr.kernels._native import Buffer, last_record_end, unambiguous_record_end
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.io.lines.path_fields import PathFields

MAX_RECORD = 128 << 20
BOM = codecs.BOM_UTF8


@struct()
class TextSegment:
    # Its bytes are the first `size` of `memory`, which vectors may point into.
    memory: Buffer
    size: int
    path: str
    # The number of its first line. Only errors call this, since it may have to count lines.
    first_line: Callable[[], int]
    # Nothing follows it in the file. Of a pipe, which is not waited on, that may not be known.
    ends_file: bool = False

    @cached_property
    def data(self) -> bytes:
        return bytes(memoryview(self.memory)[: self.size])

    def divide(self, parser: LineParser, size: int) -> Iterator[TextSegment]:
        """The same text as segments of about `size` bytes."""

        def line_at(offset: int) -> int:
            return self.first_line() + self.data.count(parser.newline, 0, offset)

        stream = ByteStream(io.BytesIO(self.data).readinto, InputFile(self.path, self.path))
        segments = SegmentReader(stream, parser, cache(line_at))
        while segment := segments.take(size):
            yield segment


class LineFormat(ABC):
    """How to read the files of one source. It is pickled and sent to the workers."""

    encoding: Encoding

    def for_files(self, files: list[InputFile]) -> LineFormat:
        """The format for one run over these files, if it compares them with one another."""
        return self

    @abstractmethod
    def read_header(self, stream: ByteStream) -> LineParser:
        """Read a file's byte order mark and header, if any, and give the parser for the rest."""


class LineParser(ABC):
    """How to read one file's records. It is pickled and sent to the workers."""

    encoding: Encoding
    # With its vectors, a segment should stay in the processor's cache.
    segment_size = 512 << 10
    newline = b"\n"
    # The line on which the records begin.
    first_line = 1
    # The delimiter, quote, escape and comment prefix, which tell the newlines that end records.
    special_bytes = b"", b"", b"", b""
    # Advice for the error about a record that is longer than `MAX_RECORD`.
    too_long_advice = "Check that this is a text file, whose lines end in LF or CRLF."
    # Set if the records are to take something from the file's path.
    path_fields: PathFields | None = None

    @property
    def every_line_is_a_record(self) -> bool:
        """With no quote or escape, every newline ends a record, so a scan may start anywhere."""
        return not any(self.special_bytes[1:3])

    def find_last_end(self, text: bytes | memoryview, state: Any) -> tuple[int | None, Any]:
        """The offset of the last record end, and the state in which to scan the text that follows.

        `state` is None if the text begins at a record end.
        """
        end, state = last_record_end(text, self.special_bytes, self.newline, state)
        return end or None, state

    def find_unambiguous_end(self, text: bytes) -> int:
        """The offset of the last record end, if nothing before the text could change it, or 0."""
        return unambiguous_record_end(text, self.special_bytes, self.newline)

    def guess_last_end(self, text: bytes) -> int | None:
        """The likely offset of the last record end, in text from the middle of a file."""
        return text.rfind(self.newline) + 1 or None

    @abstractmethod
    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        """The records of a segment. At a bad one, give those before it, then raise InputError."""

    def parse_all(
        self, segments: Iterable[TextSegment], context: Context, pushdown: Pushdown
    ) -> Iterator[Batch]:
        for segment in segments:
            yield from self.parse(segment, context, pushdown)

    def too_long_error(self, path: str, line: int) -> InputError:
        limit = f"{MAX_RECORD >> 20} MB"
        return InputError(
            f"a record is longer than the limit of {limit}. {self.too_long_advice}", path, line
        )


class RecordEndScanner:
    """Takes consecutive pieces of text. Gives the offset of each one's last record end."""

    def __init__(self, parser: LineParser) -> None:
        self._parser = parser
        self._state: Any = None

    def __call__(self, text: bytes | memoryview) -> int | None:
        end, self._state = self._parser.find_last_end(text, self._state)
        return end


class SegmentReader:
    """Reads a stream as segments. `offset` is where the next one begins."""

    def __init__(
        self,
        stream: ByteStream,
        parser: LineParser,
        line_at: Callable[[int], int] | None,
        line: int = 1,
        ends_file: bool = True,
    ) -> None:
        """`line_at` gives an offset's line. Without it, lines are counted, from `line`."""
        self.offset = stream.offset
        self.path = stream.file.name
        self._stream = stream
        self.parser = parser
        self._line_at = line_at
        self._line = line
        # The stream runs to the end of the file.
        self._ends_file = ends_file
        self._find_end = RecordEndScanner(parser)
        self._unfinished = b""

    def take(self, size: int) -> TextSegment | None:
        """Up to `size` bytes, or more if one record needs it. None at the end."""
        path, first_line = self.path, self._number_next_line()
        text: bytes | memoryview = self._unfinished
        memory, filled, end = Buffer(0), len(text), 0
        while not end:
            if filled > MAX_RECORD:
                raise self.parser.too_long_error(path, first_line())
            if filled >= len(memory):
                memory = Buffer(min(max(size, 2 * filled), MAX_RECORD + 1))
                memoryview(memory)[:filled] = text[:filled]
                text = memoryview(memory)
            # Reading on to the end of a long record's buffer would copy much of the next one too.
            count = self._stream.read_into(memoryview(memory)[filled : filled + size])
            if not count:
                end = filled
                break
            if (found := self._find_end(text[filled : filled + count])) is not None:
                end = filled + found
            filled += count
        self._unfinished = bytes(text[end:filled])
        self.offset += end
        ends_file = self._ends_file and (not count or (end == filled and self._is_at_end()))
        segment = TextSegment(memory, end, path, first_line, ends_file)
        if self._line_at is None:
            self._line += segment.data.count(self.parser.newline)
        return segment if end else None

    def _is_at_end(self) -> bool:
        if self._stream.file.pipe:
            return False
        self._stream.unread(following := self._stream.read(1))
        return not following

    def _number_next_line(self) -> Callable[[], int]:
        line_at, offset, line = self._line_at, self.offset, self._line
        return lambda: line if line_at is None else line_at(offset)
