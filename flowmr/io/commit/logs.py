"""Logs: the files in which a worker leaves its encoded output, until its place is known.

Only the driver learns the order of the splits, and so where a fragment belongs. A worker therefore
writes fragments to a new file of its own, and sends the driver their extents. A log is complete
once it is described, and is deleted as soon as it has been copied, so it seldom reaches the disk.
No checkpoint names one.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any, NamedTuple, cast

from flowmr.batch import Batch
from flowmr.io.commit.encoder import EncodedPart, Encoder
from flowmr.io.commit.staging import Permit
from flowmr.operators.context import Context
from flowmr.structs import struct

# Less than this costs the driver more to describe and hand out than to write.
SMALL_BYTES = 64 << 10
LOG_BYTES = 32 << 20

# The name of a file in the staging directory, an offset in it, and a length.
Extent = tuple[str, int, int]


class LoggedPart(NamedTuple):
    """An `EncodedPart` whose fragments hold extents of one log in place of their bytes."""

    reducer: int | None
    records: int
    fragments: list[tuple[str, Any, Extent]]
    log: str


@struct(frozen=True)
class LoggingCollector:
    """The collector of a file sink whose workers see its staging directory."""

    encoder: Encoder
    permit: Permit
    # A log is described once it holds this many bytes, or its split ends.
    log_bytes: int

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, partition: int | None, /
    ) -> AsyncIterator[EncodedPart | LoggedPart]:
        total, log = 0, None
        async with aclosing(cast(Any, self.encoder(batches, context, partition))) as parts:
            async for part in parts:
                total += sum(len(fragment.data) for fragment in part.fragments)
                if total < SMALL_BYTES:
                    yield part
                    continue
                log = log or _Log(self.permit, part.reducer)
                log.append(part)
                if log.size >= self.log_bytes:
                    yield log.describe()
                    log = None
        if log:
            yield log.describe()


class _Log:
    def __init__(self, permit: Permit, reducer: int | None) -> None:
        self.size = 0
        self._permit, self._reducer = permit, reducer
        self._name = f"log-{os.urandom(8).hex()}"
        self._records = 0
        self._fragments: list[tuple[str, Any, Extent]] = []

    def append(self, part: EncodedPart) -> None:
        self._records += part.records
        with self._permit.held(), open(self._permit / self._name, "ab") as file:
            for directory, schema, data in part.fragments:
                self._fragments.append((directory, schema, (self._name, self.size, len(data))))
                self.size += file.write(data)

    def describe(self) -> LoggedPart:
        return LoggedPart(self._reducer, self._records, self._fragments, self._name)
