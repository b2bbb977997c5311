"""Bounded channels. The two ends are the same whether or not they share a process.

Flow control is by credits: an item counts against its sender's capacity until the receiver asks for
the next one. That gives back-pressure, and lets a sender wait until all that it sent has been
processed. A receiver therefore never has to refuse an item, and a ring that carries several
channels is always drained.

A stream ends in one of two ways that cannot be confused: `close` is a clean end, and `fail` raises
in the receiver, after the items that came before.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class ReceiverGone(Exception):
    """The receiver has closed its end, so nothing that is sent will be read."""


class _Notifier:
    """Wakes whoever waits for a change."""

    def __init__(self) -> None:
        self._waiters: list[asyncio.Future[None]] = []

    def wait(self) -> asyncio.Future[None]:
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        return waiter

    def notify(self) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


class Sender(Generic[T]):
    """The sending end of a channel.

    Each item has a weight, such as its number of records. `capacity` bounds the total weight of the
    items in flight, not counting the one that the receiver is working on.
    """

    def __init__(
        self,
        capacity: int,
        transmit: Callable[[T], None],
        end: Callable[[BaseException | None], None],
    ) -> None:
        self.capacity = capacity
        self._transmit = transmit
        self._end = end
        # The weight of each item that has not been credited, oldest first, and their sum.
        self._weights: deque[int] = deque()
        self._unacknowledged = 0
        self._receiver_gone = False
        self._changed = _Notifier()

    @property
    def fill(self) -> float:
        """How full the channel is, from 0 to 1."""
        waiting = self._unacknowledged - self._weights[0] if self._weights else 0
        return min(1.0, waiting / self.capacity)

    async def send(self, item: T, weight: int = 1) -> None:
        await self.wait_for_room()
        self.push(item, weight)

    async def wait_for_room(self) -> None:
        while self.fill == 1 and not self._receiver_gone:
            await self._changed.wait()

    def push(self, item: T, weight: int = 1) -> None:
        """Send without waiting, as one may after `wait_for_room`."""
        if self._receiver_gone:
            raise ReceiverGone
        self._weights.append(weight)
        self._unacknowledged += weight
        self._transmit(item)

    async def settle(self) -> None:
        """Wait until the receiver has finished with everything sent."""
        while self._weights and not self._receiver_gone:
            await self._changed.wait()

    def close(self) -> None:
        self._end(None)

    def fail(self, error: BaseException) -> None:
        self._end(error)

    def credit(self, listening: bool) -> None:
        """The receiver has finished with the oldest item, or has gone."""
        if listening:
            self._unacknowledged -= self._weights.popleft()
        else:
            self._receiver_gone = True
        self._changed.notify()


class Receiver(Generic[T]):
    """An async iterator, which ends when all of its `senders` have closed."""

    def __init__(self, senders: int = 1) -> None:
        self._senders = senders
        self._items: deque[tuple[T, Callable[[bool], None]]] = deque()
        # Acknowledges the item that was last taken.
        self._pending_credit: Callable[[bool], None] | None = None
        self._error: BaseException | None = None
        self._closed = False
        self._changed = _Notifier()

    def __aiter__(self) -> Receiver[T]:
        return self

    async def __anext__(self) -> T:
        self._release(listening=True)
        while not self._items:
            if self._error:
                raise self._error
            if self._senders <= 0:
                raise StopAsyncIteration
            await self._changed.wait()
        self._release(listening=True)  # Another task may have taken an item while this one slept.
        item, self._pending_credit = self._items.popleft()
        return item

    def close(self) -> None:
        """Stop listening. Senders get `ReceiverGone`."""
        self._closed = True
        self._release(listening=False)
        while self._items:
            self._items.popleft()[1](False)

    def new_sender(self, capacity: int) -> Sender[T]:
        """One of its `senders`, in this process."""
        sender: Sender[T] = Sender(
            capacity, lambda item: self.deliver(item, sender.credit), self.end
        )
        return sender

    def deliver(self, item: T, credit: Callable[[bool], None]) -> None:
        if self._closed:
            credit(False)
        else:
            self._items.append((item, credit))
            self._changed.notify()

    def end(self, error: BaseException | None = None) -> None:
        """One sender has closed or failed."""
        self._senders -= 1
        self._error = self._error or error
        self._changed.notify()

    def _release(self, listening: bool) -> None:
        credit, self._pending_credit = self._pending_credit, None
        if credit:
            credit(listening)


def channel(capacity: int) -> tuple[Sender[T], Receiver[T]]:
    """Both ends of a channel within this process."""
    receiver: Receiver[T] = Receiver()
    return receiver.new_sender(capacity), receiver
