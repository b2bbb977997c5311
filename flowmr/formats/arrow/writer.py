"""Arrow as an output: the pieces that typed formats stage, and the sink of `to_arrow`.

A piece is one or more streams in Arrow's own format, and its shape is their serialised schema.
A later record may still widen a column, so pieces keep their own types until the end.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from flowmr.batch import Records
from flowmr.config.options import Options
from flowmr.errors import ConfigError, PlanError
from flowmr.formats.arrow.convert import pa, to_record_batch, to_stream
from flowmr.formats.arrow.schema import fit, widen_schema
from flowmr.io.commit.encoder import EncodedPart, Encoder, OutputFormat
from flowmr.operators.protocols import Sink


class ArrowOutput(OutputFormat):
    extension = ".arrows"
    appendable = False

    def __init__(self, schema: Any = None) -> None:
        try:
            self.schema: Any = None if schema is None else pa.schema(schema)
        except (TypeError, ValueError) as error:
            raise ConfigError(
                'schema must be a pyarrow schema, or a dict such as {"id": "int64"}: ' + str(error)
            ) from None
        self.shape = None if schema is None else _shape_of(self.schema)

    def encode(self, records: Records) -> tuple[bytes, bytes]:
        batch = to_record_batch(records, self.schema)
        return self.shape or _shape_of(batch.schema), to_stream(batch)

    def settle(self, known: bytes, shape: bytes) -> bytes:
        return _shape_of(widen_schema(schema_of(known), schema_of(shape)))


def schema_of(shape: bytes | None) -> Any:
    return pa.schema([]) if shape is None else pa.ipc.read_schema(pa.py_buffer(shape))


def batches_in(pieces: Any, size: int, schema: Any) -> Iterator[Any]:
    """The batches in the first `size` bytes of a file, all with one schema."""
    while pieces.tell() < size:
        for batch in pa.ipc.open_stream(pieces):
            yield fit(batch, schema)


def _shape_of(schema: Any) -> bytes:
    return bytes(schema.serialize())


class ArrowSink(Sink):
    def __init__(self) -> None:
        self.collector = Encoder("to_arrow", ArrowOutput())
        self._shape: bytes | None = None
        self._pieces: list[bytes] = []

    def fingerprint(self) -> str:
        return "to_arrow()"

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        if endless:
            raise PlanError(
                "to_arrow() would never finish, since the flow is endless. Add limit()."
            )
        self._shape, *self._pieces = saved or [None]

    def accept(self, part: EncodedPart) -> None:
        for piece in part.fragments:
            self._shape, data = self.collector.reconcile(piece, self._shape)
            self._pieces.append(data)

    def prepare(self) -> list[bytes | None]:
        return [self._shape, *self._pieces]

    def finish(self) -> Any:
        schema = schema_of(self._shape)
        streams = (batches_in(pa.BufferReader(data), len(data), schema) for data in self._pieces)
        return pa.Table.from_batches([batch for stream in streams for batch in stream], schema)

    def close(self, keep: bool) -> None:
        self._pieces = []
