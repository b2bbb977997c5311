"""The actors on either side of a shuffle: partitioners, and the reducers that they send to."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

from flowmr.batch import Batch
from flowmr.block import name_step_in_errors
from flowmr.channels.queue import Receiver, channel
from flowmr.operators.protocols import Exchange, Reducer
from flowmr.runtime.meters import Stopwatch
from flowmr.runtime.tasks import ToReducers
from flowmr.runtime.worker.actor_host import ActorHost, Wire, arrivals


class Partitioner:
    """One mapper's way into an exchange: its combiner, then an actor that routes."""

    def __init__(
        self, station: ActorHost, outlet: ToReducers, exchange: Exchange, watch: Stopwatch
    ) -> None:
        self._outlet = outlet
        self._combiner = exchange.combiner(station.context, outlet.side)
        self._route = exchange.route(station.context)
        self._wires = [station.wire(outlet.exchange, n) for n in range(outlet.reducers)]
        # A combiner gives its batches lazily, so only one split at a time may be inside it.
        self._turn = asyncio.Lock()
        sender, inbox = channel(station.context.options.buffer)  # type: ignore[var-annotated]
        self._intake = Wire(sender)
        self._watch = watch
        station.spawn(outlet.exchange, self._partition(inbox))

    async def consume(self, batches: AsyncIterator[Batch], watch: Stopwatch) -> None:
        async for batch in batches:
            batch.side = self._outlet.side
            async with self._turn:
                await self._pass_on(self._combiner.add(batch), watch)
        if self._outlet.eager:
            await self.flush(watch)

    async def flush(self, watch: Stopwatch) -> None:
        """Return when the reducers have taken in all that this mapper has made."""
        async with self._turn:
            await self._pass_on(self._combiner.flush(), watch)
            watch.stop()
            for wire in (self._intake, *self._wires):
                await wire.sender.settle()

    async def _pass_on(self, batches: Iterable[Batch], watch: Stopwatch) -> None:
        for batch in batches:
            if batch:
                batch.side = self._outlet.side
                await self._intake.send(batch, watch)

    async def _partition(self, inbox: Receiver[Any]) -> None:
        with name_step_in_errors(self._watch.stage):
            async for batch in arrivals(inbox, self._watch):
                for reducer, part in self._route(batch, len(self._wires)):
                    await self._wires[reducer].send(part, self._watch)


async def reduce(reducer: Reducer, inbox: Receiver[Any], watch: Stopwatch) -> None:
    """The reducer actor."""
    async for batch in arrivals(inbox, watch):
        reducer.add(batch)
