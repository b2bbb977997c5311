"""Joins a run's post to the mesh. Each message names its run, so a late one is dropped."""

from __future__ import annotations

from flowmr import pickling
from flowmr.channels.mesh import Mesh
from flowmr.channels.router import Message, Router


def post_over(mesh: Mesh, node: int, run: int) -> Router:
    def transmit(peer: int, message: Message) -> None:
        mesh.send(peer, pickling.dumps((run, message)))

    return Router(node, transmit)


def opened(data: bytearray) -> tuple[int, Message]:
    """A message, and the number of its run."""
    run, message = pickling.loads(data)
    return run, message
