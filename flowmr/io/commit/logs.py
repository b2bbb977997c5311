"""Logs: the files in which a worker leaves its encoded output, until its place is known.

Only the driver learns the order of the splits, and so where a fragment belongs. A worker therefore
writes fragments to a new file of its own, and sends the driver their extents. A log is complete
once it is described. On one machine it is deleted as soon as it has been copied, so it seldom
reaches the disk. No checkpoint names one.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import aclosing
from functools import cache
from typing import Any, NamedTuple, cast

from flowmr.batch import Batch
from flowmr.io.commit.encoder import EncodedPart, Encoder
from flowmr.io.commit.stores import Extent, Store
from flowmr.operators.context import Context
from flowmr.structs import struct

# Less than this costs the driver more to describe and hand out than to write.
SMALL_BYTES = 64 << 10
LOG_BYTES = 32 << 20

# A `Fragment` with an extent in place of its bytes.
LoggedFragment = tuple[str, Any, Extent]


class LoggedPart(NamedTuple):
    """An `EncodedPart` whose fragments hold extents of one log in place of their bytes."""

    reducer: int | None
    records: int
    fragments: list[LoggedFragment]
    log: str


@struct(frozen=True)
class LoggingCollector:
    """The collector of a file sink whose workers write to a store."""

    encoder: Encoder
    store: Store
    # A log is described once it holds this many bytes, or its split ends.
    log_bytes: int
    # The worker may be on a machine that cannot reach the store. It then sends the bytes.
    probes: bool = False

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, partition: int | None, /
    ) -> AsyncIterator[EncodedPart | LoggedPart]:
        is_reachable = cache(lambda: not self.probes or self.store.is_reachable())
        total, log = 0, None
        async with aclosing(cast(Any, self.encoder(batches, context, partition))) as parts:
            async for part in parts:
                total += sum(len(fragment.data) for fragment in part.fragments)
                if total < SMALL_BYTES or not is_reachable():
                    yield part
                    continue
                log = log or Log(self.store)
                log.append(part)
                if log.size >= self.log_bytes:
                    yield log.describe(partition)
                    log = None
        if log:
            yield log.describe(partition)


class Log:
    def __init__(self, store: Store) -> None:
        self.size = 0
        self._store = store
        self._name = f"log-{os.urandom(8).hex()}"
        self._records = 0
        self._fragments: list[LoggedFragment] = []
        self._unwritten: list[bytes] = []

    def append(self, part: EncodedPart) -> list[LoggedFragment]:
        """Gives the part's fragments. Their extents can be read after `flush` or `describe`."""
        first = len(self._fragments)
        self._records += part.records
        for directory, schema, data in part.fragments:
            self._fragments.append((directory, schema, (self._name, self.size, len(data))))
            self._unwritten.append(data)
            self.size += len(data)
        if self._store.appendable:
            self.flush()
        return self._fragments[first:]

    def flush(self) -> None:
        if self._unwritten:
            self._store.write_log(self._name, self._unwritten)
            self._unwritten = []

    def describe(self, reducer: int | None) -> LoggedPart:
        self.flush()
        return LoggedPart(reducer, self._records, self._fragments, self._name)
