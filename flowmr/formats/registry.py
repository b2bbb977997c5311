"""The formats that are known by their suffixes.

`flowmr sql` reads and writes these. A writer may overwrite a directory that holds only part files
in these formats, since it takes that for an earlier output.
"""

from flowmr.formats import csv, json, parquet
from flowmr.formats.protocols import FileFormat
from flowmr.io.files.compression import find_suffix

FORMATS: list[FileFormat] = [
    csv.CsvFormat(),
    json.JsonFormat(),
    parquet.ParquetFormat(),
]


def find_format(name: str | None) -> FileFormat | None:
    return next((each for each in FORMATS if name in (each.name, *each.other_input_names)), None)


def detect_format(path: str) -> FileFormat | None:
    """The format that a path's suffix names, under any suffix of compression."""
    suffix = find_suffix(path)
    return next((each for each in FORMATS if suffix in each.suffixes), None)
