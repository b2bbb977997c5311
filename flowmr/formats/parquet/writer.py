"""Parquet. A file has one schema from its first byte, so it is written at the end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

from flowmr.errors import ConfigError, OutputError
from flowmr.formats.arrow.convert import pa
from flowmr.formats.arrow.writer import ArrowOutput, deserialize_schema, read_batches
from flowmr.formats.parquet.join import join_files
from flowmr.formats.parquet.partition_columns import make_partition_metadata
from flowmr.formats.protocols import FileOutput

# A row group is written from memory, and is the smallest unit that a reader can take or skip.
GROUP_ROWS = 128 << 10
GROUP_BYTES = 16 << 20
# Each batch costs some memory however few rows it has, so more than this many are concatenated.
_GROUP_BATCHES = 256


class ParquetOutput(ArrowOutput, FileOutput):
    action = "write_parquet"
    extension = ".parquet"

    def __init__(self, *, schema: Any = None) -> None:
        super().__init__(schema)
        self._partition_by: tuple[str, ...] = ()

    def arguments(self) -> dict[str, object]:
        return {
            "schema": {field.name: str(field.type) for field in self.arrow_schema or ()} or None
        }

    def partitioned_by(self, columns: tuple[str, ...]) -> ParquetOutput:
        if self.arrow_schema is not None and not set(columns) <= set(self.arrow_schema.names):
            raise ConfigError(f"the schema must include the partition columns {columns!r}")
        output = ParquetOutput(schema=self.arrow_schema)
        output._partition_by = columns
        return output

    def format_header(self, known: bytes | None) -> bytes:
        if known is not None and set(deserialize_schema(known).names) <= set(self._partition_by):
            raise OutputError(
                "write_parquet: the first record has no column to store, partitions apart, "
                "and a Parquet file needs one to hold its rows"
            )
        return b""

    def finalize(self, staged: BinaryIO, stop: int, final: BinaryIO, known: bytes | None) -> None:
        import pyarrow.parquet

        schema = deserialize_schema(known)
        # Other readers refuse a column that is both in a file and in the name of its directory.
        fields = [field for field in schema if field.name not in self._partition_by]
        metadata = {
            **(schema.metadata or {}),
            **make_partition_metadata(schema, self._partition_by),
        }
        stored = pa.schema(fields, metadata)
        batches = read_batches(staged, stop, stored)
        # `join_files` could not move a page index.
        with pyarrow.parquet.ParquetWriter(final, stored, write_page_index=False) as writer:
            for group in _gather_row_groups(batches):
                writer.write_table(pa.Table.from_batches(group, stored))

    def join(self, paths: Sequence[str], final: BinaryIO) -> None:
        join_files(paths, final)


def _gather_row_groups(batches: Iterable[Any]) -> Iterator[list[Any]]:
    group: list[Any] = []
    rows = size = 0
    for batch in batches:
        group.append(batch)
        rows += len(batch)
        size += batch.get_total_buffer_size()
        if len(group) > _GROUP_BATCHES:
            group = [pa.concat_batches(group)]
        if rows >= GROUP_ROWS or size >= GROUP_BYTES:
            yield group
            group, rows, size = [], 0, 0
    if group:
        yield group
