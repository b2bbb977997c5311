"""The source behind every format of line-like records, and how it cuts files into splits.

    small files                     bundled; each is read whole by a worker
    a large plain file              cut into ranges, which the workers read
    many compressed files           each is read whole by a worker
    a large compressed file, a pipe read by the driver, which deals the text

The cursor's unit is bytes. Its position is a file's index and an offset in that file's text.
"""

from __future__ import annotations

import threading
from typing import Any

from flowmr.errors import ConfigError, InputError
from flowmr.formats.blocks import Format
from flowmr.formats.compression import compression_of
from flowmr.formats.feeds import is_plain
from flowmr.formats.paths import File, PathArgument, Paths
from flowmr.formats.pieces import Bundle, WholeFile
from flowmr.formats.protocols import Cursor, Source, Split
from flowmr.formats.slicers import RangeSlicer, StreamSlicer
from flowmr.settings import Options

MAX_BUNDLE = 256
_MAX_OPENING = 64 << 10
# Even the smallest input is cut into so many splits for each mapper, in case its records are slow.
_OPENING_SHARES = 8
# What text commonly shrinks by.
_COMPRESSION_RATIO = 4


class LineSource(Source):
    def __init__(self, verb: str, paths: PathArgument, format: Format, **arguments: object) -> None:
        """`arguments` are the subclass's own; those that differ from their defaults are shown."""
        self.paths = Paths.of(paths)
        self.format = format
        self.live = self.paths.has_pipe()
        self.rewinds = not self.live
        defaults = type(self).__init__.__kwdefaults__ or {}
        shown = [
            f"{name}={value!r}" for name, value in arguments.items() if value != defaults[name]
        ]
        self._call = f"{verb}({', '.join([str(self.paths), *shown])})"
        self._spent: set[str] = set()

    def open(self, options: Options) -> Cursor:
        return LineCursor(self.paths.expand(), self.format, options, self._spent)

    def describe(self) -> str:
        return self._call

    def estimate(self) -> int | None:
        files = self.paths.expand()
        if any(file.streamed for file in files):
            return None
        ratios = (_COMPRESSION_RATIO if compression_of(file.path) else 1 for file in files)
        return sum(file.size * ratio for file, ratio in zip(files, ratios, strict=True))


class LineCursor(Cursor):
    def __init__(self, files: list[File], format: Format, options: Options, spent: set[str]):
        """`spent` holds the pipes that any pass over the source has read from."""
        self._files = files
        self._format = format
        self._spent = spent
        self._index = self._offset = 0
        self._slicer: RangeSlicer | StreamSlicer | None = None
        self._taking = threading.Lock()
        self._closed = False

        stored = sum(file.size for file in files)
        self.ceiling = options.chunk_size
        self._modest = min(self.ceiling, stored // options.mappers)
        share = stored // (options.mappers * _OPENING_SHARES) if stored else _MAX_OPENING
        self.opening = max(1, min(share, _MAX_OPENING, self.ceiling))
        # Text that the driver deals is measured as text, whose length nobody knows yet.
        dealt = (f for f in files if not is_plain(f, format.encoding) and not self._is_whole(f, 0))
        self.total = None if any(dealt) else stored

    def take(self, size: int) -> Split | None:
        size = max(1, min(size, self.ceiling))
        with self._taking:
            while self._index < len(self._files) and not self._closed:
                if split := self._take_whole_files(size) or self._take_part(size):
                    return split
            return None

    def position(self) -> Any:
        return [self._index, self._offset]

    def seek(self, position: Any) -> None:
        self._index, self._offset = position
        if self._offset and self._files[self._index].pipe:
            raise ConfigError(
                f"{self._files[self._index].name} is a pipe, so it cannot go on from a checkpoint. "
                "Remove the checkpoint to start again, or read from a file."
            )

    def identity(self) -> Any:
        return [[file.name, file.size, file.stamp] for file in self._files]

    def close(self) -> None:
        self._closed = True
        if slicer := self._slicer:
            slicer.interrupt()
        with self._taking:
            if self._slicer:
                self._slicer.close()
                self._slicer = None

    def _is_whole(self, file: File, room: int) -> bool:
        if is_plain(file, self._format.encoding):
            return file.size <= room
        return not file.streamed and file.size <= self._modest

    def _take_whole_files(self, size: int) -> Split | None:
        if self._slicer or self._offset:
            return None
        taken: list[Split] = []
        for file in self._files[self._index : self._index + MAX_BUNDLE]:
            if not self._is_whole(file, size) or (taken and file.size > size):
                break
            taken.append(WholeFile(file, self._format))
            size -= file.size
        self._index += len(taken)
        return Bundle(taken) if len(taken) > 1 else next(iter(taken), None)

    def _take_part(self, size: int) -> Split | None:
        slicer = self._slicer = self._slicer or self._slice(self._files[self._index])
        # A `close` that came before the slicer was there could not interrupt it.
        if self._closed:
            return None
        split = slicer.take(size)
        self._offset = slicer.offset
        if split is None:
            slicer.close()
            self._slicer, self._index, self._offset = None, self._index + 1, 0
        return split

    def _slice(self, file: File) -> RangeSlicer | StreamSlicer:
        if file.pipe:
            if file.path in self._spent:
                message = "a pipe can be read only once. To use its records again, call .cache()."
                raise InputError(message, file.name)
            self._spent.add(file.path)
        if is_plain(file, self._format.encoding):
            ranges = RangeSlicer(file, self._format, self._offset)
            # Scanning a remote file for its record ends would fetch it twice.
            if ranges.parser.line_records or not file.remote:
                return ranges
        return StreamSlicer(file, self._format, self._offset)
