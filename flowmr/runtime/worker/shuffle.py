"""The actors on either side of a shuffle: partitioners, and the reducers that they send to."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from flowmr.batch import Batch
from flowmr.block import name_step_in_errors
from flowmr.channels.queue import Receiver, channel
from flowmr.operators.memory.materialize import Materialize
from flowmr.operators.memory.shuffle_buffer import ShuffleBuffer
from flowmr.operators.protocols import Exchange, Reducer
from flowmr.operators.records import split_large
from flowmr.runtime.messages import ToReducers
from flowmr.runtime.meters import Stopwatch
from flowmr.runtime.worker.actor_host import ActorHost, BatchSender, receive_batches


class ShuffleWriter:
    """One mapper's way into an exchange: its combiner, a buffer, then a partitioner actor."""

    def __init__(
        self, host: ActorHost, outlet: ToReducers, exchange: Exchange, watch: Stopwatch
    ) -> None:
        self._host, self._outlet = host, outlet
        self._combiner = exchange.combiner(host.context, outlet.side)
        self._route = exchange.route(host.context)
        destinations = 1 if isinstance(exchange, Materialize) else outlet.reducers
        self._buffer = ShuffleBuffer(host.context.options, destinations, by_split=outlet.eager)
        # A channel to each reducer that has had anything.
        self._reducers: dict[int, BatchSender] = {}
        # A combiner gives its batches lazily, so only one split at a time may be inside it.
        self._combiner_lock = asyncio.Lock()
        sender, inbox = channel(host.context.options.buffer)  # type: ignore[var-annotated]
        self._partitioner = BatchSender(sender)
        host.scope.spawn(self._run_partitioner(inbox, watch))

    async def write(self, batches: AsyncIterator[Batch], watch: Stopwatch) -> None:
        async for batch in batches:
            batch.side = self._outlet.side
            async with self._combiner_lock:
                await self._send(self._combiner.add(batch), watch)
        if self._outlet.eager:
            await self.flush(watch)

    async def flush(self, watch: Stopwatch) -> None:
        """Return when the reducers have taken in all that this mapper has made."""
        async with self._combiner_lock:
            await self._send(self._combiner.flush(), watch)
            for batch in self._buffer.flush():
                await self._partitioner.send(batch, watch)
            watch.stop()
            await self._partitioner.sender.settle()
            for each in self._reducers.values():
                await each.sender.settle()

    async def _send(self, batches: Iterable[Batch], watch: Stopwatch) -> None:
        for batch in batches:
            if batch:
                batch.side = self._outlet.side
                for ready in self._buffer.add(batch):
                    await self._partitioner.send(ready, watch)

    async def _run_partitioner(self, inbox: Receiver[Any], watch: Stopwatch) -> None:
        with name_step_in_errors(watch.stage):
            async for batch in receive_batches(inbox, watch):
                for reducer, part in self._divide(batch):
                    if reducer not in self._reducers:
                        self._reducers[reducer] = self._host.connect(self._outlet.exchange, reducer)
                    await self._reducers[reducer].send(part, watch)

    def _divide(self, batch: Batch) -> Iterator[tuple[int, Batch]]:
        """Each reducer's rows. One that gets far more than its share gets them in pieces."""
        count = self._outlet.reducers
        for reducer, part in self._route(batch, count):
            if len(part) * count <= 2 * len(batch):
                yield reducer, part
                continue
            start = 0
            for piece in split_large(part.records):
                yield reducer, part.slice(start, start := start + len(piece))


async def run_reducer(reducer: Reducer, inbox: Receiver[Any], watch: Stopwatch) -> None:
    async for batch in receive_batches(inbox, watch):
        reducer.add(batch)
