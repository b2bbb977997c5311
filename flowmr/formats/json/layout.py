"""What a file's first bytes say of its layout: JSON Lines, an array, or a value over many lines."""

from __future__ import annotations

import json
import re
from collections.abc import Generator
from contextlib import closing
from itertools import islice

from flowmr.io.files.byte_stream import ByteStream
from flowmr.kernels._native import last_json_end

SPACES = b" \t\r\n"

_FIRST_READ, _MAX_READ = 4 << 10, 256 << 10
_MAX_LOOK_AHEAD = 32 << 20
# A remark or a banner of up to this many lines may come before the JSON.
_MAX_REMARK_LINES = 20
_VALUE_START = re.compile(rb'\s*(?:[\[{"\d-]|true|false|null|NaN|Infinity)')


def skip_spaces(stream: ByteStream) -> tuple[bytes, int]:
    """Gives the next byte, which it leaves unread, and the number of line ends that it passed."""
    lines = 0
    while data := stream.read(_FIRST_READ):
        rest = data.lstrip(SPACES)
        lines += data.count(b"\n", 0, len(data) - len(rest))
        if rest:
            stream.unread(rest)
            return rest[:1], lines
    return b"", lines


def begins_with_array(stream: ByteStream) -> bool:
    """It leaves the stream as it was."""
    data = stream.read(_FIRST_READ)
    while data.isspace() and len(data) < _MAX_READ and (more := stream.read(_FIRST_READ)):
        data += more
    stream.unread(data)
    return data.lstrip().startswith(b"[")


def find_multiline_value(stream: ByteStream, passes_remarks: bool = False) -> int | None:
    """The line on which the first value begins, if it goes on over the lines below.

    A line of JSON Lines that is cut short may seem to go on in the next, but never in the next two,
    since two whole values need a comma between them. It waits for those lines only after a line
    that leaves a bracket open, so it does not hold up the first record of a pipe.
    """
    with closing(_peek_lines(stream)) as lines:
        for number, line in islice(lines, _MAX_REMARK_LINES if passes_remarks else 1):
            if _VALUE_START.match(line):
                _, (depth, is_quoted, _) = last_json_end(line, False, (0, False, False))
                below = (text for _, text in islice(lines, 2))
                return number if depth > 0 and not is_quoted and _goes_on(line, [*below]) else None
    return None


def _goes_on(first: bytes, below: list[bytes]) -> bool:
    # An indented value is known by its look, even if it has a fault in its first lines.
    if not first.strip(b"[{" + SPACES) and below and re.match(rb"[ \t]|.*,\s*$", below[0]):
        return True
    text = b"\n".join([first, *below]).decode("latin-1").strip(SPACES.decode())
    try:
        json.JSONDecoder().raw_decode(text)
    except json.JSONDecodeError as error:
        return len(below) == 2 and error.pos == len(text)
    except (ValueError, RecursionError):
        return False
    return True


def _peek_lines(stream: ByteStream) -> Generator[tuple[int, bytes], None, None]:
    """The first lines that are not blank, with their numbers. Closing it unreads them."""
    data, start, searched, number = bytearray(), 0, 0, 1
    try:
        while len(data) < _MAX_LOOK_AHEAD:
            if (end := data.find(b"\n", searched)) < 0:
                searched = end = len(data)
                data += stream.read(min(max(end, _FIRST_READ), _MAX_READ))
                if len(data) > end:
                    continue
            if (line := bytes(data[start:end])) and not line.isspace():
                yield number, line
            if end == len(data):
                return
            start = searched = end + 1
            number += 1
    finally:
        stream.unread(bytes(data))
