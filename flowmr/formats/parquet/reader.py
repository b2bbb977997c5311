"""The source of `read_parquet`.

The driver cuts files by their sizes alone, so it reads no footer and never imports pyarrow. A split
that covers some fraction of a file's bytes reads the row groups that begin in that fraction of its
rows.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.errors import ConfigError, FlowError
from flowmr.io.columns import parse_column_names
from flowmr.io.files.filesystems import is_url
from flowmr.io.files.hive import find_text_partitions
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.paths import PathArgument
from flowmr.io.files.source import MAX_FILES_PER_SPLIT, FileCursor, FileSource
from flowmr.io.protocols import Cursor, DirectTable, Split
from flowmr.io.splits import combine_splits
from flowmr.io.with_path import pair_with_path
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct

# Input this small is cut between any two rows, so that slow functions keep every worker busy. Each
# split then decodes its row group from the start, which would cost too much in a larger input.
SMALL_INPUT = 1 << 20
_MIN_SPLIT = 1 << 10
# The first split is small enough for each mapper to get this many of its size.
_FIRST_SPLITS_PER_MAPPER = 8
_MAX_FIRST_SPLIT = 4 << 20
# A typical ratio of decoded bytes to stored bytes.
_EXPANSION = 4


class ParquetSource(FileSource):
    skips_rows = True

    def __init__(
        self, paths: PathArgument, *, columns: Iterable[str] | None = None, with_path: bool = False
    ) -> None:
        self.columns = None if columns is None else parse_column_names(columns, "columns")
        super().__init__("read_parquet", paths, columns=self.columns, with_path=with_path)
        if not self.rewinds:
            raise ConfigError(
                f"{self.describe()}: Parquet is read from its end, so it cannot come from a pipe. "
                "Save it to a file first."
            )

    def open(self, options: Options) -> Cursor:
        files = self.paths.expand()
        return ParquetCursor(files, self._choose_settings(files), options)

    def explain(self, options: Options, pushdown: Pushdown) -> str:
        from flowmr.formats.parquet.file import ParquetFile

        notes, pushdown = [], self.narrow(pushdown)
        if pushdown.columns is not None:
            notes.append(f"building columns: {', '.join(sorted(pushdown.columns)) or 'none'}")
        if pushdown.conditions:
            files = self.paths.expand()
            settings = self._choose_settings(files)
            skipped: list[bool] = []
            for file in files:
                with ParquetFile(file, settings.text_partitions) as parquet_file:
                    names = parquet_file.choose_columns(self.columns, pushdown)
                    skipped += (
                        parquet_file.can_skip(group, pushdown, names)
                        for group in parquet_file.groups
                    )
            tests = " and ".join(f"{a} {b} {c!r}" for a, b, c in pushdown.conditions)
            notes.append(f"skipping {sum(skipped):,} of {len(skipped):,} row groups by {tests}")
        return self.describe() + (f", {'; '.join(notes)}" if notes else "")

    def as_sql_table(self) -> DirectTable | None:
        from flowmr.formats.parquet.sql_table import ParquetTable

        return None if self.with_path else ParquetTable.of(self.paths.expand(), self.columns)

    def estimate(self) -> int | None:
        return _EXPANSION * sum(file.size for file in self.paths.expand())

    def reads_at_most(self, max_bytes: int, pushdown: Pushdown) -> bool:
        from flowmr.formats.parquet.selectivity import decodes_at_most

        if any(map(is_url, self.paths.patterns)):
            return False
        try:
            return decodes_at_most(
                max_bytes, self.paths.expand(), self.columns, self.narrow(pushdown)
            )
        except FlowError:  # The run will report it.
            return False

    def _choose_settings(self, files: list[InputFile]) -> ReadSettings:
        small = sum(file.size for file in files) <= SMALL_INPUT
        return ReadSettings(
            self.columns, find_text_partitions([file.name for file in files]), small, self.with_path
        )


@struct(frozen=True)
class ReadSettings:
    """The same for all the splits of one source."""

    columns: tuple[str, ...] | None
    # The partition columns that do not look like integers.
    text_partitions: frozenset[str]
    # A split may begin and end inside a row group.
    cuts_groups: bool
    with_path: bool


class ParquetCursor(FileCursor):
    """Split sizes are in bytes on disk. The position is a file's index and an offset in it."""

    def __init__(self, files: list[InputFile], settings: ReadSettings, options: Options) -> None:
        self._files = [file for file in files if file.size or file.streamed]
        self._settings = settings
        self._index = self._offset = 0
        self.total = sum(file.size for file in files)
        self.max_split_size = max(options.chunk_size, _MIN_SPLIT)
        even_size = self.total // (options.mappers * _FIRST_SPLITS_PER_MAPPER)
        self.first_split_size = max(1, min(even_size, _MAX_FIRST_SPLIT, self.max_split_size))

    def take(self, size: int) -> Split | None:
        size_left = max(1, min(size, self.max_split_size))
        taken: list[Split] = []
        while size_left > 0 and self._index < len(self._files) and len(taken) < MAX_FILES_PER_SPLIT:
            taken.append(self._take_from(self._files[self._index], size_left))
            size_left -= taken[-1].size
        return combine_splits(taken)

    def position(self) -> Any:
        return [self._index, self._offset]

    def seek(self, position: Any) -> None:
        self._index, self._offset = position

    def _take_from(self, file: InputFile, size_left: int) -> Split:
        start, stop, content = self._offset, min(self._offset + size_left, file.size), None
        if file.streamed:
            stop, content = file.size, file.read_all()
        elif file.sequential:
            stop = file.size
        self._offset = stop
        if stop == file.size:
            self._index, self._offset = self._index + 1, 0
        return ParquetSplit(file, self._settings, start, stop, content)


@struct()
class ParquetSplit(Split):
    file: InputFile
    settings: ReadSettings
    start: int
    stop: int
    # The whole file, if only the driver can reach it.
    content: bytes | None = None

    def __post_init__(self) -> None:
        self.size = self.stop - self.start

    def __str__(self) -> str:
        return f"{self.file.name}, the rows at bytes {self.start:,} to {self.stop:,}"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        if self.settings.with_path:
            return pair_with_path(self.file.name, self._read(context, pushdown.of_second_item()))
        return self._read(context, pushdown)

    def _read(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        from flowmr.formats.parquet.file import ParquetFile

        # A large footer is parsed once for all of a worker's splits of that file.
        earlier, footer = context.shared.get(ParquetSplit, (None, None))
        footer = footer if earlier == self.file else None
        with ParquetFile(
            self.file, self.settings.text_partitions, self.content, footer
        ) as parquet_file:
            context.shared[ParquetSplit] = self.file, parquet_file.footer
            names = parquet_file.choose_columns(self.settings.columns, pushdown)
            first, last = 0, parquet_file.rows
            if self.content is None:
                first, last = (
                    at * parquet_file.rows // self.file.size for at in (self.start, self.stop)
                )
            for group in parquet_file.groups:
                if self.settings.cuts_groups:
                    rows = range(max(first, group.rows.start), min(last, group.rows.stop))
                else:
                    rows = group.rows if first <= group.rows.start < last else range(0)
                if rows and not parquet_file.can_skip(group, pushdown, names):
                    yield from parquet_file.read(group, rows, names)
