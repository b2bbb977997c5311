"""The reader and the mapper: one split's way from its source, through the steps, to an outlet."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from typing import Any, cast

from flowmr.batch import POSITION_BITS, Batch
from flowmr.block import Block
from flowmr.channels.queue import Receiver, Sender, channel
from flowmr.operators.context import Context
from flowmr.operators.protocols import Collector, Transform
from flowmr.runtime.meters import Stopwatch
from flowmr.runtime.worker.actor_host import Wire, arrivals

# The bytes of parts that may be on their way to the driver from one split.
DELIVERY_BYTES = 1 << 20


@asynccontextmanager
async def reader(
    batches: Iterable[Batch], watch: Stopwatch, buffer: int
) -> AsyncIterator[Receiver[Batch]]:
    """Run a reader actor, and give the channel that it fills."""
    sender, receiver = channel(buffer)  # type: ignore[var-annotated]
    actor = asyncio.create_task(_read(iter(batches), Wire(sender), watch))
    try:
        yield receiver
    finally:
        actor.cancel()


async def _read(batches: Iterator[Batch], wire: Wire, watch: Stopwatch) -> None:
    try:
        for batch in batches:
            if batch:
                watch.count(batch)
                await wire.send(batch, watch)
    except asyncio.CancelledError as error:
        wire.sender.fail(error)
        raise
    except BaseException as error:
        wire.sender.fail(error)
    else:
        wire.sender.close()
    watch.stop()


@asynccontextmanager
async def mapper(
    inbox: Receiver[Any], transforms: Sequence[Transform], number: int, watch: Stopwatch
) -> AsyncIterator[AsyncIterator[Batch]]:
    """The batches that the steps make of split `number`. Leaving stops every step at once."""
    async with AsyncExitStack() as stack:
        batches = arrivals(inbox, watch)
        ranked: Transform = partial(_ranked, number=number, watch=watch)
        for transform in (*transforms, ranked):
            batches = await stack.enter_async_context(aclosing(cast(Any, transform(batches))))
        yield batches
    watch.stop()


async def _ranked(
    batches: AsyncIterator[Batch], number: int, watch: Stopwatch
) -> AsyncIterator[Batch]:
    rank = number << POSITION_BITS
    async for batch in batches:
        if batch:
            batch.rank = rank
            rank += len(batch)
            yield batch
        await watch.breathe()


async def deliver(
    collector: Collector,
    batches: AsyncIterator[Batch],
    context: Context,
    share: int | None,
    sender: Sender[Block],
    watch: Stopwatch,
) -> None:
    """Send the driver what the collector makes of a split's batches."""
    async with aclosing(cast(Any, collector(batches, context, share))) as parts:
        async for part in parts:
            block = Block.of(part, share)
            await watch.wait_for_room(sender)
            sender.push(block, max(len(block.data), DELIVERY_BYTES // 64))
