"""A flow as a query's table: the workers encode its records as Arrow, and DuckDB scans those."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, cast

from flowmr.batch import Batch, Records
from flowmr.block import Block
from flowmr.errors import OutputError
from flowmr.formats.arrow.convert import pa, to_record_batch, to_stream
from flowmr.formats.arrow.schema import merge_schemas
from flowmr.formats.arrow.writer import (
    ArrowOutput,
    deserialize_schema,
    read_batches,
    serialize_schema,
)
from flowmr.io.commit.encoder import EncodedPart, Encoder
from flowmr.operators.context import Context
from flowmr.operators.storage.store_parts import Note


class TableOutput(ArrowOutput):
    """Encodes a table's records. It has a column for every key of any record."""

    def encode(self, records: Records) -> tuple[bytes, bytes]:
        batch = to_record_batch(records, mixed=True)
        return serialize_schema(batch.schema), to_stream(batch)

    def merge_schema(self, known: bytes, schema: bytes) -> bytes:
        return serialize_schema(
            merge_schemas(deserialize_schema(known), deserialize_schema(schema))
        )


@dataclass(frozen=True)
class TableCollector:
    """Its parts are stored unread, so it tells the driver each of their schemas in a `Note`."""

    name: str

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, partition: int | None, /
    ) -> AsyncIterator[EncodedPart | Note]:
        parts, latest = Encoder(self.name, TableOutput())(batches, context, partition), None
        async with aclosing(cast(Any, parts)):
            async for part in parts:
                for fragment in part.fragments:
                    if fragment.schema != latest:
                        yield Note(latest := fragment.schema)
                yield part

    def merge_schemas(self, known: bytes | None, schema: bytes) -> bytes:
        if known is None or known == schema:
            return schema
        try:
            return TableOutput().merge_schema(known, schema)
        except OutputError as error:
            raise OutputError(f"{self.name}: {error}") from None


class StoredTable:
    """The parts that `TableOutput` made. Each scan reads them again, on a thread of DuckDB's."""

    def __init__(self, parts: Iterable[Block], schema: bytes | None) -> None:
        self._parts = parts
        self.schema = deserialize_schema(schema)
        # A scan's error is kept here, because DuckDB would pass on only its text.
        self.failure: Exception | None = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return pa.RecordBatchReader.from_batches(self.schema, self._scan()).__arrow_c_stream__()

    def _scan(self) -> Iterator[Any]:
        try:
            for block in self._parts:
                for fragment in block.decode().fragments:
                    yield from read_batches(
                        pa.BufferReader(fragment.data), len(fragment.data), self.schema
                    )
        except pa.ArrowInvalid as error:
            self.failure = OutputError(
                f"a column mixes kinds of numbers or times, and no one type holds all: {error}. "
                "Convert its values to one type first."
            )
            raise
