"""The worker's half of storing a stage's output: it writes the blocks, and reports where."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from time import monotonic
from typing import Any, cast

from flowmr.block import Block
from flowmr.operators.storage.stored_block import AnyBlock, BlockWriter
from flowmr.structs import struct

# Fewer bytes than this cost less in a message than in a file.
_SMALLEST_WRITE = 32 << 10
# Blocks are written once they hold this much.
_WRITE_BYTES = 256 << 10
# The driver hears of blocks once they hold this much, or have waited this long.
_REPORT_BYTES = 64 << 20
_REPORT_SECONDS = 0.5


@struct(frozen=True)
class Note:
    """A collector's part that the driver needs to read, so it is passed on and not stored."""

    value: Any


@struct(frozen=True)
class StoreParts:
    """Turns a collector's parts into lists of blocks, most of which are only descriptions."""

    writer: BlockWriter
    # Someone may be waiting for the records, so no block waits for the next.
    eager: bool = False

    async def __call__(
        self, parts: AsyncIterator[Any], partition: int | None
    ) -> AsyncIterator[list[AnyBlock] | Note]:
        unwritten, written = list[Block](), list[AnyBlock]()
        unwritten_bytes = unreported_bytes = 0
        report_at = monotonic() + _REPORT_SECONDS
        async with aclosing(cast(Any, parts)):
            async for part in parts:
                if isinstance(part, Note):
                    yield part
                    continue
                unwritten.append(block := Block.of(part, partition))
                unwritten_bytes += len(block.data)
                unreported_bytes += len(block.data)
                report = self.eager or unreported_bytes >= _REPORT_BYTES or monotonic() > report_at
                if report or unwritten_bytes >= _WRITE_BYTES:
                    written += self._write(unwritten)
                    unwritten, unwritten_bytes = [], 0
                    if report or isinstance(written[-1], Block):
                        yield written
                        written, unreported_bytes = [], 0
                        report_at = monotonic() + _REPORT_SECONDS
        if written or unwritten:
            yield [*written, *self._write(unwritten)]

    def _write(self, blocks: list[Block]) -> list[AnyBlock]:
        """Blocks that no file takes are sent whole. The driver keeps them, or says why not."""
        if sum(len(block.data) for block in blocks) >= _SMALLEST_WRITE:
            with suppress(OSError):
                return list(self.writer.write(blocks))
        return list(blocks)
