"""The reader and the mapper: they read a split, and take it through the steps."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from functools import partial
from itertools import chain
from typing import Any, cast

from flowmr.batch import POSITION_BITS, Batch
from flowmr.batch_limits import split_batch
from flowmr.block import Block
from flowmr.channels.queue import Receiver, Sender, channel
from flowmr.operators.protocols import Transform
from flowmr.runtime.meters import Stopwatch
from flowmr.runtime.worker.actor_host import BatchSender, receive_batches

# How many bytes one task may have in flight to the driver.
DELIVERY_BYTES = 1 << 20


@asynccontextmanager
async def run_reader(
    batches: Iterable[Batch], watch: Stopwatch, buffer: int
) -> AsyncIterator[Receiver[Batch]]:
    """Run a reader actor, and give the channel that it fills."""
    sender, receiver = channel(buffer)  # type: ignore[var-annotated]
    actor = asyncio.create_task(_read(iter(batches), BatchSender(sender), watch))
    try:
        yield receiver
    finally:
        actor.cancel()


async def _read(batches: Iterator[Batch], output: BatchSender, watch: Stopwatch) -> None:
    try:
        for batch in chain.from_iterable(map(split_batch, filter(None, batches))):
            watch.count(batch)
            await output.send(batch, watch)
    except asyncio.CancelledError as error:
        output.sender.fail(error)
        raise
    except BaseException as error:
        output.sender.fail(error)
    else:
        output.sender.close()
    watch.stop()


@asynccontextmanager
async def run_mapper(
    inbox: Receiver[Any], transforms: Sequence[Transform], number: int, watch: Stopwatch
) -> AsyncIterator[AsyncIterator[Batch]]:
    """The batches that the steps make of split `number`. Leaving stops every step at once."""
    async with AsyncExitStack() as stack:
        batches = receive_batches(inbox, watch)
        ranked: Transform = partial(_add_ranks, number=number, watch=watch)
        for transform in (*transforms, ranked):
            batches = await stack.enter_async_context(aclosing(cast(Any, transform(batches))))
        yield batches
    watch.stop()


async def _add_ranks(
    batches: AsyncIterator[Batch], number: int, watch: Stopwatch
) -> AsyncIterator[Batch]:
    """A record's rank is its split's number, then its position in the split's output."""
    rank = number << POSITION_BITS
    async for batch in batches:
        if batch:
            batch.rank = rank
            rank += len(batch)
            yield batch
        await watch.yield_if_due()


async def deliver(
    parts: AsyncIterator[Any], partition: int | None, sender: Sender[Block], watch: Stopwatch
) -> None:
    """Send the driver what a collector makes of a split's batches."""
    async with aclosing(cast(Any, parts)):
        async for part in parts:
            block = Block.of(part, partition)
            await watch.wait_for_room(sender)
            sender.push(block, max(len(block.data), DELIVERY_BYTES // 64))
