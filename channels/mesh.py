"""Messages between processes, over a shared-memory ring for each ordered pair of them.

All the rings are in one anonymous segment, so nothing has a name that could be left behind. After
them comes a doorbell for each process, which says which links have news, so that a wake-up costs
the same however many peers there are. Only the first peer to ring writes to the process's wake-up
pipe. A message is its length and then its bytes; one that is larger than the ring passes through
in fragments.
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
from functools import partial

from flowmr.kernels._native import Doorbell, Ring

_LENGTH = struct.Struct("Q")
# Below this size, copying a message behind its length is cheaper than a second write.
_COPY_BELOW_BYTES = 4096
_CACHE_LINE = 128


def _doorbell_bytes(nodes: int) -> int:
    """A word, and a bit for each node, in whole cache lines."""
    return -(-(64 + nodes) // (8 * _CACHE_LINE)) * _CACHE_LINE


def _segment_bytes(nodes: int, ring_bytes: int) -> int:
    return nodes * (nodes * ring_bytes + _doorbell_bytes(nodes))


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
        os.ftruncate(segment, _segment_bytes(nodes, ring_bytes))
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

    def __init__(self, outbound: Ring, inbound: Ring, notify_peer: Callable[[], None]) -> None:
        self._outbound, self._inbound, self._notify_peer = outbound, inbound, notify_peer
        # What the outbound ring has had no room for.
        self._backlog: deque[memoryview] = deque()
        self._length = bytearray(_LENGTH.size)
        self._message: bytearray | None = None
        # The part of `_length` or `_message` that has yet to arrive.
        self._unfilled = memoryview(self._length)

    def send(self, head: bytes, body: bytes) -> None:
        size = len(head) + len(body)
        head = _LENGTH.pack(size) + head
        pieces = (head + body,) if len(body) < _COPY_BELOW_BYTES else (head, body)
        self._backlog.extend(map(memoryview, pieces))
        self.flush()

    def flush(self) -> None:
        backlog, written = self._backlog, 0
        while backlog:
            count = self._outbound.write(backlog[0])
            written += count
            if count < len(backlog[0]):
                backlog[0] = backlog[0][count:]
                break
            backlog.popleft()
        if written:
            self._notify_peer()

    def receive(self) -> bytearray | None:
        """The next message, if all of it has come."""
        while True:
            count, peer_waits_for_room = self._inbound.read_into(self._unfilled)
            if peer_waits_for_room:
                self._notify_peer()
            self._unfilled = self._unfilled[count:]
            if self._unfilled:
                return None
            if self._message is not None:
                message, self._message = self._message, None
                self._unfilled = memoryview(self._length)
                return message
            self._message = bytearray(*_LENGTH.unpack(self._length))
            self._unfilled = memoryview(self._message)


def _notify(doorbell: Doorbell, node: int, wake_writer: int) -> None:
    if doorbell.ring(node):
        # A full pipe will wake the peer anyway, and the fork server reports a dead peer.
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(wake_writer, b"!")


class Mesh:
    """One process's end of every link. It may be attached to different loops in turn."""

    def __init__(self, handles: MeshHandles, node: int) -> None:
        nodes, size = len(handles.wake_writers), handles.ring_bytes
        memory = memoryview(mmap.mmap(handles.segment, _segment_bytes(nodes, size)))

        def ring(source: int, target: int) -> Ring:
            start = (source * nodes + target) * size
            return Ring(memory[start : start + size])

        def doorbell(owner: int) -> Doorbell:
            start = nodes * nodes * size + owner * _doorbell_bytes(nodes)
            return Doorbell(memory[start : start + _doorbell_bytes(nodes)])

        self._doorbell, self._wake_reader = doorbell(node), handles.wake_readers[node]
        self._links = {
            peer: _Link(
                ring(node, peer),
                ring(peer, node),
                partial(_notify, doorbell(peer), node, handles.wake_writers[peer]),
            )
            for peer in range(nodes)
            if peer != node
        }

    def attach(self, deliver: Callable[[int, bytearray], None]) -> None:
        """Call `deliver(peer, message)` from the running loop, as messages arrive."""
        asyncio.get_running_loop().add_reader(self._wake_reader, self._on_wake, deliver)

    def detach(self) -> None:
        asyncio.get_running_loop().remove_reader(self._wake_reader)

    def send(self, peer: int, head: bytes, body: bytes = b"") -> None:
        """Send `head + body` as one message, without a copy of the body to join them.

        Never waits: what the ring cannot take yet is queued. Credits bound that queue.
        """
        self._links[peer].send(head, body)

    def _on_wake(self, deliver: Callable[[int, bytearray], None]) -> None:
        with suppress(BlockingIOError):
            os.read(self._wake_reader, 4096)
        for peer in self._doorbell.answer():
            link = self._links[peer]
            link.flush()
            while (message := link.receive()) is not None:
                deliver(peer, message)
