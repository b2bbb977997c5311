"""A file's text as a stream of bytes: decompressed, and transcoded if its encoding needs that."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, cast

from flowmr.errors import InputError, format_error
from flowmr.io.files.charset import Encoding, ReadInto, Transcoder
from flowmr.io.files.compression import detect_compression, open_decompressed
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.input_file import InputFile
from flowmr.kernels._native import Buffer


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
    return not (file.streamed or detect_compression(file.path) or encoding.transcoded)


@contextmanager
def open_stream(
    file: InputFile, encoding: Encoding | None = None, stored: BinaryIO | None = None
) -> Iterator[ByteStream]:
    """The text of `file`, from its start.

    If `stored` is given, the file's raw bytes are read from it, and it is closed afterwards.
    """
    with ExitStack() as stack:
        if stored is None:
            # Asking for no blocks makes fsspec stream a web page in one request.
            stored = file.open(block_size=0) if file.path.startswith("http") else file.open()
        stream = stack.enter_context(stored)
        suffix = detect_compression(file.path)
        if suffix and (file.size or file.streamed):
            stream = stack.enter_context(open_decompressed(stream, suffix))
            read_into = _wrap_decompressor(stream, file, suffix)
        else:
            read_into = _wrap_reader(stream, file)
        if encoding and encoding.transcoded:
            read_into = Transcoder(read_into, encoding, file.name).read_into
        yield ByteStream(read_into, file)


@contextmanager
def open_range(
    file: InputFile, start: int, stop: int, content: bytes | None = None
) -> Iterator[ByteStream]:
    """A range of a file's text. Unless its `content` is given, the file must be splittable."""
    if content is None and file.remote:
        content = file.read(start, stop)
    with file.open() if content is None else io.BytesIO(content) as stream:
        stream.seek(start if content is None else 0)
        read_stored, left = _wrap_reader(stream, file), stop - start

        def read_into(target: memoryview) -> int:
            nonlocal left
            count = read_stored(target[:left])
            if left and not count:
                raise truncated_error(file)
            left -= count
            return count

        yield ByteStream(read_into, file, start)


def truncated_error(file: InputFile) -> InputError:
    return InputError("this file became shorter while it was read. Run the job again.", file.name)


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
