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

from flowmr.config.options import Options
from flowmr.io.files.byte_stream import is_splittable
from flowmr.io.files.paths import InputFile, PathArgument
from flowmr.io.files.source import MAX_BUNDLE, FileSource, refuse_pipes
from flowmr.io.lines.boundaries import RangeSplitter, StreamSplitter
from flowmr.io.lines.segments import LineFormat
from flowmr.io.lines.splits import CombinedSplit, FileSplit
from flowmr.io.protocols import Cursor, Split

_MAX_OPENING = 64 << 10
# Even the smallest input is cut into so many splits for each mapper, in case its records are slow.
_OPENING_SHARES = 8


class LineSource(FileSource):
    def __init__(
        self, verb: str, paths: PathArgument, format: LineFormat, **arguments: object
    ) -> None:
        super().__init__(verb, paths, **arguments)
        self.format = format

    def open(self, options: Options) -> Cursor:
        return LineCursor(self, options)


class LineCursor(Cursor):
    def __init__(self, source: LineSource, options: Options) -> None:
        self._source = source
        self._files = files = source.paths.expand()
        self._format = format = source.format
        self._index = self._offset = 0
        self._slicer: RangeSplitter | StreamSplitter | None = None
        self._taking = threading.Lock()
        self._closed = False

        stored = sum(file.size for file in files)
        self.max_split_size = options.chunk_size
        self._modest = min(self.max_split_size, stored // options.mappers)
        share = stored // (options.mappers * _OPENING_SHARES) if stored else _MAX_OPENING
        self.first_split_size = max(1, min(share, _MAX_OPENING, self.max_split_size))
        # Text that the driver deals is measured as text, whose length nobody knows yet.
        dealt = (
            f for f in files if not is_splittable(f, format.encoding) and not self._is_whole(f, 0)
        )
        self.total = None if any(dealt) else stored

    def take(self, size: int) -> Split | None:
        size = max(1, min(size, self.max_split_size))
        with self._taking:
            while self._index < len(self._files) and not self._closed:
                if split := self._take_whole_files(size) or self._take_part(size):
                    return split
            return None

    def position(self) -> Any:
        return [self._index, self._offset]

    def seek(self, position: Any) -> None:
        self._index, self._offset = position
        refuse_pipes(self._files[: self._index + bool(self._offset)])

    def identity(self) -> Any:
        return [file.identity() for file in self._files]

    def close(self) -> None:
        self._closed = True
        if slicer := self._slicer:
            slicer.interrupt()
        with self._taking:
            if self._slicer:
                self._slicer.close()
                self._slicer = None

    def _is_whole(self, file: InputFile, room: int) -> bool:
        if is_splittable(file, self._format.encoding):
            return file.size <= room
        return not file.streamed and file.size <= self._modest

    def _take_whole_files(self, size: int) -> Split | None:
        if self._slicer or self._offset:
            return None
        taken: list[Split] = []
        for file in self._files[self._index : self._index + MAX_BUNDLE]:
            if not self._is_whole(file, size) or (taken and file.size > size):
                break
            taken.append(FileSplit(file, self._format))
            size -= file.size
        self._index += len(taken)
        return CombinedSplit(taken) if len(taken) > 1 else next(iter(taken), None)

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

    def _slice(self, file: InputFile) -> RangeSplitter | StreamSplitter:
        self._source.claim(file)
        if is_splittable(file, self._format.encoding):
            ranges = RangeSplitter(file, self._format, self._offset)
            # Scanning a remote file for its record ends would fetch it twice.
            if ranges.parser.line_records or not file.remote:
                return ranges
        return StreamSplitter(file, self._format, self._offset)
