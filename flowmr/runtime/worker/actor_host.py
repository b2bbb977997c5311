"""What the actors of one worker share. Actor `n` of any kind lives on worker `n % workers`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Coroutine, Hashable
from typing import Any

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.channels.queue import Receiver, Sender
from flowmr.channels.router import Router
from flowmr.operators.context import Context
from flowmr.runtime.meters import Actor, Meters, Stopwatch

# However few its records, a channel between processes holds no more than this.
_CHANNEL_BYTES = 2 << 20


class ActorHost:
    def __init__(self, context: Context, post: Router) -> None:
        self.context = context
        self.post = post
        self.meters = Meters()
        # The first error of an actor that no call is waiting for.
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._actors: dict[asyncio.Task[None], Hashable] = {}

    def local(self, count: int) -> range:
        """The numbers, out of `count` actors, of those that live here."""
        return range(self.context.worker, count, self.context.workers)

    def stopwatch(self, stage: str, kind: str, number: int) -> Stopwatch:
        return Stopwatch(self.meters, Actor(stage, kind, number))

    def wire(self, group: Hashable, number: int, copies: bool = False) -> Wire:
        """A way to the actor that listens as `(group, number)`. `copies` encodes even to here."""
        worker = number % self.context.workers
        sender = self.post.connect(worker, (group, number), self.context.options.buffer)
        return Wire(sender, encode=copies or worker != self.context.worker)

    def spawn(self, group: Hashable, actor: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(actor)
        self._actors[task] = group
        task.add_done_callback(self._on_exit)
        return task

    async def stop(self, group: Hashable | None = None) -> None:
        """Cancel a group of actors, or all of them."""
        tasks = [task for task, its in self._actors.items() if group in (None, its)]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _on_exit(self, task: asyncio.Task[None]) -> None:
        del self._actors[task]
        error = None if task.cancelled() else task.exception()
        if error and not self.failure.done():
            self.failure.set_result(error)


class Wire:
    """Sends batches to one actor, encoding them if it lives in another process."""

    def __init__(self, sender: Sender[Batch | Block], encode: bool = False) -> None:
        self.sender = sender
        self._encode = encode

    async def send(self, batch: Batch, watch: Stopwatch) -> None:
        await watch.wait_for_room(self.sender)
        self.push(batch)

    def push(self, batch: Batch) -> None:
        if self._encode:
            block = Block.of(batch)
            by_size = self.sender.capacity * len(block.data) // _CHANNEL_BYTES
            self.sender.push(block, max(block.count, by_size))
        else:
            self.sender.push(batch, len(batch))


async def arrivals(receiver: Receiver[Batch | Block], watch: Stopwatch) -> AsyncIterator[Batch]:
    """The batches that wires bring to an actor."""
    async for item in watch.receive(receiver):
        batch = item.decode() if isinstance(item, Block) else item
        watch.count(batch)
        yield batch
