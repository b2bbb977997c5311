"""The collector that passes records on as they are."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from flowmr.batch import Batch
from flowmr.operators.context import Context


@dataclass(frozen=True)
class Gather:
    """Its parts are the batches themselves, up to `most` records of a split."""

    most: int | None = None

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, share: int | None, /
    ) -> AsyncIterator[Batch]:
        left = self.most
        async for batch in batches:
            if left is None:
                yield batch
                continue
            yield batch.slice(0, left)
            left -= len(batch)
            if left <= 0:
                return
