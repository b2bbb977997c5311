"""The source behind every format of line-like records, and how it cuts files into splits.

    small files                      combined into one split; a worker reads each whole
    a large uncompressed file        cut into ranges, which the workers read
    many compressed files            a worker reads each whole
    a large compressed file, a pipe  the driver reads it, and sends the text to the workers

Split sizes are in bytes. The cursor's position is a file's index and an offset in that file's text.
"""

from __future__ import annotations

import threading
from typing import Any

from flowmr.config.options import Options
from flowmr.io.files.byte_stream import is_splittable
from flowmr.io.files.paths import InputFile, PathArgument
from flowmr.io.files.source import MAX_FILES_PER_SPLIT, FileSource, refuse_pipes
from flowmr.io.lines.boundaries import RangeSplitter, StreamSplitter
from flowmr.io.lines.segments import LineFormat
from flowmr.io.lines.splits import FileSplit
from flowmr.io.protocols import Cursor, Split
from flowmr.io.splits import combine_splits

_MAX_FIRST_SPLIT = 64 << 10
# Even a tiny input is cut into this many splits for each mapper, in case its records are slow.
_FIRST_SPLITS_PER_MAPPER = 8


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
        self._splitter: RangeSplitter | StreamSplitter | None = None
        self._taking = threading.Lock()
        self._closed = False

        stored = sum(file.size for file in files)
        self.max_split_size = options.chunk_size
        # A compressed file that is larger than this would leave the other mappers idle.
        self._max_whole_size = min(self.max_split_size, stored // options.mappers)
        even_size = (
            stored // (options.mappers * _FIRST_SPLITS_PER_MAPPER) if stored else _MAX_FIRST_SPLIT
        )
        self.first_split_size = max(1, min(even_size, _MAX_FIRST_SPLIT, self.max_split_size))
        # A file that the driver reads is measured by its text, whose length is not known yet.
        read_by_driver = (
            f
            for f in files
            if not is_splittable(f, format.encoding) and not self._is_read_whole(f, 0)
        )
        self.total = None if any(read_by_driver) else stored

    def take(self, size: int) -> Split | None:
        size = max(1, min(size, self.max_split_size))
        with self._taking:
            while self._index < len(self._files) and not self._closed:
                if split := self._take_whole_files(size) or self._take_range(size):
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
        if splitter := self._splitter:
            splitter.interrupt()
        with self._taking:
            if self._splitter:
                self._splitter.close()
                self._splitter = None

    def _is_read_whole(self, file: InputFile, room: int) -> bool:
        if is_splittable(file, self._format.encoding):
            return file.size <= room
        return not file.streamed and file.size <= self._max_whole_size

    def _take_whole_files(self, size: int) -> Split | None:
        if self._splitter or self._offset:
            return None
        taken: list[Split] = []
        for file in self._files[self._index : self._index + MAX_FILES_PER_SPLIT]:
            if not self._is_read_whole(file, size) or (taken and file.size > size):
                break
            taken.append(FileSplit(file, self._format))
            size -= file.size
        self._index += len(taken)
        return combine_splits(taken)

    def _take_range(self, size: int) -> Split | None:
        splitter = self._splitter = self._splitter or self._open_splitter(self._files[self._index])
        # A `close` that came before the splitter existed could not interrupt it.
        if self._closed:
            return None
        split = splitter.take(size)
        self._offset = splitter.offset
        if split is None:
            splitter.close()
            self._splitter, self._index, self._offset = None, self._index + 1, 0
        return split

    def _open_splitter(self, file: InputFile) -> RangeSplitter | StreamSplitter:
        self._source.mark_used(file)
        if is_splittable(file, self._format.encoding):
            ranges = RangeSplitter(file, self._format, self._offset)
            # Scanning a remote file for its record ends would fetch it twice.
            if ranges.parser.every_line_is_a_record or not file.remote:
                return ranges
        return StreamSplitter(file, self._format, self._offset)
