"""Connects one run's message router to the shared-memory rings.

A pool outlives its runs, so each message carries its run's number, and a late one is dropped.
"""

from __future__ import annotations

from flowmr import pickling
from flowmr.channels.mesh import Mesh
from flowmr.channels.router import Router, RouterMessage


def make_router(mesh: Mesh, node: int, run: int) -> Router:
    def transmit(peer: int, message: RouterMessage) -> None:
        mesh.send(peer, pickling.dumps((run, message)))

    return Router(node, transmit)


def decode_message(data: bytearray) -> tuple[int, RouterMessage]:
    """The number of a message's run, and the message."""
    run, message = pickling.loads(data)
    return run, message
