"""A flow as a query's table: the workers encode its records as Arrow, and DuckDB scans those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from flowmr.batch import Records
from flowmr.block import Block
from flowmr.errors import OutputError
from flowmr.formats.arrow.convert import pa, to_record_batch, to_stream
from flowmr.formats.arrow.schema import merge_schemas
from flowmr.formats.arrow.writer import ArrowOutput, batches_in, schema_of


class TableOutput(ArrowOutput):
    """A table has a column for every key of any record."""

    def encode(self, records: Records) -> tuple[bytes, bytes]:
        batch = to_record_batch(records, mixed=True)
        return bytes(batch.schema.serialize()), to_stream(batch)

    def settle(self, known: bytes, shape: bytes) -> bytes:
        return bytes(merge_schemas(schema_of(known), schema_of(shape)).serialize())


class StoredTable:
    """Parts of `TableOutput`. Each scan reads them afresh, on one of DuckDB's threads."""

    def __init__(self, parts: Iterable[Block], shape: bytes | None) -> None:
        self._parts = parts
        self.schema = schema_of(shape)
        # DuckDB would pass on only its text.
        self.failure: Exception | None = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return pa.RecordBatchReader.from_batches(self.schema, self._scan()).__arrow_c_stream__()

    def _scan(self) -> Iterator[Any]:
        try:
            for block in self._parts:
                for piece in block.decode().fragments:
                    yield from batches_in(pa.BufferReader(piece.data), len(piece.data), self.schema)
        except pa.ArrowInvalid as error:
            self.failure = OutputError(
                f"a column mixes kinds of numbers, and no one type holds them all: {error}. "
                "Convert its values to one type first."
            )
            raise
