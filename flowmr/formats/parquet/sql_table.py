"""Parquet files as a table that DuckDB scans itself, with the columns that `read_parquet` gives."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

from flowmr.formats.parquet.partition_columns import find_text_partitions, restore_columns
from flowmr.io.database.quoting import quote_list, quote_name
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.hive import parse_partition_path
from flowmr.io.files.input_file import InputFile
from flowmr.io.protocols import DirectTable

# DuckDB reads a path that has one of these as a glob.
_GLOB_CHARACTER = re.compile(r"[*?\[\\]")
# DuckDB's virtual column that numbers the files of a scan.
_FILE_NUMBER = "file_index"
# A file with no columns is little more than a footer.
_EMPTY_FILE_BYTES = 4096


@dataclass(frozen=True)
class ParquetTable(DirectTable):
    paths: list[str]
    # None for all that the files hold.
    columns: list[str] | None
    # For each column that comes from the directory names, its value in each file.
    partitions: dict[str, list[Any]]

    @classmethod
    def of(cls, files: list[InputFile], chosen: tuple[str, ...] | None) -> ParquetTable | None:
        """None unless DuckDB would find in the files just what `read_parquet` does."""
        files = [file for file in files if file.size or file.remote]
        if not files or any(file.remote or _has_no_columns(file) for file in files):
            return None
        paths = [os.path.realpath(file.path) for file in files]
        if any(_GLOB_CHARACTER.search(path) or not path.isprintable() for path in paths):
            return None
        columns = None if chosen is None else list(chosen)
        if not any(parse_partition_path(file.name) for file in files):
            return cls(paths, columns, {})
        layouts = _restore_all(files)
        names, in_path = layouts[0]
        alike = all(each == names and values.keys() == in_path.keys() for each, values in layouts)
        if not alike or _FILE_NUMBER in map(str.lower, names):
            return None
        partitions = {column: [values[column] for _, values in layouts] for column in in_path}
        return cls(paths, columns or names, partitions)

    def select(self, connection: Any, prefix: str) -> str:
        outputs: list[str] = []
        for column in self.columns or ():
            value = quote_name(column)
            if column in self.partitions:
                variable = f"{prefix}_{len(outputs)}"
                connection.execute(f"SET VARIABLE {variable} = ?", [self.partitions[column]])
                value = f"getvariable('{variable}')[{_FILE_NUMBER}::BIGINT + 1]"
            outputs.append(f"{value} AS {quote_name(column)}")
        # By default, DuckDB guesses the partition columns, and gives every file the first's types.
        return (
            f"SELECT {', '.join(outputs) or '*'} FROM read_parquet({quote_list(self.paths)}, "
            "hive_partitioning = false, union_by_name = true)"
        )


def _has_no_columns(file: InputFile) -> bool:
    """`write_parquet` makes such a file of an empty flow, and DuckDB refuses it."""
    return file.size < _EMPTY_FILE_BYTES and not _read_schema(file).names


def _read_schema(file: InputFile) -> Any:
    import pyarrow.parquet

    with translate_read_errors(file.name):
        return pyarrow.parquet.read_schema(file.path)


def _restore_all(files: list[InputFile]) -> list[tuple[list[str], dict[str, Any]]]:
    text_partitions = find_text_partitions([file.name for file in files])
    layouts = []
    for file in files:
        with translate_read_errors(file.name):
            layouts.append(restore_columns(file.name, _read_schema(file), text_partitions))
    return layouts
