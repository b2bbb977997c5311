"""A file's text as a stream of bytes: decompressed, and transcoded if its encoding needs that."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from flowmr.errors import InputError, summary
from flowmr.formats.compression import compression_of, decompressing
from flowmr.formats.decoding import Encoding, Read, Transcoder
from flowmr.formats.paths import File, reading


class Feed:
    """Reads, and takes back what was read too soon. `offset` counts the bytes that were kept."""

    def __init__(self, read: Read, file: File, offset: int = 0) -> None:
        self.file = file
        self.offset = offset
        self._read = read
        self._returned = memoryview(b"")

    def read(self, size: int) -> bytes:
        """At most `size` bytes, and none only at the end."""
        if self._returned:
            data, self._returned = bytes(self._returned[:size]), self._returned[size:]
        elif len(data := self._read(size)) > size:
            data, self._returned = data[:size], memoryview(data)[size:]
        self.offset += len(data)
        return data

    def unread(self, data: bytes) -> None:
        self._returned = memoryview(data + self._returned)
        self.offset -= len(data)

    def drop(self, prefix: bytes) -> bool:
        """Pass over `prefix`, if it comes next."""
        data = b""
        while data != prefix and prefix.startswith(data):
            if not (more := self.read(len(prefix) - len(data))):
                break
            data += more
        self.unread(data.removeprefix(prefix))
        return data.startswith(prefix)


def is_plain(file: File, encoding: Encoding) -> bool:
    """Whether the file's text is its stored bytes, and any range of them can be read anywhere."""
    return not (file.streamed or compression_of(file.path) or encoding.transcoded)


@contextmanager
def open_feed(
    file: File, encoding: Encoding | None = None, stored: BinaryIO | None = None
) -> Iterator[Feed]:
    """The text of `file`, from its start. `stored` stands in for its bytes, and is closed too."""
    with ExitStack() as stack:
        if stored is None:
            # Asking for no blocks makes fsspec stream a web page in one request.
            stored = file.open(block_size=0) if file.path.startswith("http") else file.open()
        stream = stack.enter_context(stored)
        suffix = compression_of(file.path)
        if suffix and (file.size or file.streamed):
            stream = stack.enter_context(decompressing(stream, suffix))
            read = _decompress(stream, file, suffix)
        else:
            read = _guarded(stream, file)
        if encoding and encoding.transcoded:
            read = Transcoder(read, encoding, file.name).read
        yield Feed(read, file)


@contextmanager
def open_range(file: File, start: int, stop: int, content: bytes | None = None) -> Iterator[Feed]:
    """A range of a file's text. Unless its `content` is given, the file must be plain."""
    if content is None and file.remote:
        content = file.read(start, stop)
    with file.open() if content is None else io.BytesIO(content) as stream:
        stream.seek(start if content is None else 0)
        read_stored, left = _guarded(stream, file), stop - start

        def read(size: int) -> bytes:
            nonlocal left
            data = read_stored(min(size, left))
            if left and not data:
                raise shrunk(file)
            left -= len(data)
            return data

        yield Feed(read, file, start)


def shrunk(file: File) -> InputError:
    return InputError("this file became shorter while it was read. Run the job again.", file.name)


def _guarded(stream: BinaryIO, file: File) -> Read:
    def read(size: int) -> bytes:
        with reading(file.name):
            return stream.read(size)

    return read


def _decompress(stream: BinaryIO, file: File, suffix: str) -> Read:
    def read(size: int) -> bytes:
        try:
            return stream.read(size)
        except (InputError, MemoryError):
            raise
        except EOFError as error:
            message = f"this {suffix} file is cut short. Copy or make it again."
            raise InputError(message, file.name) from error
        except Exception as error:
            raise InputError(
                f"this cannot be read as a {suffix} file ({summary(error)}). If it is not "
                "compressed that way, rename it; if it is damaged, copy or make it again.",
                file.name,
            ) from error

    return read
