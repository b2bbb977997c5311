"""A file, or a range of one, as a stream of bytes. A compressed file is decompressed."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO, cast

from flowmr.errors import InputError, format_error
from flowmr.io.files.charset import Encoding, ReadInto
from flowmr.io.files.compression import detect_compression, find_archive_suffix, open_decompressed
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.opening.stored_file import changed_error
from flowmr.kernels._native import Buffer

# A small file is peeked at whole, so that it still makes one batch.
_PEEK_BYTES = 64 << 10
# Enough to hold any format's signature.
SIGNATURE_BYTES = 512


class ByteStream:
    """A reader with push-back. `offset` is the position in the text of the next byte."""

    def __init__(self, read_into: ReadInto, file: InputFile, offset: int = 0) -> None:
        self.file = file
        self.offset = offset
        self._read_into = read_into
        self._pushed_back = io.BytesIO()

    def read_into(self, target: memoryview) -> int:
        count = self._pushed_back.readinto(target) or self._read_into(target)
        self.offset += count
        return count

    def read(self, size: int) -> bytes:
        """At most `size` bytes, and none only at the end."""
        buffer = memoryview(Buffer(size))
        return bytes(buffer[: self.read_into(buffer)])

    def unread(self, data: bytes) -> None:
        self._pushed_back = io.BytesIO(data + self._pushed_back.read())
        self.offset -= len(data)

    def peek(self) -> bytes:
        """The next bytes, which stay unread. A pipe is not waited on beyond a line's end."""
        data = more = self.read(_PEEK_BYTES)
        while more and len(data) < SIGNATURE_BYTES and b"\n" not in more and b"\r" not in more:
            data += (more := self.read(_PEEK_BYTES))
        self.unread(data)
        return data

    def skip_prefix(self, prefix: bytes) -> bool:
        """Skip `prefix` if it comes next, and say whether it did."""
        data = b""
        while data != prefix and prefix.startswith(data):
            if not (more := self.read(len(prefix) - len(data))):
                break
            data += more
        self.unread(data.removeprefix(prefix))
        return data.startswith(prefix)


def is_splittable(file: InputFile, encoding: Encoding) -> bool:
    """Whether the file's text is its stored bytes, so that any worker can read any range."""
    if file.streamed or file.sequential or encoding.transcoded:
        return False
    return not (detect_compression(file.path) or find_archive_suffix(file.path)[0])


@contextmanager
def open_stream(
    file: InputFile, stored: BinaryIO | None = None, suffix: str | None = None
) -> Iterator[ByteStream]:
    """The bytes of `file` from its start, decompressed as `suffix` or else its name says.

    If `stored` is given, the file's raw bytes are read from it, and it is closed afterwards.
    """
    with file.open() if stored is None else stored as raw:
        suffix = detect_compression(file.path) if suffix is None else suffix
        if suffix and (file.size or file.streamed):
            with open_decompressed(raw, suffix) as stream:
                yield ByteStream(_wrap_decompressor(stream, file, suffix), file)
        else:
            yield ByteStream(_wrap_reader(raw, file), file)


@contextmanager
def open_range(
    file: InputFile, start: int, stop: int, content: bytes | None = None
) -> Iterator[ByteStream]:
    """A range of a file's text. Unless its `content` is given, the file must be splittable."""
    if content is None and file.remote:
        content = file.read(start, stop)
    with file.open_stored() if content is None else io.BytesIO(content) as stream:
        stream.seek(start if content is None else 0)
        read_stored, left = stream.readinto, stop - start

        def read_into(target: memoryview) -> int:
            nonlocal left
            count = read_stored(target[:left])
            if left and not count:
                raise truncated_error(file)
            left -= count
            return count

        yield ByteStream(read_into, file, start)


def truncated_error(file: InputFile) -> InputError:
    return changed_error(file, "became shorter")


def _wrap_reader(stream: BinaryIO, file: InputFile) -> ReadInto:
    def read_into(target: memoryview) -> int:
        with translate_read_errors(file.name):
            return cast(io.BufferedIOBase, stream).readinto(target)

    return read_into


def _wrap_decompressor(stream: BinaryIO, file: InputFile, suffix: str) -> ReadInto:
    def read_into(target: memoryview) -> int:
        try:
            return cast(io.BufferedIOBase, stream).readinto(target)
        except (InputError, MemoryError):
            raise
        except EOFError as error:
            message = f"this {suffix} file is cut short. Copy or make it again."
            raise InputError(message, file.name) from error
        except Exception as error:
            raise InputError(
                f"this cannot be read as a {suffix} file ({format_error(error)}). If it is not "
                "compressed that way, rename it; if it is damaged, copy or make it again.",
                file.name,
            ) from error

    return read_into
