"""The segments of a file that is read in order: a pipe, a compressed file or an archive."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from typing import BinaryIO

from flowmr.io.files.byte_stream import ByteStream, truncated_error
from flowmr.io.files.compression import detect_compression
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.member_urls import advise_on_members
from flowmr.io.files.opening.texts import open_texts
from flowmr.io.lines.segments import LineFormat, LineParser, SegmentReader
from flowmr.structs import struct

_SKIPPING_STEP = 4 << 20
# A generous ratio of text to its compressed size.
_EXPANSION = 8


@struct()
class Text:
    """A file, or one member of an archive, with its own header and line numbers."""

    file: InputFile
    segments: SegmentReader
    # The size of the earlier members' text. With this added, one offset is a place in any file.
    start: int

    @property
    def likely_size(self) -> int:
        return self.file.size * (_EXPANSION if detect_compression(self.file.path) else 1)


def read_in_order(
    file: InputFile, format: LineFormat, offset: int, stored: BinaryIO | None
) -> Generator[Text, None, None]:
    """The file's texts, less the records before `offset`. Read each to its end before the next."""
    start = 0
    with advise_on_members(), closing(open_texts(file, format.encoding, stored)) as streams:
        for stream in streams:
            parser = format.read_header(stream)
            line = _skip_text(stream, parser, offset - start)
            yield Text(stream.file, SegmentReader(stream, parser, None, line), start)
            start += stream.offset
    if start < offset:
        raise truncated_error(file)


def _skip_text(stream: ByteStream, parser: LineParser, offset: int) -> int:
    """Go on from the header to `offset`, or to the end if that is sooner. Gives the line there."""
    line = parser.first_line
    while stream.offset < offset:
        if not (passed := stream.read(min(_SKIPPING_STEP, offset - stream.offset))):
            break
        line += passed.count(parser.newline)
    return line
