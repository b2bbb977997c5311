"""Whether a filter leaves so little of some large files to decode that a job needs no workers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from math import inf

from flowmr.formats.parquet.file import ParquetFile
from flowmr.formats.parquet.footer import Footer, RowGroup
from flowmr.io.files.hive import find_text_partitions
from flowmr.io.files.input_file import InputFile
from flowmr.pushdown import Pushdown

# What it costs to open a file and to test a row group, as the bytes that take as long to decode.
_BYTES_PER_FILE, _BYTES_PER_GROUP = 64 << 10, 4 << 10
# A value takes at least this much in a vector, however well it is compressed.
_BYTES_PER_VALUE = 8


def decodes_at_most(
    max_bytes: int, files: list[InputFile], columns: Sequence[str] | None, pushdown: Pushdown
) -> bool:
    """It reads only footers, and stops as soon as the answer is no."""
    room = max_bytes - len(files) * _BYTES_PER_FILE
    return room > 0 and all(cost <= room for cost in accumulate(_costs(files, columns, pushdown)))


def _costs(
    files: list[InputFile], columns: Sequence[str] | None, pushdown: Pushdown
) -> Iterator[float]:
    text_partitions = find_text_partitions([file.name for file in files])
    for file in files:
        with ParquetFile(file, text_partitions) as parquet_file:
            footer, names = parquet_file.footer, parquet_file.choose_columns(columns, pushdown)
            yield len(footer.groups) * _BYTES_PER_GROUP
            for group in footer.groups:
                if not parquet_file.can_skip(group, pushdown, names):
                    yield from (_chunk_cost(footer, group, name) for name in names)


def _chunk_cost(footer: Footer, group: RowGroup, name: str) -> float:
    decoded = len(group.rows) * _BYTES_PER_VALUE
    if name not in footer.names:
        return decoded
    column = footer.find_column(name)
    if column is None or (chunk := footer.find_chunk(group, column.leaf)) is None:
        return inf  # Only pyarrow can read it.
    return max(decoded, chunk.stop - chunk.start)
