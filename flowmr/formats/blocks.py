"""What a format of line-like records provides, and the cutting of its text into blocks.

A block is whole records. Its edges are always true ones, never guessed, so what a block parses to
does not depend on where the cuts fell.
"""

from __future__ import annotations

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from flowmr.batch import Batch
from flowmr.demand import Demand
from flowmr.errors import InputError
from flowmr.formats.decoding import Encoding
from flowmr.formats.feeds import Feed
from flowmr.kernels._native import Block
from flowmr.operators.context import Context

MAX_RECORD = 128 << 20
BOM = codecs.BOM_UTF8

# Takes consecutive chunks, and gives the offset just past each one's last record end, or 0.
Cutter: TypeAlias = Callable[[bytes], int]


@dataclass
class TextBlock:
    # Left apart, so that they are copied just once, into whichever form the parser wants.
    parts: list[bytes | memoryview]
    path: str
    # Only errors ask, since it may have to count the lines above.
    first_line: Callable[[], int]

    @cached_property
    def data(self) -> bytes:
        return b"".join(self.parts)

    def padded(self) -> Block:
        """A copy that vectors can point into."""
        block = Block(sum(map(len, self.parts)))
        room = memoryview(block)
        for part in self.parts:
            room[: len(part)] = part
            room = room[len(part) :]
        return block


class Format(ABC):
    """How to read some files. It travels to the workers."""

    encoding: Encoding

    @abstractmethod
    def begin(self, feed: Feed) -> Parser:
        """Read what stands above a file's records, and give the parser for them."""


class Parser(ABC):
    """How to read one file's records. It travels to the workers."""

    # With its vectors, a block should stay in the processor's cache.
    block_size = 128 << 10
    newline = b"\n"
    # The line on which the records begin.
    first_line = 1
    # Every newline ends a record, so a cutter may start anywhere.
    line_records = True
    too_long = "Check that this is a text file, whose lines end in LF or CRLF."

    def cutter(self) -> Cutter:
        return lambda chunk: chunk.rfind(b"\n") + 1

    @abstractmethod
    def parse(self, block: TextBlock, context: Context, demand: Demand) -> Iterator[Batch]: ...

    def oversized(self, path: str, line: int) -> InputError:
        limit = f"{MAX_RECORD >> 20} MB"
        return InputError(
            f"a record is longer than the limit of {limit}. {self.too_long}", path, line
        )


class Blocks:
    """Cuts a feed. `offset` is where the next block begins; `line_at` numbers an offset."""

    def __init__(
        self, feed: Feed, parser: Parser, line_at: Callable[[int], int] | None, line: int = 1
    ) -> None:
        """Without `line_at`, lines are counted as they pass, from `line`."""
        self.offset = feed.offset
        self._feed = feed
        self._parser = parser
        self._line_at = line_at
        self._line = line
        self._cut = parser.cutter()
        self._unfinished: list[bytes] = []

    def take(self, size: int) -> TextBlock | None:
        """About `size` bytes, or one record if that is longer. None at the end."""
        path, first_line = self._feed.file.name, self._next_line()
        parts, held = self._unfinished, self._feed.offset - self.offset
        end = 0
        while chunk := self._feed.read(min(max(size - held, held), MAX_RECORD + 1 - held)):
            if end := self._cut(chunk):
                break
            parts.append(chunk)
            held += len(chunk)
            if held > MAX_RECORD:
                raise self._parser.oversized(path, first_line())
        block = TextBlock([*parts, memoryview(chunk)[:end]], path, first_line)
        self._unfinished = [chunk[end:]] if end < len(chunk) else []
        self.offset += held + end
        if self._line_at is None:
            self._line += block.data.count(self._parser.newline)
        return block if held + end else None

    def _next_line(self) -> Callable[[], int]:
        line_at, offset, line = self._line_at, self.offset, self._line
        return lambda: line if line_at is None else line_at(offset)
