"""Named channels between the nodes of one run, whatever carries their messages.

A node is a worker or the driver. A receiver must listen before anything is sent to it. Items that a
node sends to itself are delivered directly, and are not encoded.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeAlias

from flowmr.channels.queue import Receiver, Sender

# The kind of message, the name of its channel or call, and its body.
RouterMessage: TypeAlias = tuple[str, Hashable, Any]


class Router:
    def __init__(self, node: int, transmit: Callable[[int, RouterMessage], None]) -> None:
        self.node = node
        self._transmit = transmit
        self._receivers: dict[Hashable, Receiver[Any]] = {}
        self._senders: dict[int, Sender[Any]] = {}
        self._connections = 0
        self._handlers: dict[str, Callable[[int, Any, Any], None]] = {
            "item": self._on_item,
            "credit": self._on_credit,
            "end": self._on_end,
        }

    def listen(self, name: Hashable, senders: int = 1) -> Receiver[Any]:
        receiver = self._receivers[name] = Receiver(senders)
        return receiver

    def unlisten(self, name: Hashable) -> None:
        if receiver := self._receivers.pop(name, None):
            receiver.close()

    def connect(self, peer: int, name: Hashable, capacity: int, ends: bool = True) -> Sender[Any]:
        """Unless it `ends` the stream, closing the sender sends nothing: the receiver must know."""
        number = self._connections = self._connections + 1

        def end(error: BaseException | None) -> None:
            del self._senders[number]
            if ends:
                self.send(peer, ("end", name, error))

        sender = self._senders[number] = Sender(
            capacity, lambda item: self.send(peer, ("item", name, (number, item))), end
        )
        return sender

    def handle(self, kind: str, handler: Callable[[int, Any, Any], None]) -> None:
        """Give messages of another kind to `handler(peer, name, body)`."""
        self._handlers[kind] = handler

    def send(self, peer: int, message: RouterMessage) -> None:
        if peer == self.node:
            self.deliver(peer, message)
        else:
            self._transmit(peer, message)

    def disconnect(self) -> None:
        """Drop whatever is sent to other nodes from now on."""
        self._transmit = lambda peer, message: None

    def deliver(self, peer: int, message: RouterMessage) -> None:
        kind, name, body = message
        self._handlers[kind](peer, name, body)

    def _on_item(self, peer: int, name: Hashable, body: tuple[int, Any]) -> None:
        number, item = body
        credit = partial(self._give_credit, peer, number)
        if receiver := self._receivers.get(name):
            receiver.deliver(item, credit)
        else:
            credit(False)

    def _give_credit(self, peer: int, number: int, listening: bool) -> None:
        self.send(peer, ("credit", number, listening))

    def _on_credit(self, peer: int, number: int, listening: bool) -> None:
        if sender := self._senders.get(number):
            sender.credit(listening)

    def _on_end(self, peer: int, name: Hashable, error: BaseException | None) -> None:
        if receiver := self._receivers.get(name):
            receiver.end(error)
