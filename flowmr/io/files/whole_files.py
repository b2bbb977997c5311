"""Files as records. The cursor's unit is bytes, and its position is a file's index."""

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
from flowmr.io.files.paths import InputFile, PathArgument, translate_read_errors
from flowmr.io.files.pipes import PipeReader
from flowmr.io.files.source import MAX_BUNDLE, FileSource, refuse_pipes
from flowmr.io.lines.splits import fetch
from flowmr.io.protocols import Cursor, Split
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

MAX_FILE = 1 << 30
_STEP = 1 << 20


class FilesSource(FileSource):
    def __init__(self, paths: PathArgument) -> None:
        super().__init__("read_files", paths)

    def open(self, options: Options) -> Cursor:
        return FilesCursor(self, options)


class FilesCursor(Cursor):
    def __init__(self, source: FileSource, options: Options) -> None:
        self._source = source
        self._files = source.paths.expand()
        self._index = 0
        self._pipe: PipeReader | None = None
        self.total = sum(map(_weight, self._files))
        self.max_split_size = options.chunk_size
        for file in self._files:
            if file.size > MAX_FILE:
                raise _too_large(file)

    def take(self, size: int) -> Split | None:
        taken: list[tuple[InputFile, bytes | None]] = []
        for file in self._files[self._index : self._index + MAX_BUNDLE]:
            if taken and (file.streamed or _weight(file) > size):
                break
            taken.append((file, self._read_here(file) if file.streamed else None))
            size -= _weight(file)
        self._index += len(taken)
        return Files(taken) if taken else None

    def position(self) -> Any:
        return self._index

    def seek(self, position: Any) -> None:
        self._index = position
        refuse_pipes(self._files[:position])

    def identity(self) -> Any:
        return [file.identity() for file in self._files]

    def close(self) -> None:
        if self._pipe:
            self._pipe.interrupt()

    def _read_here(self, file: InputFile) -> bytes:
        self._source.claim(file)
        with translate_read_errors(file.name):
            self._pipe = PipeReader(file) if file.pipe else None
        return _content(file, cast(BinaryIO | None, self._pipe))


@dataclass
class Files(Split):
    # Each file with its content, once that has been read.
    files: list[tuple[InputFile, bytes | None]]

    def __post_init__(self) -> None:
        self.size = sum(_weight(file) for file, _ in self.files)

    def __str__(self) -> str:
        first, last = self.files[0][0].name, self.files[-1][0].name
        return (
            first if len(self.files) == 1 else f"{len(self.files):,} files, from {first} to {last}"
        )

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        records: list[tuple[str, bytes]] = []
        held = 0
        for file, content in self.files:
            try:
                records.append((file.name, _content(file) if content is None else content))
            except InputError:
                yield from _batch(records)
                raise
            held += len(records[-1][1])
            if held >= _STEP:
                yield from _batch(records)
                records, held = [], 0
        yield from _batch(records)

    async def load(self) -> Split:
        # A compressed file is left to its worker, since it may be far larger than it looks.
        loaded = [
            (file, await fetch(file, 0, file.size))
            if content is None and not detect_compression(file.path)
            else (file, content)
            for file, content in self.files
        ]
        return replace(self, files=loaded)


def _batch(records: list[tuple[str, bytes]]) -> Iterator[Batch]:
    names = [name for name, _ in records]
    if records:
        yield Batch(records, lambda row: Location(names[row], None))


def _content(file: InputFile, stored: BinaryIO | None = None) -> bytes:
    content = io.BytesIO()
    with open_stream(file, stored=stored) as feed:
        while chunk := feed.read(_STEP):
            if feed.offset > MAX_FILE:
                raise _too_large(file)
            content.write(chunk)
    return content.getvalue()


def _weight(file: InputFile) -> int:
    return max(1, file.size)


def _too_large(file: InputFile) -> InputError:
    return InputError(
        f"this file is larger than the limit of {MAX_FILE >> 30} GB for one record. Use read_text, "
        "or give from_iterable the paths and open each in your function.",
        file.name,
    )
