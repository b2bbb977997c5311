"""The driver's socket to each worker, for requests that cannot wait for a busy event loop.

A thread in the worker serves them, so a worker is silent only while a call holds the GIL.
"""

from __future__ import annotations

import itertools
import socket
import struct
import threading
from contextlib import suppress
from enum import IntEnum

from flowmr.channels.mesh import MeshHandles
from flowmr.engines.local.descriptors import send_request

# A worker that takes longer than this to answer is stalled.
STALL_SECONDS = 1.0
# The number of the `PING` that is answered.
ANSWER = struct.Struct("q")


class Request(IntEnum):
    """Each comes with a number: its own for a `PING`, and otherwise that of a run."""

    OPEN_LANE = 0
    INTERRUPT = 1
    CLOSE_LANE = 2
    PING = 3


class WorkerControl:
    """The driver's ends. A worker that has died counts as answering: its exit is reported apart."""

    def __init__(self, sockets: list[socket.socket]) -> None:
        self._sockets = sockets
        for connection in sockets:
            connection.settimeout(STALL_SECONDS)
        self._pings = itertools.count()
        self._lock = threading.Lock()

    def open_lane(self, run: int, handles: MeshHandles, workers: int) -> bool:
        """False if a worker is stalled.

        It asks one worker at a time, since the limit on open files also bounds those in transit.
        """
        request = Request.OPEN_LANE, run, handles.ring_bytes
        with self._lock:
            for worker in range(workers):
                with suppress(ConnectionError):
                    send_request(self._sockets[worker], request, handles.descriptors())
                if not self._answers(worker):
                    return False
        return True

    def tell(self, request: Request, run: int, workers: int) -> None:
        with self._lock:
            for connection in self._sockets[:workers]:
                with suppress(OSError):
                    send_request(connection, (request, run, 0))

    def find_stalled(self, workers: int) -> int | None:
        with self._lock:
            return next((n for n in range(workers) if not self._answers(n)), None)

    def close(self) -> None:
        for connection in self._sockets:
            connection.close()

    def _answers(self, worker: int) -> bool:
        connection, ping = self._sockets[worker], next(self._pings)
        try:
            send_request(connection, (Request.PING, ping, 0))
            while connection.recv(ANSWER.size) not in (ANSWER.pack(ping), b""):
                pass  # It answers an earlier ping, late.
        except TimeoutError:
            return False
        except ConnectionError:
            pass
        return True
