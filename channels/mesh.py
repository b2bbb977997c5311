"""Messages between processes, over a shared-memory ring for each ordered pair of them.

All the rings are in one anonymous segment, so nothing has a name that could be left behind. Each
process has one doorbell, a pipe, which is rung only while it sleeps. A message is its length and
then its bytes; one that is larger than the ring passes through in fragments.
"""

from __future__ import annotations

import asyncio
import mmap
import os
import struct
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from flowmr.kernels._native import Ring

_LENGTH = struct.Struct("Q")
# A shorter message is cheaper to join to its length than to write apart from it.
_SHORT = 4096


@dataclass(frozen=True)
class Wiring:
    """The descriptors that the processes of a mesh share."""

    ring_bytes: int
    segment: int
    ears: list[int]
    bells: list[int]

    @classmethod
    def create(cls, nodes: int, ring_bytes: int) -> Wiring:
        ring_bytes = -(-ring_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
        if hasattr(os, "memfd_create"):
            segment = os.memfd_create("flowmr-rings")
        else:
            with tempfile.TemporaryFile() as file:
                segment = os.dup(file.fileno())
        os.ftruncate(segment, nodes * nodes * ring_bytes)
        pipes = [os.pipe() for _ in range(nodes)]
        for pipe in pipes:
            for end in pipe:
                os.set_blocking(end, False)
        return cls(ring_bytes, segment, [ear for ear, _ in pipes], [bell for _, bell in pipes])

    @classmethod
    def of(cls, ring_bytes: int, descriptors: list[int]) -> Wiring:
        """The wiring again, in a process that has been sent its `descriptors`."""
        segment, *ends = descriptors
        return cls(ring_bytes, segment, ends[: len(ends) // 2], ends[len(ends) // 2 :])

    def descriptors(self) -> list[int]:
        return [self.segment, *self.ears, *self.bells]

    def close(self) -> None:
        for descriptor in self.descriptors():
            os.close(descriptor)


class _Link:
    """The two rings between this process and one other."""

    def __init__(self, outbound: Ring, inbound: Ring, bell: int) -> None:
        self._outbound, self._inbound, self._bell = outbound, inbound, bell
        self._backlog: deque[memoryview] = deque()
        self._length = bytearray(_LENGTH.size)
        self._message: bytearray | None = None
        self._missing = memoryview(self._length)

    def send(self, message: bytes) -> None:
        length = _LENGTH.pack(len(message))
        pieces = [length + message] if len(message) < _SHORT else [length, message]
        self._backlog.extend(map(memoryview, pieces))
        self.flush()

    def flush(self) -> None:
        while self._backlog:
            piece = self._backlog[0]
            count = self._wake_if_asked(self._outbound.write(piece))
            if count < len(piece):
                self._backlog[0] = piece[count:]
                return
            self._backlog.popleft()

    def receive(self) -> bytearray | None:
        """The next message, if all of it has come."""
        while True:
            count = self._wake_if_asked(self._inbound.read_into(self._missing))
            self._missing = self._missing[count:]
            if self._missing:
                return None
            if self._message is not None:
                message, self._message = self._message, None
                self._missing = memoryview(self._length)
                return message
            self._message = bytearray(*_LENGTH.unpack(self._length))
            self._missing = memoryview(self._message)

    def _wake_if_asked(self, outcome: tuple[int, bool]) -> int:
        count, wake = outcome
        if wake:
            # A full doorbell is already ringing, and a peer's death is noticed elsewhere.
            with suppress(BlockingIOError, BrokenPipeError):
                os.write(self._bell, b"!")
        return count


class Mesh:
    """One process's end of every link. It may be attached to different loops in turn."""

    def __init__(self, wiring: Wiring, node: int) -> None:
        nodes, size = len(wiring.bells), wiring.ring_bytes
        memory = memoryview(mmap.mmap(wiring.segment, nodes * nodes * size))

        def ring(source: int, target: int) -> Ring:
            start = (source * nodes + target) * size
            return Ring(memory[start : start + size])

        self._ear = wiring.ears[node]
        self._links = {
            peer: _Link(ring(node, peer), ring(peer, node), wiring.bells[peer])
            for peer in range(nodes)
            if peer != node
        }

    def attach(self, deliver: Callable[[int, bytearray], None]) -> None:
        """Call `deliver(peer, message)` from the running loop, as messages arrive."""
        asyncio.get_running_loop().add_reader(self._ear, self._answer, deliver)

    def detach(self) -> None:
        asyncio.get_running_loop().remove_reader(self._ear)

    def send(self, peer: int, message: bytes) -> None:
        """Never waits: what the ring cannot take yet is queued. Credits bound that queue."""
        self._links[peer].send(message)

    def _answer(self, deliver: Callable[[int, bytearray], None]) -> None:
        with suppress(BlockingIOError):
            os.read(self._ear, 4096)
        for peer, link in self._links.items():
            link.flush()
            while (message := link.receive()) is not None:
                deliver(peer, message)
