"""A user's own actors: the `Job` class, and the two channel ends that its methods are given.

Every script imports this, so asyncio is imported only where it is used.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from itertools import islice
from operator import length_hint
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from flowmr.batch import Batch
from flowmr.errors import format_error

if TYPE_CHECKING:
    from flowmr.runtime.meters import Stopwatch
    from flowmr.runtime.worker.actor_host import BatchSender

T = TypeVar("T")


class Inbox(Generic[T]):
    """An actor's input: `async for record in inbox`. After a `break`, another loop goes on."""

    __module__ = "flowmr"

    def __init__(self, batches: AsyncIterator[Batch], batch_size: int) -> None:
        import asyncio

        self._batches = batches
        self._batch_size = batch_size
        self._batch = Batch([])
        self._rest: Iterator[T] = iter(())
        self._lock = asyncio.Lock()
        self._one_at_a_time = False

    async def __aiter__(self) -> AsyncIterator[T]:
        while await self._refill():
            self._one_at_a_time = True
            for record in self._rest:
                yield record

    async def batches(self) -> AsyncIterator[list[T]]:
        """The same records, a list at a time. No list is longer than the `buffer` option."""
        while await self._refill():
            self._one_at_a_time = False
            yield list(islice(self._rest, self._batch_size))

    def __iter__(self) -> Iterator[T]:
        raise TypeError("an Inbox is asynchronous: write `async for record in inbox`")

    async def _refill(self) -> bool:
        async with self._lock:
            if not length_hint(self._rest):
                self._one_at_a_time = False
                batch = await anext(self._batches, None)
                if batch is None:
                    return False
                self._batch, self._rest = batch, iter(batch.objects())
            return True

    def _current_record(self) -> tuple[Batch | None, int]:
        """The batch and row of the record that the actor is working on, if that is known."""
        if not self._one_at_a_time:
            return None, 0
        return self._batch, len(self._batch) - length_hint(self._rest) - 1


class Outbox(Generic[T]):
    """An actor's output. Records travel in batches, but none waits for its batch to fill."""

    __module__ = "flowmr"

    def __init__(self, output: BatchSender, watch: Stopwatch) -> None:
        self._output = output
        self._watch = watch
        self._batch_size = output.sender.capacity
        self._pending: list[T] = []
        self._error: Exception | None = None

    async def send(self, record: T) -> None:
        """Send one record, waiting while the channel is full."""
        if not self._pending:
            await self._begin_batch()
        pending = self._pending
        pending.append(record)
        if len(pending) >= self._batch_size:
            self._flush()

    async def send_all(self, records: Iterable[T]) -> None:
        """Send each of `records`."""
        rest = iter(records)
        while some := list(islice(rest, self._batch_size - len(self._pending))):
            if not self._pending:
                await self._begin_batch()
            self._pending += some
            if len(self._pending) >= self._batch_size:
                self._flush()

    async def _begin_batch(self) -> None:
        import asyncio

        if self._error:
            raise self._error
        await self._watch.wait_for_room(self._output.sender)
        # This runs when the actor next waits for anything, so a trickle is passed on at once.
        asyncio.get_running_loop().call_soon(self._flush)

    def _flush(self) -> None:
        records, self._pending = self._pending, []
        try:
            if records:
                self._output.push(Batch(records))
        except Exception as error:
            self._error = error

    def _close(self) -> None:
        self._flush()
        if self._error:
            raise self._error
        self._output.sender.close()


class Job:
    """Three kinds of actor, joined by channels: override any of them, and use `Flow.through`.

    Every actor gets its own copy of the job. A channel closes when its actor returns.
    """

    __module__ = "flowmr"

    async def map(self, inbox: Inbox[Any], out: Outbox[Any]) -> None:
        """One of `mappers` actors. By default it passes its records on."""
        await _pass_on(inbox, out)

    async def partition(self, inbox: Inbox[Any], outs: Sequence[Outbox[Any]]) -> None:
        """Sends one mapper's records to the reducers; by default, by a hash of `record[0]`."""
        from flowmr.operators.keys.partitioner import ByKey

        route = ByKey()
        async for records in inbox.batches():
            try:
                keyed = Batch([(record[0], record) for record in records])
            except (TypeError, LookupError) as error:
                raise TypeError(
                    f"records are routed by record[0] ({format_error(error)}). "
                    "Have map send (key, value) pairs, or override partition."
                ) from None
            for reducer, pairs in route(keyed, len(outs)):
                await outs[reducer].send_all(record for _, record in pairs.objects())

    async def reduce(self, inbox: Inbox[Any], out: Outbox[Any]) -> None:
        """One of `reducers` actors. By default it passes its records on."""
        await _pass_on(inbox, out)


async def _pass_on(inbox: Inbox[T], out: Outbox[T]) -> None:
    async for records in inbox.batches():
        await out.send_all(records)
