"""Messages between processes, over a shared-memory ring for each ordered pair of them.

All the rings are in one anonymous segment, so nothing has a name that could be left behind. Each
process has one wake-up pipe, which its peers write to only while it sleeps. A message is its length
and then its bytes; one that is larger than the ring passes through in fragments.
"""

from __future__ import annotations

import asyncio
import mmap
import os
import struct
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from flowmr.kernels._native import Ring

_LENGTH = struct.Struct("Q")
# Below this size, copying a message behind its length is cheaper than a second write.
_COPY_BELOW_BYTES = 4096


@dataclass(frozen=True)
class MeshHandles:
    """The file descriptors that the processes of a mesh share."""

    ring_bytes: int
    segment: int
    # The two ends of each node's wake-up pipe.
    wake_readers: list[int]
    wake_writers: list[int]

    @classmethod
    def create(cls, nodes: int, ring_bytes: int) -> MeshHandles:
        ring_bytes = -(-ring_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
        if hasattr(os, "memfd_create"):
            segment = os.memfd_create("flowmr-rings")
        else:
            import tempfile

            with tempfile.TemporaryFile() as file:
                segment = os.dup(file.fileno())
        os.ftruncate(segment, nodes * nodes * ring_bytes)
        pipes = [os.pipe() for _ in range(nodes)]
        for pipe in pipes:
            for end in pipe:
                os.set_blocking(end, False)
        return cls(ring_bytes, segment, [r for r, _ in pipes], [w for _, w in pipes])

    @classmethod
    def of(cls, ring_bytes: int, descriptors: list[int]) -> MeshHandles:
        """The inverse of `descriptors`, for a process that has been sent them."""
        segment, *ends = descriptors
        return cls(ring_bytes, segment, ends[: len(ends) // 2], ends[len(ends) // 2 :])

    def descriptors(self) -> list[int]:
        return [self.segment, *self.wake_readers, *self.wake_writers]

    def close(self) -> None:
        for descriptor in self.descriptors():
            os.close(descriptor)


class _Link:
    """The two rings between this process and one other."""

    def __init__(self, outbound: Ring, inbound: Ring, wake_writer: int) -> None:
        self._outbound, self._inbound, self._wake_writer = outbound, inbound, wake_writer
        # What the outbound ring has had no room for.
        self._backlog: deque[memoryview] = deque()
        self._length = bytearray(_LENGTH.size)
        self._message: bytearray | None = None
        # The part of `_length` or `_message` that has yet to arrive.
        self._unfilled = memoryview(self._length)

    def send(self, message: bytes) -> None:
        length = _LENGTH.pack(len(message))
        pieces = [length + message] if len(message) < _COPY_BELOW_BYTES else [length, message]
        self._backlog.extend(map(memoryview, pieces))
        self.flush()

    def flush(self) -> None:
        while self._backlog:
            piece = self._backlog[0]
            count = self._wake_peer_if_asleep(self._outbound.write(piece))
            if count < len(piece):
                self._backlog[0] = piece[count:]
                return
            self._backlog.popleft()

    def receive(self) -> bytearray | None:
        """The next message, if all of it has come."""
        while True:
            count = self._wake_peer_if_asleep(self._inbound.read_into(self._unfilled))
            self._unfilled = self._unfilled[count:]
            if self._unfilled:
                return None
            if self._message is not None:
                message, self._message = self._message, None
                self._unfilled = memoryview(self._length)
                return message
            self._message = bytearray(*_LENGTH.unpack(self._length))
            self._unfilled = memoryview(self._message)

    def _wake_peer_if_asleep(self, outcome: tuple[int, bool]) -> int:
        """Takes what a ring's read or write returned, and gives its count of bytes."""
        count, wake = outcome
        if wake:
            # A full pipe will wake the peer anyway, and the fork server reports a dead peer.
            with suppress(BlockingIOError, BrokenPipeError):
                os.write(self._wake_writer, b"!")
        return count


class Mesh:
    """One process's end of every link. It may be attached to different loops in turn."""

    def __init__(self, handles: MeshHandles, node: int) -> None:
        nodes, size = len(handles.wake_writers), handles.ring_bytes
        memory = memoryview(mmap.mmap(handles.segment, nodes * nodes * size))

        def ring(source: int, target: int) -> Ring:
            start = (source * nodes + target) * size
            return Ring(memory[start : start + size])

        self._wake_reader = handles.wake_readers[node]
        self._links = {
            peer: _Link(ring(node, peer), ring(peer, node), handles.wake_writers[peer])
            for peer in range(nodes)
            if peer != node
        }

    def attach(self, deliver: Callable[[int, bytearray], None]) -> None:
        """Call `deliver(peer, message)` from the running loop, as messages arrive."""
        asyncio.get_running_loop().add_reader(self._wake_reader, self._on_wake, deliver)

    def detach(self) -> None:
        asyncio.get_running_loop().remove_reader(self._wake_reader)

    def send(self, peer: int, message: bytes) -> None:
        """Never waits: what the ring cannot take yet is queued. Credits bound that queue."""
        self._links[peer].send(message)

    def _on_wake(self, deliver: Callable[[int, bytearray], None]) -> None:
        with suppress(BlockingIOError):
            os.read(self._wake_reader, 4096)
        for peer, link in self._links.items():
            link.flush()
            while (message := link.receive()) is not None:
                deliver(peer, message)
