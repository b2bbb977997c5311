"""Connects one run's message router to the shared-memory rings.

A pool outlives its runs, so each message carries its run's number, and a late one is dropped.
A channel's block is encoded already, so its bytes follow a small envelope as they are.
"""

from __future__ import annotations

import pickle
import struct
from typing import cast

from flowmr import pickling
from flowmr.block import Block
from flowmr.channels.mesh import Mesh
from flowmr.channels.router import Router, RouterMessage

# The run's number, and the size of the envelope if a block follows it.
_HEADER = struct.Struct("QQ")


def make_router(mesh: Mesh, node: int, run: int) -> Router:
    def transmit(peer: int, message: RouterMessage) -> None:
        kind, name, body = message
        if kind == "item" and type(block := body[1]) is Block:
            envelope = pickle.dumps((name, body[0], block.count, block.partition))
            mesh.send(peer, _HEADER.pack(run, len(envelope)) + envelope, block.data)
        else:
            # Credits are many, and plain enough for the standard pickler, which starts faster.
            dumps = pickle.dumps if kind == "credit" else pickling.dumps
            mesh.send(peer, _HEADER.pack(run, 0), dumps(message))

    return Router(node, transmit)


def decode_message(data: bytearray) -> tuple[int, RouterMessage]:
    """The number of a message's run, and the message, which may take over `data`."""
    run, envelope_size = _HEADER.unpack_from(data)
    # Deleting from the front of a bytearray moves nothing.
    del data[: _HEADER.size]
    if not envelope_size:
        return run, pickling.loads(data)
    name, sender, count, partition = pickle.loads(data[:envelope_size])
    del data[:envelope_size]
    return run, ("item", name, (sender, Block(cast(bytes, data), count, partition)))
