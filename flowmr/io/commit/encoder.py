"""A writer's work in the workers: records become compressed bytes, ready to append to a file.

A worker sees only its own split, so it cannot know the columns of the whole output. Each fragment
of output carries its own schema, and the driver, which sees the fragments in order, merges them.
"""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

from flowmr.batch import Batch, Records
from flowmr.errors import OutputError, format_location, short_repr, translate_errors
from flowmr.io.commit.buckets import format_chunk_header
from flowmr.io.commit.partition_by import DirectoryNamer, RowGroups
from flowmr.io.files.compression import compress, open_decompressed
from flowmr.kernels._native import Vector, format_lines
from flowmr.operators.context import Context
from flowmr.operators.protocols import Operator
from flowmr.operators.records import objects, take, vectorise
from flowmr.operators.sync_core import SyncCollector
from flowmr.structs import struct

PART_BYTES = 1 << 20
# With `partition_by` a part is larger, if memory allows, since it is cut into many fragments.
_PARTITIONED_BYTES = 16 << 20
_MEMORY_DIVISOR = 8
# What a row takes in memory, besides its bytes, while it is grouped by directory.
ROW_OVERHEAD = 96
# A part with rows for more directories than this sends them to buckets.
FEW_DIRECTORIES = 64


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

    def regroup(self, data: bytes, schema: Any, groups: RowGroups) -> Iterator[bytes]:
        """The bytes of each group's rows, for `partition_by`. By default a row is a line."""
        rows = objects(take(vectorise(self.split_rows(data, len(groups.order))), groups.order))
        for start, stop in pairwise(groups.bounds):
            yield b"\n".join(rows[start:stop]) + b"\n"

    def split_rows(self, data: bytes, count: int) -> list[bytes]:
        """Each of the `count` rows, without its line feed."""
        return data.split(b"\n")[:-1]

    def finalize(self, staged: BinaryIO, stop: int, final: BinaryIO, known: Any) -> None:
        """If it is not `appendable`: make a file from the fragments in `staged`, up to `stop`."""
        raise NotImplementedError

    def join(self, paths: Sequence[str], final: BinaryIO) -> None:
        """Make one file from several that `finalize` made with the same schema."""
        raise NotImplementedError


class Fragment(NamedTuple):
    """Some encoded records that have one schema and go to one directory."""

    # "", or "name=value/" for each partition column, or a bucket, whose chunk `data` then is.
    directory: str
    schema: Any
    data: bytes


class EncodedPart(NamedTuple):
    """What a worker sends to the sink."""

    # The reducer that the records come from, if any.
    reducer: int | None
    records: int
    fragments: list[Fragment]


@struct(frozen=True)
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
    # The sink takes buckets, as well as directories.
    buckets: bool = False

    def operator(self, context: Context, partition: int | None) -> Operator[EncodedPart]:
        return _EncodingOperator(self, context, partition)

    def reconcile(self, fragment: Fragment, known: Any) -> tuple[Any, bytes]:
        """In the driver: the output's schema with this fragment in it, and the bytes to append."""
        known = self.merge(known, fragment.schema)
        return known, self.conform(fragment.data, fragment.schema, known)

    def merge(self, known: Any, schema: Any) -> Any:
        if known is None or schema == known:
            return schema
        try:
            return self.format.merge_schema(known, schema)
        except OutputError as error:
            raise OutputError(f"{self.action}: {error}") from None

    def conform(self, data: bytes, schema: Any, known: Any) -> bytes:
        if schema == known:
            return data
        if self.compression:
            data = open_decompressed(io.BytesIO(data), self.compression).read()
        return compress(self.format.conform(data, schema, known), self.compression)

    def format_header(self, known: Any) -> bytes:
        """A file's first bytes. Compressed, they make even an empty file valid."""
        return compress(self.format.format_header(known), self.compression)

    def name_part(self, number: int) -> str:
        return f"part-{number:05}{self.format.extension}{self.compression}"


class _Run(NamedTuple):
    """Neighbouring batches with one schema."""

    schema: Any
    chunks: list[bytes]
    # With `partition_by`, one for each row.
    directories: list[str]


class _EncodingOperator(Operator[EncodedPart]):
    def __init__(self, encoder: Encoder, context: Context, reducer: int | None) -> None:
        self._encoder, self._reducer = encoder, reducer
        self._namer: DirectoryNamer | None = None
        self._part_bytes = 0 if encoder.eager else PART_BYTES
        if names := encoder.partition_by:
            self._namer = context.cached((DirectoryNamer, names), lambda: DirectoryNamer(names))
            self._part_bytes = min(_PARTITIONED_BYTES, context.memory // _MEMORY_DIVISOR)
        self._runs: list[_Run] = []
        self._records = self._size = 0
        self._begun = False

    def process(self, batch: Batch) -> Iterator[EncodedPart]:
        # The first record alone decides the columns, so they do not depend on where batches end.
        pieces = [batch] if self._begun else [batch.slice(0, 1), batch.slice(1, len(batch))]
        for piece in filter(None, pieces):
            self._begun = True
            try:
                directories, schema, data = self._encode(piece.records)
            except OutputError as error:
                raise self._locate_error(piece, error) from error.__cause__
            if not self._runs or self._runs[-1].schema != schema:
                self._runs.append(_Run(schema, [], []))
            self._runs[-1].chunks.append(data)
            self._runs[-1].directories.extend(directories)
            self._records += len(piece)
            self._size += len(data) + ROW_OVERHEAD * len(directories)
            if self._size >= self._part_bytes:
                yield from self.flush()

    def flush(self) -> list[EncodedPart]:
        runs, records = self._runs, self._records
        self._runs, self._records, self._size = [], 0, 0
        with translate_errors(OutputError):
            fragments = [fragment for run in runs for fragment in self._make_fragments(run)]
        return [EncodedPart(self._reducer, records, fragments)] if records else []

    def _encode(self, records: Records) -> tuple[list[str], Any, bytes]:
        # Encoding a record runs its own code, such as `__str__`, which may raise anything.
        with translate_errors(OutputError):
            directories = self._namer.find_directories(records) if self._namer else []
            return directories, *self._encoder.format.encode(records)

    def _make_fragments(self, run: _Run) -> Iterator[Fragment]:
        encoder, data = self._encoder, b"".join(run.chunks)
        distinct = set(run.directories)
        if len(distinct) <= 1:
            yield Fragment("".join(distinct), run.schema, compress(data, encoder.compression))
        elif len(distinct) <= FEW_DIRECTORIES or not encoder.buckets:
            groups = RowGroups.of(run.directories)
            parted = encoder.format.regroup(data, run.schema, groups)
            for directory, rows in zip(groups.labels, parted, strict=True):
                yield Fragment(directory, run.schema, compress(rows, encoder.compression))
        else:
            assert self._namer
            groups = RowGroups.of(self._namer.find_buckets(run.directories))
            parted = encoder.format.regroup(data, run.schema, groups)
            directories = Vector.from_list(run.directories)
            assert directories is not None
            for bucket, rows, ends in zip(
                groups.labels, parted, pairwise(groups.bounds), strict=True
            ):
                where = format_lines(directories.take(groups.order.slice(*ends)))
                assert where is not None, "line ends are escaped in a directory's name"
                header = format_chunk_header(run.schema, where, len(rows))
                yield Fragment(bucket, run.schema, header + rows)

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
            f"{self._encoder.action} cannot write a record{source}\n"
            f"  record: {record:.300}\n  {error}"
        )
