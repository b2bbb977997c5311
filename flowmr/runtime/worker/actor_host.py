"""What the actors of one worker share. Actor `n` of any kind lives on worker `n % workers`."""

from __future__ import annotations

from collections.abc import AsyncIterator, Hashable

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.channels.queue import Receiver, Sender
from flowmr.channels.router import Router
from flowmr.kernels._native import sample_sizes
from flowmr.operators.context import Context
from flowmr.runtime.meters import ActorId, Meters, Stopwatch
from flowmr.runtime.task_scope import TaskScope

# A channel holds no more bytes than this, even if that is few records.
_CHANNEL_BYTES = 2 << 20


class ActorHost:
    def __init__(self, context: Context, router: Router) -> None:
        self.context = context
        self.router = router
        self.meters = Meters()
        # The actors that outlive a task: partitioners, reducers, and those of a `Job`.
        self.scope = TaskScope()

    def local(self, count: int) -> range:
        """The numbers, out of `count` actors, of those that live here."""
        return range(self.context.worker, count, self.context.workers)

    def stopwatch(self, stage: str, kind: str, number: int) -> Stopwatch:
        return Stopwatch(self.meters, ActorId(stage, kind, number))

    def connect(self, group: Hashable, number: int, copies: bool = False) -> BatchSender:
        """A sender to the actor that listens as `(group, number)`.

        With `copies`, batches are encoded even for an actor in this process, so it gets its own.
        """
        worker = number % self.context.workers
        sender = self.router.connect(worker, (group, number), self.context.options.buffer)
        return BatchSender(sender, encode=copies or worker != self.context.worker)


class BatchSender:
    """Sends batches to one actor, encoding them if it lives in another process."""

    def __init__(self, sender: Sender[Batch | Block], encode: bool = False) -> None:
        self.sender = sender
        self._encode = encode

    async def send(self, batch: Batch, watch: Stopwatch) -> None:
        await watch.wait_for_room(self.sender)
        self.push(batch)

    def push(self, batch: Batch) -> None:
        item = Block.of(batch) if self._encode else batch
        nbytes = len(item.data) if isinstance(item, Block) else sum(sample_sizes(batch.records))
        self.sender.push(item, max(len(batch), self.sender.capacity * nbytes // _CHANNEL_BYTES))


async def receive_batches(
    receiver: Receiver[Batch | Block], watch: Stopwatch
) -> AsyncIterator[Batch]:
    """What `BatchSender`s send to an actor, decoded and counted."""
    async for item in watch.receive(receiver):
        batch = item.decode() if isinstance(item, Block) else item
        watch.count(batch)
        yield batch
