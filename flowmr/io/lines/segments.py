"""What a format of line-like records provides, and the cutting of its text into blocks.

A block is whole records. Its edges are always true ones, never guessed, so what a block parses to
does not depend on where the cuts fell.
"""

from __future__ import annotations

import codecs
import io
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from flowmr.batch import Batch
from flowmr.errors import InputError
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.paths import InputFile
from flowmr.kernels._native import Buffer, last_record_end
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

MAX_RECORD = 128 << 20
BOM = codecs.BOM_UTF8


@dataclass
class TextSegment:
    # Its bytes are the first `size` of `memory`, which vectors may point into.
    memory: Buffer
    size: int
    path: str
    # Only errors ask, since it may have to count the lines above.
    first_line: Callable[[], int]

    @cached_property
    def data(self) -> bytes:
        return bytes(memoryview(self.memory)[: self.size])

    def divide(self, parser: Parser, size: int) -> Iterator[TextSegment]:
        def line_at(offset: int) -> int:
            return self.first_line() + self.data.count(parser.newline, 0, offset)

        feed = ByteStream(io.BytesIO(self.data).readinto, InputFile(self.path, self.path))
        blocks = SegmentReader(feed, parser, cache(line_at))
        while block := blocks.take(size):
            yield block


class LineFormat(ABC):
    """How to read some files. It travels to the workers."""

    encoding: Encoding

    @abstractmethod
    def begin(self, feed: ByteStream) -> Parser:
        """Read what stands above a file's records, and give the parser for them."""


class Parser(ABC):
    """How to read one file's records. It travels to the workers."""

    encoding: Encoding
    # With its vectors, a block should stay in the processor's cache.
    block_size = 512 << 10
    newline = b"\n"
    # The line on which the records begin.
    first_line = 1
    # The delimiter, quote and comment prefix, which tell a record's end from a newline within it.
    marks = b"", b"", b""
    too_long = "Check that this is a text file, whose lines end in LF or CRLF."

    @property
    def line_records(self) -> bool:
        """Every newline ends a record, so a cutter may start anywhere."""
        return not self.marks[1]

    @abstractmethod
    def parse(
        self, block: TextSegment, context: Context, pushdown: Pushdown
    ) -> Iterator[Batch]: ...

    def oversized(self, path: str, line: int) -> InputError:
        limit = f"{MAX_RECORD >> 20} MB"
        return InputError(
            f"a record is longer than the limit of {limit}. {self.too_long}", path, line
        )


class RecordEndScanner:
    """Takes consecutive chunks, and gives the offset just past each one's last record end, or 0."""

    def __init__(self, parser: Parser) -> None:
        self._parser = parser
        self._state: int | None = None

    def __call__(self, chunk: bytes | memoryview) -> int:
        marks, newline = self._parser.marks, self._parser.newline
        end, self._state = last_record_end(chunk, marks, newline, self._state)
        return end


class SegmentReader:
    """Cuts a feed. `offset` is where the next block begins; `line_at` numbers an offset."""

    def __init__(
        self, feed: ByteStream, parser: Parser, line_at: Callable[[int], int] | None, line: int = 1
    ) -> None:
        """Without `line_at`, lines are counted as they pass, from `line`."""
        self.offset = feed.offset
        self._feed = feed
        self.parser = parser
        self._line_at = line_at
        self._line = line
        self._cut = RecordEndScanner(parser)
        self._unfinished = b""

    def take(self, size: int) -> TextSegment | None:
        """Up to `size` bytes, or more if one record needs it. None at the end."""
        path, first_line = self._feed.file.name, self._next_line()
        text: bytes | memoryview = self._unfinished
        memory, held, end = Buffer(0), len(text), 0
        while not end:
            if held > MAX_RECORD:
                raise self.parser.oversized(path, first_line())
            if held >= len(memory):
                memory = Buffer(min(max(size, 2 * held), MAX_RECORD + 1))
                memoryview(memory)[:held] = text[:held]
                text = memoryview(memory)
            count = self._feed.read_into(memoryview(memory)[held:])
            if not count:
                end = held
                break
            if found := self._cut(text[held : held + count]):
                end = held + found
            held += count
        self._unfinished = bytes(text[end:held])
        self.offset += end
        block = TextSegment(memory, end, path, first_line)
        if self._line_at is None:
            self._line += block.data.count(self.parser.newline)
        return block if end else None

    def _next_line(self) -> Callable[[], int]:
        line_at, offset, line = self._line_at, self.offset, self._line
        return lambda: line if line_at is None else line_at(offset)
