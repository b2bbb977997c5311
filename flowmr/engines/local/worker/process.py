"""A worker process: it serves runs on its lanes, and dies with its driver."""

from __future__ import annotations

import gc
import io
import os
import signal
import socket
import sys
import threading
import traceback

import uvloop

from flowmr.channels.mesh import MeshHandles
from flowmr.engines.local.control import ANSWER, Request
from flowmr.engines.local.descriptors import raise_open_file_limit, receive_request
from flowmr.engines.local.environment import WorkerEnvironment
from flowmr.engines.local.worker import interrupts
from flowmr.engines.local.worker.lane import ExtraLane, WorkerLane

# Batches make many objects that live briefly and hold no cycles, so collecting often is a waste.
GC_THRESHOLD = 100_000
# A lane waits this long for the GIL after each system call, if another lane is computing.
_SWITCH_SECONDS = 0.0005


def main(node: int, control: socket.socket, ring_bytes: int, shared: list[int]) -> None:
    """`shared` has the descriptors of the event pipe and of the main lane's mesh."""
    environment, handles = WorkerEnvironment(shared[0]), MeshHandles.of(ring_bytes, shared[1:])
    server = _ControlServer(control, node, environment)
    threading.Thread(target=server.serve, daemon=True).start()
    interrupts.handle_signal(server.lanes)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whole lines, so that what workers print does not mingle.
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    gc.set_threshold(GC_THRESHOLD)
    uvloop.run(WorkerLane(handles, node, environment).serve())


class _ControlServer:
    """The worker's end of its control socket."""

    def __init__(self, control: socket.socket, node: int, environment: WorkerEnvironment) -> None:
        self._control, self._node, self._environment = control, node, environment
        self._usual_switch_seconds = sys.getswitchinterval()
        # By the number of the run.
        self.lanes: dict[int, ExtraLane] = {}

    def serve(self) -> None:
        try:
            while True:
                numbers, descriptors = receive_request(self._control)
                self._obey(*numbers, descriptors=descriptors)
        except ConnectionError:
            # The driver has gone. The fork server kills the workers too, unless it has been killed.
            os.killpg(0, signal.SIGKILL)
        except BaseException:
            traceback.print_exc()
            os._exit(1)

    def _obey(self, request: int, number: int, ring_bytes: int, *, descriptors: list[int]) -> None:
        if request == Request.PING:
            self._control.sendall(ANSWER.pack(number))
        elif request == Request.OPEN_LANE:
            raise_open_file_limit()
            sys.setswitchinterval(_SWITCH_SECONDS)
            handles = MeshHandles.of(ring_bytes, descriptors)
            self.lanes[number] = ExtraLane(handles, self._node, self._environment)
        elif request == Request.INTERRUPT and number in self.lanes:
            self.lanes[number].interrupt()
        elif request == Request.CLOSE_LANE and number in self.lanes:
            self.lanes.pop(number).close()
            if not self.lanes:
                sys.setswitchinterval(self._usual_switch_seconds)
