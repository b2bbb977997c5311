"""Parquet files as a table that DuckDB scans itself, with the columns that `read_parquet` gives."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from typing import Any

from flowmr.formats.parquet.partition_columns import restore, text_columns
from flowmr.io.database.quoting import literals, name
from flowmr.io.files.hive import partitions_in
from flowmr.io.files.paths import InputFile, translate_read_errors
from flowmr.io.protocols import DirectTable

# DuckDB takes a path that has one of these for a pattern.
_PATTERN = re.compile(r"[*?\[\\]")
_FILE_NUMBER = "file_index"
# A file with no columns is little more than a footer.
_BARE_BYTES = 4096


@dataclass(frozen=True)
class ParquetTable(DirectTable):
    paths: list[str]
    # None for all that the files hold.
    columns: list[str] | None
    # For each column that is spelled in the paths, its value in each file.
    partitions: dict[str, list[Any]]

    @classmethod
    def of(cls, files: list[InputFile], chosen: tuple[str, ...] | None) -> ParquetTable | None:
        """None unless DuckDB would find in the files just what `read_parquet` does."""
        files = [file for file in files if file.size or file.remote]
        if not files or any(file.remote or _has_no_columns(file) for file in files):
            return None
        paths = [os.path.realpath(file.path) for file in files]
        if any(_PATTERN.search(path) or not path.isprintable() for path in paths):
            return None
        columns = None if chosen is None else list(chosen)
        if not any(partitions_in(file.name) for file in files):
            return cls(paths, columns, {})
        layouts = _layouts(files)
        names, spelled = layouts[0]
        alike = all(each == names and values.keys() == spelled.keys() for each, values in layouts)
        if not alike or _FILE_NUMBER in map(str.lower, names):
            return None
        partitions = {column: [values[column] for _, values in layouts] for column in spelled}
        return cls(paths, columns or names, partitions)

    def select(self, connection: Any, prefix: str) -> str:
        outputs: list[str] = []
        for column in self.columns or ():
            value = name(column)
            if column in self.partitions:
                variable = f"{prefix}_{len(outputs)}"
                connection.execute(f"SET VARIABLE {variable} = ?", [self.partitions[column]])
                value = f"getvariable('{variable}')[{_FILE_NUMBER}::BIGINT + 1]"
            outputs.append(f"{value} AS {name(column)}")
        # Left to itself, DuckDB guesses at directories, and casts every file to the first's types.
        return (
            f"SELECT {', '.join(outputs) or '*'} FROM read_parquet({literals(self.paths)}, "
            "hive_partitioning = false, union_by_name = true)"
        )


def _has_no_columns(file: InputFile) -> bool:
    """`write_parquet` makes such a file of an empty flow, and DuckDB refuses it."""
    return file.size < _BARE_BYTES and not _schema_of(file).names


def _schema_of(file: InputFile) -> Any:
    import pyarrow.parquet

    with translate_read_errors(file.name):
        return pyarrow.parquet.read_schema(file.path)


def _layouts(files: list[InputFile]) -> list[tuple[list[str], dict[str, Any]]]:
    textual = text_columns([file.name for file in files])
    layouts = []
    for file in files:
        with translate_read_errors(file.name):
            layouts.append(restore(file.name, _schema_of(file), textual))
    return layouts
