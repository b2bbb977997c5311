"""The collector that passes records on as they are."""

from collections.abc import Iterable

from flowmr.batch import Batch
from flowmr.operators.context import Context
from flowmr.operators.protocols import Operator
from flowmr.operators.sync_core import Stateless, SyncCollector
from flowmr.structs import struct


@struct(frozen=True)
class Gather(SyncCollector):
    """Its parts are the batches themselves, up to `limit` records of each split."""

    limit: int | None = None

    def operator(self, context: Context, partition: int | None) -> Operator[Batch]:
        return Stateless(lambda batch: (batch,)) if self.limit is None else _Head(self.limit)


class _Head(Operator[Batch]):
    def __init__(self, limit: int) -> None:
        self._left = limit

    def process(self, batch: Batch) -> Iterable[Batch]:
        head = batch.slice(0, self._left)
        self._left -= len(batch)
        self.done = self._left <= 0
        return (head,)
