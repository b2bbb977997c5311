"""The reader and the mapper: they read a split, and take it through the steps."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Sequence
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
# A part counts as at least this large. A last part that is smaller goes in the task's reply.
_SMALL_PART_BYTES = DELIVERY_BYTES // 64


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
    finally:
        # The channel keeps an error, and so this frame, in a cycle. That must hold no file open.
        del batches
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


class PartSender:
    """Sends the driver what a collector makes of one split's batches.

    Most tasks make one small part, as their input ends. That is left for the task's reply, which
    saves the driver a wake-up and a credit.
    """

    def __init__(self, partition: int | None, sender: Sender[Block], watch: Stopwatch) -> None:
        self._partition, self._sender, self._watch = partition, sender, watch
        self._input_ended = False

    async def watch_input(self, batches: AsyncIterator[Batch]) -> AsyncGenerator[Batch, None]:
        async for batch in batches:
            yield batch
        self._input_ended = True

    async def send(self, parts: AsyncIterator[Any]) -> Block | None:
        """Gives the part for the reply, if there is one."""
        held = None
        try:
            async with aclosing(cast(Any, parts)):
                async for part in parts:
                    if held:
                        earlier, held = held, None
                        await self._push(earlier)
                    block = Block.of(part, self._partition)
                    if self._input_ended and len(block.data) < _SMALL_PART_BYTES:
                        held = block
                    else:
                        await self._push(block)
        except Exception:
            if held:
                await self._push(held)  # An error follows all the output before it.
            raise
        return held

    async def _push(self, block: Block) -> None:
        await self._watch.wait_for_room(self._sender)
        self._sender.push(block, max(len(block.data), _SMALL_PART_BYTES))
