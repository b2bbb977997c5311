"""A writer's work in the workers: records become compressed bytes, ready to append to a file.

A worker sees only its own split, so it cannot know the columns of the whole output. It marks each
piece with the piece's own *shape*, and the driver, which sees them in order, settles on one.
"""

from __future__ import annotations

import io
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

from flowmr.batch import Batch, Records
from flowmr.errors import OutputError, format_location, short_repr, translate_errors
from flowmr.io.commit.partition_by import partition
from flowmr.io.files.compression import compress, open_decompressed
from flowmr.operators.context import Context

PART_BYTES = 1 << 20


class OutputFormat(ABC):
    """How records are spelled. It travels to the workers, and holds no state."""

    extension: str
    # Pieces laid end to end are already a file. If not, `seal` makes one of them.
    appendable = True
    # What the user's arguments say of the shape before any record is seen. Shapes are plain data.
    shape: Any = None

    @abstractmethod
    def encode(self, records: Records) -> tuple[Any, bytes]:
        """The shape and the bytes of one or more records, or an OutputError."""

    def settle(self, known: Any, shape: Any) -> Any:
        """The output's shape once a piece of another shape has joined it, or an OutputError."""
        return known

    def conform(self, data: bytes, shape: Any, known: Any) -> bytes:
        """A piece's bytes as they would be in the output's shape."""
        return data

    def header(self, known: Any) -> bytes:
        return b""

    def seal(self, staged: BinaryIO, final: BinaryIO, known: Any) -> None:
        """Write the file that the pieces in `staged` make. Only for a format not `appendable`."""
        raise NotImplementedError


class Fragment(NamedTuple):
    # "" or "name=value/", for each partition column.
    directory: str
    shape: Any
    data: bytes


class EncodedPart(NamedTuple):
    share: int | None
    records: int
    fragments: list[Fragment]


@dataclass(frozen=True)
class Encoder:
    """The collector of every file writer."""

    action: str
    format: OutputFormat
    compression: str = ""
    partition_by: tuple[str, ...] = ()
    # Someone may be watching the output, so no batch waits for the next.
    eager: bool = False
    # Each share is the part of its own number, however large. One that sends nothing has none.
    numbered: bool = False

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, share: int | None, /
    ) -> AsyncIterator[EncodedPart]:
        held = _Held()
        async for batch in first_alone(batches):
            held.add(len(batch), self._pieces(batch))
            if self.eager or held.size >= PART_BYTES:
                yield held.part(share, self.compression)
                held = _Held()
        if held.records:
            yield held.part(share, self.compression)

    def reconcile(self, piece: Fragment, known: Any) -> tuple[Any, bytes]:
        """In the driver: the output's shape with this piece in it, and the bytes to append."""
        if known is None or piece.shape == known:
            return piece.shape, piece.data
        try:
            known = self.format.settle(known, piece.shape)
        except OutputError as error:
            raise OutputError(f"{self.action}: {error}") from None
        data = piece.data
        if self.compression:
            data = open_decompressed(io.BytesIO(data), self.compression).read()
        return known, compress(self.format.conform(data, piece.shape, known), self.compression)

    def header(self, known: Any) -> bytes:
        """A file's first bytes. Compressed, they make even an empty file valid."""
        return compress(self.format.header(known), self.compression)

    def _pieces(self, batch: Batch) -> list[Fragment]:
        try:
            return self._encode(batch.records)
        except OutputError as error:
            raise self._blame(batch, error) from error.__cause__

    def _encode(self, records: Records) -> list[Fragment]:
        # Spelling a record runs its own code, such as `__str__`, which may raise anything.
        with translate_errors(OutputError):
            groups = partition(records, self.partition_by) if self.partition_by else [("", records)]
            return [Fragment(directory, *self.format.encode(rows)) for directory, rows in groups]

    def _blame(self, batch: Batch, error: OutputError) -> OutputError:
        """The error of the first record that spoils the batch, with its place in the input."""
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


async def first_alone(batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
    """The batches that hold records, with the very first record in a batch of its own.

    That record may decide the columns, and where its batch happens to end must not.
    """
    begun = False
    async for batch in batches:
        if not begun and len(batch) > 1:
            yield batch.slice(0, 1)
            yield batch.slice(1, len(batch))
        elif len(batch):
            yield batch
        begun = begun or len(batch) > 0


class _Held:
    """Encoded records that wait to fill a part. Neighbours of one shape become one piece."""

    def __init__(self) -> None:
        self.records = 0
        self.size = 0
        self._runs: defaultdict[str, list[tuple[Any, list[bytes]]]] = defaultdict(list)

    def add(self, records: int, pieces: list[Fragment]) -> None:
        self.records += records
        for directory, shape, data in pieces:
            runs = self._runs[directory]
            if not runs or runs[-1][0] != shape:
                runs.append((shape, []))
            runs[-1][1].append(data)
            self.size += len(data)

    def part(self, share: int | None, compression: str) -> EncodedPart:
        pieces = [
            Fragment(directory, shape, compress(b"".join(chunks), compression))
            for directory, runs in self._runs.items()
            for shape, chunks in runs
        ]
        return EncodedPart(share, self.records, pieces)
