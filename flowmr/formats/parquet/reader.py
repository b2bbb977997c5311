"""The source of `read_parquet`.

The driver cuts files by their sizes alone, so it reads no footer and never imports pyarrow. A range
of bytes stands for the same fraction of a file's rows, and owns the row groups that begin there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.errors import ConfigError
from flowmr.formats.parquet.partition_columns import text_columns
from flowmr.io.columns import parse_column_names
from flowmr.io.files.paths import InputFile, PathArgument, translate_read_errors
from flowmr.io.files.source import MAX_BUNDLE, FileSource
from flowmr.io.lines.splits import CombinedSplit
from flowmr.io.protocols import Cursor, DirectTable, Split
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

# Input this small is cut between any two rows, so that slow functions keep every worker busy. Each
# split then decodes its row group from the start, which would cost too much in a larger input.
SMALL_INPUT = 1 << 20
_LEAST_SPLIT = 1 << 10
_OPENING_SHARES = 8
_MAX_OPENING = 4 << 20
# What columns commonly grow by when they are decoded.
_EXPANSION = 4


class ParquetSource(FileSource):
    def __init__(self, paths: PathArgument, *, columns: Iterable[str] | None = None) -> None:
        self.columns = None if columns is None else parse_column_names(columns, "columns")
        super().__init__("read_parquet", paths, columns=self.columns)
        if not self.rewinds:
            raise ConfigError(
                f"{self.describe()}: Parquet is read from its end, so it cannot come from a pipe. "
                "Save it to a file first."
            )

    def open(self, options: Options) -> Cursor:
        files = self.paths.expand()
        return ParquetCursor(files, self._reading(files), options)

    def explain(self, options: Options, pushdown: Pushdown) -> str:
        from flowmr.formats.parquet.file import ParquetFile

        notes = []
        if pushdown.columns is not None:
            notes.append(f"building columns: {', '.join(sorted(pushdown.columns)) or 'none'}")
        if pushdown.conditions:
            files = self.paths.expand()
            how = self._reading(files)
            verdicts: list[bool] = []
            for file in files:
                with ParquetFile(file, how.textual) as table:
                    names = table.choose(self.columns, pushdown)
                    verdicts += (table.rules_out(group, pushdown, names) for group in table.groups)
            tests = " and ".join(f"{a} {b} {c!r}" for a, b, c in pushdown.conditions)
            notes.append(f"skipping {sum(verdicts):,} of {len(verdicts):,} row groups by {tests}")
        return self.describe() + (f", {'; '.join(notes)}" if notes else "")

    def as_sql_table(self) -> DirectTable | None:
        from flowmr.formats.parquet.sql_table import ParquetTable

        return ParquetTable.of(self.paths.expand(), self.columns)

    def estimate(self) -> int | None:
        return _EXPANSION * sum(file.size for file in self.paths.expand())

    def _reading(self, files: list[InputFile]) -> Reading:
        small = sum(file.size for file in files) <= SMALL_INPUT
        return Reading(self.columns, text_columns([file.name for file in files]), small)


@dataclass(frozen=True)
class Reading:
    """What all the splits of one source share."""

    columns: tuple[str, ...] | None
    # The partition columns that do not look like integers.
    textual: frozenset[str]
    cuts_groups: bool


class ParquetCursor(Cursor):
    """Its unit is stored bytes, and its position a file's index and an offset in that file."""

    def __init__(self, files: list[InputFile], how: Reading, options: Options) -> None:
        self._files = [file for file in files if file.size or file.streamed]
        self._how = how
        self._index = self._offset = 0
        self.total = sum(file.size for file in files)
        self.max_split_size = max(options.chunk_size, _LEAST_SPLIT)
        share = self.total // (options.mappers * _OPENING_SHARES)
        self.first_split_size = max(1, min(share, _MAX_OPENING, self.max_split_size))

    def take(self, size: int) -> Split | None:
        room = max(1, min(size, self.max_split_size))
        taken: list[Split] = []
        while room > 0 and self._index < len(self._files) and len(taken) < MAX_BUNDLE:
            taken.append(self._take_from(self._files[self._index], room))
            room -= taken[-1].size
        return CombinedSplit(taken) if len(taken) > 1 else next(iter(taken), None)

    def position(self) -> Any:
        return [self._index, self._offset]

    def seek(self, position: Any) -> None:
        self._index, self._offset = position

    def identity(self) -> Any:
        return [[file.name, file.size, file.stamp] for file in self._files]

    def _take_from(self, file: InputFile, room: int) -> Split:
        start, stop, content = self._offset, min(self._offset + room, file.size), None
        if file.streamed:
            with translate_read_errors(file.name), file.open() as stream:
                stop, content = file.size, stream.read()
        self._offset = stop
        if stop == file.size:
            self._index, self._offset = self._index + 1, 0
        return ParquetRange(file, self._how, start, stop, content)


@dataclass
class ParquetRange(Split):
    file: InputFile
    how: Reading
    start: int
    stop: int
    # The whole file, if only the driver can reach it.
    content: bytes | None = None

    def __post_init__(self) -> None:
        self.size = self.stop - self.start

    def __str__(self) -> str:
        return f"{self.file.name}, the rows at bytes {self.start:,} to {self.stop:,}"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        from flowmr.formats.parquet.file import ParquetFile

        # A large footer is parsed once for all of a worker's splits of that file.
        earlier, footer = context.shared.get(ParquetRange, (None, None))
        footer = footer if earlier == self.file else None
        with ParquetFile(self.file, self.how.textual, self.content, footer) as table:
            context.shared[ParquetRange] = self.file, table.footer
            names = table.choose(self.how.columns, pushdown)
            first, last = 0, table.rows
            if self.content is None:
                first, last = (at * table.rows // self.file.size for at in (self.start, self.stop))
            for group in table.groups:
                if self.how.cuts_groups:
                    rows = range(max(first, group.rows.start), min(last, group.rows.stop))
                else:
                    rows = group.rows if first <= group.rows.start < last else range(0)
                if rows and not table.rules_out(group, pushdown, names):
                    yield from table.read(group, rows, names)
