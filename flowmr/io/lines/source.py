"""The source behind every format of line-like records, and how it cuts files into splits.

    small files                combined into one split; a worker reads each whole
    a large uncompressed file  cut into ranges, which the workers read
    a compressed file          a worker reads it whole, or else it is shared: see `SharingChoice`
    an archive                 the same; its text is that of its members, one after another
    a shared file, a pipe      the driver reads it, and sends the text to the workers

Split sizes are in bytes. The cursor's position is a file's index and an offset in that file's text.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

from flowmr.config.options import Options
from flowmr.io.files.byte_stream import is_splittable
from flowmr.io.files.compression import find_archive_suffix
from flowmr.io.files.input_file import InputFile, pin_newest
from flowmr.io.files.opening.signatures import HEAD_BYTES, refuse_binary
from flowmr.io.files.paths import PathArgument
from flowmr.io.files.source import MAX_FILES_PER_SPLIT, FileCursor, FileSource, refuse_pipes
from flowmr.io.lines.segments import LineFormat
from flowmr.io.lines.sharing import SharingChoice
from flowmr.io.lines.splits import FileSplit
from flowmr.io.protocols import Cursor, Split
from flowmr.io.splits import combine_splits

if TYPE_CHECKING:
    from flowmr.io.lines.boundaries import RangeSplitter, StreamSplitter

_MAX_FIRST_SPLIT = 64 << 10
# Even a tiny input is cut into this many splits for each mapper, in case its records are slow.
_FIRST_SPLITS_PER_MAPPER = 8
# A compressed file of this size takes about as long as a split should.
_MAX_QUEUED_FILE = 8 << 20


class LineSource(FileSource):
    def __init__(
        self, verb: str, paths: PathArgument, format: LineFormat, **arguments: object
    ) -> None:
        super().__init__(verb, paths, **arguments)
        self._format, self._partitions = format, bool(arguments.get("partitions"))

    def open(self, options: Options) -> Cursor:
        return LineCursor(self, pin_newest(self.paths.expand()), options)

    def choose_format(self, files: list[InputFile]) -> LineFormat:
        """The types of partition columns depend on all the files."""
        format = self._format.for_files(files)
        if not (self.with_path or self._partitions):
            return format
        from flowmr.io.files.hive import find_text_partitions, parse_partition_path
        from flowmr.io.lines.path_fields import PathFields, list_partitioned_members

        if not self._partitions:
            return PathFields(format, self.with_path, None)
        paths = [file.name for file in files] + list_partitioned_members(files, format.encoding)
        listed = frozenset(name for path in paths for name in parse_partition_path(path))
        return PathFields(format, self.with_path, find_text_partitions(paths), listed)


class LineCursor(FileCursor):
    def __init__(self, source: LineSource, files: list[InputFile], options: Options) -> None:
        self._source, self._files, self._options = source, files, options
        self._format = format = source.choose_format(files)
        self._index = self._offset = 0
        self._splitter: RangeSplitter | StreamSplitter | None = None
        self._taking = threading.Lock()
        self._closed = False

        stored = sum(file.size for file in files)
        self.max_split_size = options.chunk_size
        self._sharing = SharingChoice(files, options)
        even_size = (
            stored // (options.mappers * _FIRST_SPLITS_PER_MAPPER) if stored else _MAX_FIRST_SPLIT
        )
        self.first_split_size = max(1, min(even_size, _MAX_FIRST_SPLIT, self.max_split_size))
        # A file that the driver reads is measured by its text, whose length is not known yet.
        read_by_driver = (
            not is_splittable(file, format.encoding) and not self._sharing.is_small(index)
            for index, file in enumerate(files)
        )
        self.total = None if any(read_by_driver) else stored

    def take(self, size: int) -> Split | None:
        size = max(1, min(size, self.max_split_size))
        with self._taking:
            while self._index < len(self._files) and not self._closed:
                if (
                    split := self._take_whole_files(size)
                    or self._take_rest()
                    or self._take_range(size)
                ):
                    return split
            return None

    def position(self) -> Any:
        return [self._index, self._offset]

    def seek(self, position: Any) -> None:
        self._index, self._offset = position
        refuse_pipes(self._files[: self._index + bool(self._offset)])

    def identity(self) -> Any:
        # In a checkpoint without this mark, an offset in a tar file counts its headers too.
        return [
            file.identity() + ["members"] * (find_archive_suffix(file.path)[0] == "tar")
            for file in self._files
        ]

    def restart(self) -> Cursor | None:
        if self._can_repeat(self._source.paths):
            return LineCursor(self._source, self._files, self._options)
        return None

    def close(self) -> None:
        self._closed = True
        if splitter := self._splitter:
            splitter.interrupt()
        with self._taking:
            if self._splitter:
                self._splitter.close()
                self._splitter = None

    def _is_read_whole(self, index: int, room: int) -> bool:
        file = self._files[index]
        if is_splittable(file, self._format.encoding):
            return file.size <= room
        return self._sharing.is_small(index) or self._sharing.is_faster_whole(index)

    def _take_whole_files(self, size: int) -> Split | None:
        if self._splitter or self._offset:
            return None
        taken: list[Split] = []
        for index, file in enumerate(
            self._files[self._index : self._index + MAX_FILES_PER_SPLIT], self._index
        ):
            if not self._is_read_whole(index, size) or (taken and file.size > size):
                break
            oversized = file.size > max(size, _MAX_QUEUED_FILE)
            taken.append(FileSplit(file, self._format, oversized=oversized))
            size -= file.size
        self._index += len(taken)
        return combine_splits(taken)

    def _take_rest(self) -> Split | None:
        """What is left of the file that the driver is reading, if a worker should take over."""
        from flowmr.io.lines.boundaries import StreamSplitter

        splitter, file = self._splitter, self._files[self._index]
        if not isinstance(splitter, StreamSplitter) or not self.mappers:
            return None
        if is_splittable(file, self._format.encoding) or not self._sharing.should_hand_over(
            self._index, self._offset, splitter.rate, self.mappers.rate
        ):
            return None
        rest = FileSplit(file, self._format, start=self._offset, oversized=True)
        self._end_file(splitter)
        return rest

    def _take_range(self, size: int) -> Split | None:
        splitter = self._splitter = self._splitter or self._open_splitter()
        # A `close` that came before the splitter existed could not interrupt it.
        if self._closed:
            return None
        split = splitter.take(size)
        self._offset = splitter.offset
        if split is None:
            self._end_file(splitter)
        return split

    def _end_file(self, splitter: RangeSplitter | StreamSplitter) -> None:
        splitter.close()
        self._splitter, self._index, self._offset = None, self._index + 1, 0

    def _open_splitter(self) -> RangeSplitter | StreamSplitter:
        from flowmr.io.lines.boundaries import RangeSplitter, StreamSplitter

        file = self._files[self._index].pinned(may_grow=not self._offset)
        self._files[self._index] = file
        self._source.mark_used(file)
        if is_splittable(file, self._format.encoding):
            refuse_binary(file.read(0, HEAD_BYTES), file)
            ranges = RangeSplitter(file, self._format, self._offset, self.mappers)
            # Scanning a remote file for its record ends would fetch it twice.
            if ranges.parser.every_line_is_a_record or not file.remote:
                return ranges
        return StreamSplitter(file, self._format, self._offset)
