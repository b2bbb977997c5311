"""`read_files`. Split sizes are in bytes, and the cursor's position is a file's index."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, cast

from flowmr.batch import Batch, Location
from flowmr.config.options import Options
from flowmr.errors import InputError
from flowmr.io.files.byte_stream import open_stream
from flowmr.io.files.compression import detect_compression
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.input_file import InputFile, pin_newest
from flowmr.io.files.paths import PathArgument, Paths
from flowmr.io.files.pipes import PipeReader
from flowmr.io.files.source import MAX_FILES_PER_SPLIT, FileCursor, FileSource, refuse_pipes
from flowmr.io.lines.splits import fetch
from flowmr.io.protocols import Cursor, Split
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

MAX_FILE = 1 << 30
_BATCH_BYTES = 1 << 20


class WholeFileSource(FileSource):
    def __init__(self, paths: PathArgument) -> None:
        super().__init__("read_files", replace(Paths.of(paths), tables=False))

    def open(self, options: Options) -> Cursor:
        return WholeFileCursor(self, pin_newest(self.paths.expand()), options)


class WholeFileCursor(FileCursor):
    def __init__(self, source: FileSource, files: list[InputFile], options: Options) -> None:
        self._source, self._files, self._options = source, files, options
        self._index = 0
        self._pipe: PipeReader | None = None
        self.total = sum(map(_weigh, self._files))
        self.max_split_size = options.chunk_size
        for file in self._files:
            if file.size > MAX_FILE:
                raise _too_large_error(file)

    def take(self, size: int) -> Split | None:
        taken: list[tuple[InputFile, bytes | None]] = []
        for file in self._files[self._index : self._index + MAX_FILES_PER_SPLIT]:
            if taken and (file.streamed or _weigh(file) > size):
                break
            taken.append((file, self._read_in_driver(file) if file.streamed else None))
            size -= _weigh(file)
        self._index += len(taken)
        return WholeFileSplit(taken) if taken else None

    def position(self) -> Any:
        return self._index

    def seek(self, position: Any) -> None:
        self._index = position
        refuse_pipes(self._files[:position])

    def restart(self) -> Cursor | None:
        if self._can_repeat(self._source.paths):
            return WholeFileCursor(self._source, self._files, self._options)
        return None

    def close(self) -> None:
        if self._pipe:
            self._pipe.interrupt()

    def _read_in_driver(self, file: InputFile) -> bytes:
        self._source.mark_used(file)
        with translate_read_errors(file.name):
            self._pipe = PipeReader(file) if file.pipe else None
        return _read_content(file, cast(BinaryIO | None, self._pipe))


@dataclass
class WholeFileSplit(Split):
    # Each file with its content, once that has been read.
    files: list[tuple[InputFile, bytes | None]]

    def __post_init__(self) -> None:
        self.size = sum(_weigh(file) for file, _ in self.files)

    def __str__(self) -> str:
        first, last = self.files[0][0].name, self.files[-1][0].name
        return (
            first if len(self.files) == 1 else f"{len(self.files):,} files, from {first} to {last}"
        )

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        records: list[tuple[str, bytes]] = []
        size = 0
        for file, content in self.files:
            try:
                records.append((file.name, _read_content(file) if content is None else content))
            except InputError:
                yield from _make_batch(records)
                raise
            size += len(records[-1][1])
            if size >= _BATCH_BYTES:
                yield from _make_batch(records)
                records, size = [], 0
        yield from _make_batch(records)

    async def load(self) -> Split:
        # A compressed file is left to its worker, since it may be far larger than it looks.
        loaded = [
            (file, await fetch(file.read_all))
            if content is None and not detect_compression(file.path)
            else (file, content)
            for file, content in self.files
        ]
        return replace(self, files=loaded)


def _make_batch(records: list[tuple[str, bytes]]) -> Iterator[Batch]:
    names = [name for name, _ in records]
    if records:
        yield Batch(records, lambda row: Location(names[row], None))


def _read_content(file: InputFile, stored: BinaryIO | None = None) -> bytes:
    if not (file.streamed or detect_compression(file.path)):
        return file.read_all()
    content = io.BytesIO()
    with open_stream(file, stored) as stream:
        while chunk := stream.read(_BATCH_BYTES):
            if stream.offset > MAX_FILE:
                raise _too_large_error(file)
            content.write(chunk)
    return content.getvalue()


def _weigh(file: InputFile) -> int:
    """An empty file counts as a byte, so that every split has a size."""
    return max(1, file.size)


def _too_large_error(file: InputFile) -> InputError:
    return InputError(
        f"this file is larger than the limit of {MAX_FILE >> 30} GB for one record. Use read_text, "
        "or give from_iterable the paths and open each in your function.",
        file.name,
    )
