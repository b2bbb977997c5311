"""Arrow as an output: the fragments that typed formats stage, and the sink of `to_arrow`.

A fragment is one or more Arrow IPC streams, and its schema is theirs, serialized. A later record
may still widen a column, so fragments keep their own types until the end.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from flowmr.batch import Records
from flowmr.config.options import Options
from flowmr.errors import ConfigError, PlanError
from flowmr.formats.arrow.convert import pa, to_record_batch, to_stream
from flowmr.formats.arrow.schema import cast_batch, widen_schema
from flowmr.formats.arrow.vectors import from_vector
from flowmr.io.commit.encoder import EncodedPart, Encoder, OutputFormat
from flowmr.io.commit.partition_by import RowGroups
from flowmr.operators.protocols import Sink

# Types that only `schema=` gives, whose slices would each carry the values of the whole column.
_SHARES_VALUES = re.compile("dictionary<|_view|run_end_encoded<")


class ArrowOutput(OutputFormat):
    extension = ".arrows"
    appendable = False

    def __init__(self, schema: Any = None) -> None:
        try:
            self.arrow_schema: Any = None if schema is None else pa.schema(schema)
        except (TypeError, ValueError) as error:
            raise ConfigError(
                'schema must be a pyarrow schema, or a dict such as {"id": "int64"}: ' + str(error)
            ) from None
        self.schema = None if schema is None else serialize_schema(self.arrow_schema)

    def encode(self, records: Records) -> tuple[bytes, bytes]:
        batch = to_record_batch(records, self.arrow_schema)
        return self.schema or serialize_schema(batch.schema), to_stream(batch)

    def merge_schema(self, known: bytes, schema: bytes) -> bytes:
        return serialize_schema(widen_schema(deserialize_schema(known), deserialize_schema(schema)))

    def regroup(self, data: bytes, schema: bytes, groups: RowGroups) -> Iterator[bytes]:
        fields = deserialize_schema(schema)
        batches = list(read_batches(pa.BufferReader(data), len(data), fields))
        if self.arrow_schema and _SHARES_VALUES.search(str(fields.types)):
            rows = [row for batch in batches for row in batch.to_pylist()]
            for ends in pairwise(groups.bounds):
                chosen = [rows[row] for row in groups.order.slice(*ends).to_list()]
                yield to_stream(pa.RecordBatch.from_pylist(chosen, fields))
            return
        ordered = pa.concat_batches(batches).take(from_vector(groups.order))
        for start, stop in pairwise(groups.bounds):
            yield to_stream(ordered.slice(start, stop - start))


def deserialize_schema(data: bytes | None) -> Any:
    return pa.schema([]) if data is None else pa.ipc.read_schema(pa.py_buffer(data))


def read_batches(file: Any, stop: int, schema: Any) -> Iterator[Any]:
    """The batches in a file of fragments, up to the offset `stop`, cast to one schema."""
    while file.tell() < stop:
        for batch in pa.ipc.open_stream(file):
            yield cast_batch(batch, schema)


def serialize_schema(schema: Any) -> bytes:
    return bytes(schema.serialize())


class ArrowSink(Sink):
    def __init__(self) -> None:
        self.collector = Encoder("to_arrow", ArrowOutput())
        self._schema: bytes | None = None
        self._fragments: list[bytes] = []

    def fingerprint(self) -> str:
        return "to_arrow()"

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        if endless:
            raise PlanError(
                "to_arrow() would never finish, since the flow is endless. Add limit()."
            )
        self._schema, *self._fragments = saved or [None]

    def accept(self, part: EncodedPart) -> None:
        for fragment in part.fragments:
            self._schema, data = self.collector.reconcile(fragment, self._schema)
            self._fragments.append(data)

    def prepare(self) -> list[bytes | None]:
        return [self._schema, *self._fragments]

    def finish(self) -> Any:
        schema = deserialize_schema(self._schema)
        streams = (
            read_batches(pa.BufferReader(data), len(data), schema) for data in self._fragments
        )
        return pa.Table.from_batches([batch for stream in streams for batch in stream], schema)

    def close(self, keep: bool) -> None:
        self._fragments = []
