"""Parquet files as a table that DuckDB scans itself, if it would find what `read_parquet` does."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, NamedTuple

from flowmr.errors import OutputError
from flowmr.formats.arrow.convert import pa, to_record_batch
from flowmr.formats.parquet.pages import may_have_checksum
from flowmr.formats.parquet.partition_columns import restore_columns
from flowmr.formats.parquet.pyarrow_fallback import pq
from flowmr.formats.parquet.sql_checksums import check_pages
from flowmr.formats.parquet.sql_types import (
    ALL_NULL,
    CannotScan,
    check_names,
    drop_nanoseconds,
    find_conversions,
)
from flowmr.io.database.quoting import quote_list, quote_name
from flowmr.io.files.hive import find_text_partitions
from flowmr.io.files.input_file import InputFile
from flowmr.io.protocols import DirectTable

# DuckDB reads a path that has one of these as a glob.
_GLOB_CHARACTER = re.compile(r"[*?\[\\]")
# DuckDB's virtual column that numbers the files of a scan.
_FILE_NUMBER = "file_index"
# Unless told otherwise, DuckDB guesses the partition columns, gives every file the first's types,
# and trusts a row group's bounds although NaN lies outside them.
_SCAN_SETTINGS = "hive_partitioning = false, union_by_name = true, can_have_nan = true"


class _Layout(NamedTuple):
    """The columns of one file."""

    file: InputFile
    has_rows: bool
    has_checksums: bool
    # In the order of a record's keys.
    names: list[str]
    # The columns that have one value for the whole file, from its path or its table's log.
    in_path: dict[str, Any]
    conversions: dict[str, str]


@dataclass(frozen=True)
class ParquetTable(DirectTable):
    files: list[InputFile]
    paths: list[str]
    # The files whose pages have checksums.
    checksummed: list[InputFile]
    # For each column, SQL that converts the stored one. None if it comes from directory names.
    columns: dict[str, str | None]
    # One Arrow row. For each column from directory names, it lists the value in each file.
    partitions: Any

    @classmethod
    def of(cls, files: list[InputFile], chosen: tuple[str, ...] | None) -> ParquetTable | None:
        """None if the files must go through `read_parquet`, which also reports what is wrong."""
        try:
            layouts = _read_layouts(files)
            files = [layout.file for layout in layouts]
            paths = list(map(_resolve_path, files))
            names = dict.fromkeys(name for layout in layouts for name in layout.names)
            check_names(names)
            if not names or not all({*(chosen or ())} <= {*layout.names} for layout in layouts):
                raise CannotScan
            columns = {name: _choose_conversion(name, layouts) for name in chosen or names}
            in_path = {
                name: [layout.in_path.get(name) for layout in layouts]
                for name, conversion in columns.items()
                if conversion is None
            }
            if in_path and _FILE_NUMBER in map(str.lower, names):
                raise CannotScan
            partitions = to_record_batch([in_path], mixed=True) if in_path else None
            checksummed = [layout.file for layout in layouts if layout.has_checksums]
            return cls(files, paths, checksummed, columns, partitions)
        except (CannotScan, OutputError):
            return None

    def select(self, connection: Any, prefix: str, is_read: Callable[[str], bool]) -> str:
        rows = f"read_parquet({quote_list(self.paths)}, {_SCAN_SETTINGS}) AS files"
        outputs: list[str] = []
        for column, conversion in self.columns.items():
            name = quote_name(column)
            if conversion is None:
                variable = f"{prefix}_{len(outputs)}"
                connection.register(variable, self.partitions)
                connection.execute(f"SET VARIABLE {variable} = (SELECT {name} FROM {variable})")
                connection.unregister(variable)
                conversion = f"getvariable('{variable}')[{_FILE_NUMBER}::BIGINT + 1]"
            elif drop_nanoseconds(conversion) != conversion and is_read(column):
                conversion = _choose_precision(connection, conversion, f"files.{name}", rows)
            outputs.append(f"{conversion.format(f'files.{name}')} AS {name}")
        return f"SELECT {', '.join(outputs)} FROM {rows}"

    def check_pages(
        self, is_read: Callable[[str], bool], threads: int
    ) -> Generator[None, None, None]:
        return check_pages(
            self.checksummed, lambda name: name in self.columns and is_read(name), threads
        )

    def check_versions(self) -> None:
        for file in self.files:
            with file.open_stored() as stored:
                stored.check()


def _choose_precision(connection: Any, conversion: str, column: str, rows: str) -> str:
    """As in a table of records, timestamps keep nanoseconds only if one of them has any."""
    coarse = drop_nanoseconds(conversion)
    is_changed = f"TRY({conversion.format(coarse.format(column))}) IS DISTINCT FROM {column}"
    found = connection.execute(f"SELECT 1 FROM {rows} WHERE {is_changed} LIMIT 1").fetchall()
    return conversion if found else coarse


def _resolve_path(file: InputFile) -> str:
    path = os.path.realpath(file.path)
    if _GLOB_CHARACTER.search(path) or not path.isprintable():
        raise CannotScan
    return path


def _read_layouts(files: list[InputFile]) -> list[_Layout]:
    """A file with no rows gives no record its columns, so it counts only if all are like it."""
    if any(file.remote for file in files):
        raise CannotScan
    text_partitions = find_text_partitions([file.name for file in files])
    layouts: list[_Layout] = []
    previous: tuple[Any, Any] | None = None
    for file in (file for file in files if file.size):
        try:
            with pa.OSFile(os.fsencode(file.path)) as stream:
                opened = pq.ParquetFile(stream)
                schemas = opened.schema, opened.schema_arrow
                names, in_path = restore_columns(file, schemas[1], text_partitions)
                has_checksums = _has_checksums(stream, opened.metadata)
        except (pa.ArrowException, OSError, ValueError, ArithmeticError, LookupError, TypeError):
            raise CannotScan from None
        check_names(names)
        types = file.table.types if file.table else None
        if (schemas, types) != previous:
            previous, conversions = (schemas, types), find_conversions(*schemas, types)
        if schemas[1].names:
            layouts.append(
                _Layout(
                    file, opened.metadata.num_rows > 0, has_checksums, names, in_path, conversions
                )
            )
        elif opened.metadata.num_rows:
            raise CannotScan
    return [layout for layout in layouts if layout.has_rows] or layouts


def _has_checksums(stream: Any, metadata: Any) -> bool:
    """A writer gives checksums to all of a file's pages or to none, so one page tells."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    group = next((each for each in groups if each.num_rows and each.num_columns), None)
    if group is None:
        return False
    offset = group.column(0).data_page_offset
    return may_have_checksum(lambda start, stop: stream.read_at(stop - start, start), offset)


def _is_partition(name: str, file: InputFile) -> bool:
    return file.table is None or name in file.table.partitions


def _choose_conversion(name: str, layouts: list[_Layout]) -> str | None:
    """The one that suits every file that has this column."""
    found: set[str | None] = set()
    for layout in layouts:
        if name in layout.in_path:
            # In a file that lacks a column which others store, DuckDB finds NULL too.
            if layout.in_path[name] is not None or _is_partition(name, layout.file):
                found.add(None)
        elif name in layout.conversions:
            found.add(layout.conversions[name])
        elif name in layout.names:
            raise CannotScan
    conversion, *others = found - {ALL_NULL} or found or {None}
    if others:
        raise CannotScan
    return conversion
