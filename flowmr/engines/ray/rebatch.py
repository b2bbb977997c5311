"""Cuts batches to a fixed size, so that a task that Ray runs again gives the same bytes.

Python steps size their batches by the time that they take, which differs from run to run.
"""

from __future__ import annotations

from collections.abc import AsyncIterator

from flowmr.batch import Batch, Location
from flowmr.operators.memory.budget import estimate_bytes

_ROWS = 4096
# Large records are passed on sooner, wherever their batch happened to end.
_BYTES = 16 << 20


async def rebatch(batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
    """The same records, with each run of lists cut into lists of one length."""
    pending = _Pending()
    try:
        async for batch in batches:
            if pending.rows and (pending.bytes > _BYTES or not isinstance(batch.records, list)):
                yield pending.take()
            if not isinstance(batch.records, list):
                yield batch
                continue
            while pending.rows + len(batch) >= _ROWS:
                cut = _ROWS - pending.rows
                pending.add(batch.slice(0, cut))
                batch = batch.slice(cut, len(batch))
                yield pending.take()
            pending.add(batch)
    except Exception:
        if pending.rows:
            yield pending.take()
        raise
    if pending.rows:
        yield pending.take()


class _Pending:
    def __init__(self) -> None:
        self.rows = self.bytes = 0
        self._batches: list[Batch] = []

    def add(self, batch: Batch) -> None:
        self._batches.append(batch)
        self.rows += len(batch)
        self.bytes += estimate_bytes(batch.records)

    def take(self) -> Batch:
        origins = [(len(batch), batch.origin) for batch in self._batches]
        records = [record for batch in self._batches for record in batch.objects()]
        self._batches, self.rows, self.bytes = [], 0, 0

        def origin(row: int) -> Location | None:
            for rows, its_origin in origins:
                if row < rows:
                    return its_origin(row)
                row -= rows
            return None

        return Batch(records, origin)
