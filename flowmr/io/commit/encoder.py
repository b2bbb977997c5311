"""A writer's work in the workers: records become compressed bytes, ready to append to a file.

A worker sees only its own split, so it cannot know the columns of the whole output. Each fragment
of output carries its own schema, and the driver, which sees the fragments in order, merges them.
"""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from flowmr.batch import Batch, Records
from flowmr.errors import OutputError, format_location, short_repr, translate_errors
from flowmr.io.commit.partition_by import group_by_directory
from flowmr.io.files.compression import compress, open_decompressed
from flowmr.operators.context import Context
from flowmr.operators.protocols import Operator
from flowmr.operators.sync_core import SyncCollector

PART_BYTES = 1 << 20


class OutputFormat(ABC):
    """How records are encoded. It is pickled and sent to the workers, and holds no state."""

    extension: str
    # Its fragments, end to end, are already a valid file. If not, `finalize` makes the file.
    appendable = True
    # The schema that the user's arguments give, if any. A schema is any plain data, such as the
    # names of the columns, or None for a format that has no columns.
    schema: Any = None

    @abstractmethod
    def encode(self, records: Records) -> tuple[Any, bytes]:
        """The schema and the bytes of one or more records. May raise OutputError."""

    def merge_schema(self, known: Any, schema: Any) -> Any:
        """The output's schema once it has a fragment with another. May raise OutputError."""
        return known

    def conform(self, data: bytes, schema: Any, known: Any) -> bytes:
        """A fragment's bytes, rewritten to fit the output's schema, which is `known`."""
        return data

    def format_header(self, known: Any) -> bytes:
        return b""

    def finalize(self, staged: BinaryIO, final: BinaryIO, known: Any) -> None:
        """Make a file from the fragments in `staged`. Only called if it is not `appendable`."""
        raise NotImplementedError


class Fragment(NamedTuple):
    """Some encoded records that have one schema and go to one directory."""

    # "" or "name=value/", for each partition column.
    directory: str
    schema: Any
    data: bytes


class EncodedPart(NamedTuple):
    """What a worker sends to the sink."""

    # The reducer that the records come from, if any.
    reducer: int | None
    records: int
    fragments: list[Fragment]


@dataclass(frozen=True)
class Encoder(SyncCollector):
    """The collector of every writer: the half of its sink that runs in the workers."""

    action: str
    format: OutputFormat
    compression: str = ""
    partition_by: tuple[str, ...] = ()
    # Someone may be watching the output, so no batch waits for the next.
    eager: bool = False
    # As in Hadoop, reducer N writes part N, however large. One that sends nothing has no part.
    numbered: bool = False

    def operator(self, context: Context, partition: int | None) -> Operator[EncodedPart]:
        return _EncodingOperator(self, partition)

    def reconcile(self, fragment: Fragment, known: Any) -> tuple[Any, bytes]:
        """In the driver: the output's schema with this fragment in it, and the bytes to append."""
        if known is None or fragment.schema == known:
            return fragment.schema, fragment.data
        try:
            known = self.format.merge_schema(known, fragment.schema)
        except OutputError as error:
            raise OutputError(f"{self.action}: {error}") from None
        data = fragment.data
        if self.compression:
            data = open_decompressed(io.BytesIO(data), self.compression).read()
        return known, compress(self.format.conform(data, fragment.schema, known), self.compression)

    def format_header(self, known: Any) -> bytes:
        """A file's first bytes. Compressed, they make even an empty file valid."""
        return compress(self.format.format_header(known), self.compression)

    def encode_batch(self, batch: Batch) -> list[Fragment]:
        try:
            return self._encode(batch.records)
        except OutputError as error:
            raise self._locate_error(batch, error) from error.__cause__

    def _encode(self, records: Records) -> list[Fragment]:
        # Encoding a record runs its own code, such as `__str__`, which may raise anything.
        with translate_errors(OutputError):
            groups = (
                group_by_directory(records, self.partition_by)
                if self.partition_by
                else [("", records)]
            )
            return [Fragment(directory, *self.format.encode(rows)) for directory, rows in groups]

    def _locate_error(self, batch: Batch, error: OutputError) -> OutputError:
        """Bisect to the first record that cannot be encoded, and give an error that names it."""
        good, bad = 0, len(batch)
        while bad - good > 1:
            middle = (good + bad) // 2
            try:
                self._encode(batch.slice(0, middle).records)
                good = middle
            except OutputError as earlier:
                bad, error = middle, earlier
        origin = batch.origin(good)
        source = f" from {format_location(*origin)}" if origin else ""
        record = short_repr(batch.slice(good, bad).objects()[0])
        return OutputError(
            f"{self.action} cannot write a record{source}\n  record: {record:.300}\n  {error}"
        )


class _EncodingOperator(Operator[EncodedPart]):
    def __init__(self, encoder: Encoder, reducer: int | None) -> None:
        self._encoder, self._reducer = encoder, reducer
        self._buffer = _PartBuffer()
        self._begun = False

    def process(self, batch: Batch) -> Iterator[EncodedPart]:
        # The first record alone decides the columns, so they do not depend on where batches end.
        pieces = [batch] if self._begun else [batch.slice(0, 1), batch.slice(1, len(batch))]
        for piece in filter(None, pieces):
            self._begun = True
            self._buffer.add(len(piece), self._encoder.encode_batch(piece))
            if self._encoder.eager or self._buffer.size >= PART_BYTES:
                yield from self.flush()

    def flush(self) -> list[EncodedPart]:
        buffer, self._buffer = self._buffer, _PartBuffer()
        return (
            [buffer.make_part(self._reducer, self._encoder.compression)] if buffer.records else []
        )


class _PartBuffer:
    """Collects fragments until they fill a part. Neighbours with one schema are joined."""

    def __init__(self) -> None:
        self.records = 0
        self.size = 0
        self._runs: defaultdict[str, list[tuple[Any, list[bytes]]]] = defaultdict(list)

    def add(self, records: int, fragments: list[Fragment]) -> None:
        self.records += records
        for directory, schema, data in fragments:
            runs = self._runs[directory]
            if not runs or runs[-1][0] != schema:
                runs.append((schema, []))
            runs[-1][1].append(data)
            self.size += len(data)

    def make_part(self, reducer: int | None, compression: str) -> EncodedPart:
        fragments = [
            Fragment(directory, schema, compress(b"".join(chunks), compression))
            for directory, runs in self._runs.items()
            for schema, chunks in runs
        ]
        return EncodedPart(reducer, self.records, fragments)
