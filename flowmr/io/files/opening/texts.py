"""The texts in a file: its own, or those of its members if it is an archive."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from typing import BinaryIO

from flowmr.errors import InputError
from flowmr.io.files.byte_stream import ByteStream, open_stream
from flowmr.io.files.charset import Encoding, Transcoder
from flowmr.io.files.compression import find_archive_suffix
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.opening.signatures import refuse_binary

# A zip file can be made that holds itself.
_MAX_NESTING = 4


def open_texts(
    file: InputFile, encoding: Encoding, stored: BinaryIO | None = None, depth: int = 0
) -> Generator[ByteStream, None, None]:
    """Each text is decompressed and transcoded. It is closed when the next one is asked for.

    If `stored` is given, the file's raw bytes are read from it, and it is closed afterwards.
    """
    kind, suffix = find_archive_suffix(file.path)
    if kind and not (file.size or file.streamed):
        return
    if kind and depth > _MAX_NESTING:
        raise InputError(f"archives are nested past the limit of {_MAX_NESTING}.", file.name)
    raw = file.open() if stored is None else stored
    with open_stream(file, raw, suffix or None) as stream:
        head = stream.peek()
        if kind and not _is_misnamed_text(head):
            from flowmr.io.files.opening.archives import read_tar, read_zip

            members = read_zip(file, stream, raw) if kind == "zip" else read_tar(file, stream)
            with closing(members):
                for member, content in members:
                    yield from open_texts(member, encoding, content, depth + 1)
            return
        refuse_binary(head, file)
        if encoding.transcoded:
            stream = ByteStream(Transcoder(stream.read_into, encoding, file.name).read_into, file)
        yield stream


def _is_misnamed_text(head: bytes) -> bool:
    """`write_csv("a.zip")` makes such a file. A web page there is what a failed download leaves.

    Every tar or zip header has a zero byte, unless it is cut short.
    """
    is_text = b"\0" not in head and b"\n" in head and not head.lstrip().startswith(b"<")
    return is_text or not head
