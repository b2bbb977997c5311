"""The entry point of a worker that was spawned, and so inherits nothing but descriptors."""

import gc
import os
import socket

from flowmr.engines.local import fork_client
from flowmr.engines.local.worker import process
from flowmr.operators.storage import file_exchange


def main(node: int, control: int, files: int, ring_bytes: int, shared: list[int]) -> None:
    for descriptor in control, *shared:
        os.set_inheritable(descriptor, False)
    file_exchange.connect(files)
    fork_client.may_prestart = False
    gc.freeze()
    gc.enable()
    process.main(node, socket.socket(fileno=control), ring_bytes, shared)
