"""A worker process: it serves runs on its lanes, and dies with its driver."""

from __future__ import annotations

import asyncio
import gc
import io
import os
import signal
import socket
import sys
import threading
import traceback
from types import FrameType
from typing import NoReturn

import uvloop

from flowmr.channels.mesh import MeshHandles
from flowmr.engines.local.control import ANSWER, Request
from flowmr.engines.local.descriptors import receive_request
from flowmr.engines.local.environment import WorkerEnvironment
from flowmr.engines.local.worker_lane import ExtraLane, WorkerLane

# Batches make many objects that live briefly and hold no cycles, so collecting often is a waste.
GC_THRESHOLD = 100_000
# A lane waits this long for the GIL after each system call, if another lane is computing.
_SWITCH_SECONDS = 0.0005


def main(node: int, control: socket.socket, handles: MeshHandles) -> None:
    environment = WorkerEnvironment()
    threading.Thread(target=_obey_driver, args=(control, node, environment), daemon=True).start()
    signal.signal(signal.SIGUSR1, _interrupt_function)
    sys.unraisablehook = _report_unraisable
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whole lines, so that what workers print does not mingle.
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    gc.set_threshold(GC_THRESHOLD)
    uvloop.run(WorkerLane(handles, node, environment).serve())


def _obey_driver(control: socket.socket, node: int, environment: WorkerEnvironment) -> None:
    try:
        _serve_requests(control, node, environment)
    except ConnectionError:
        # The driver has gone. The fork server kills the workers too, unless it has been killed.
        os.killpg(0, signal.SIGKILL)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _serve_requests(control: socket.socket, node: int, environment: WorkerEnvironment) -> NoReturn:
    lanes: dict[int, ExtraLane] = {}
    usual_switch_seconds = sys.getswitchinterval()
    while True:
        (request, number, ring_bytes), descriptors = receive_request(control)
        if request == Request.PING:
            control.sendall(ANSWER.pack(number))
        elif request == Request.OPEN_LANE:
            sys.setswitchinterval(_SWITCH_SECONDS)
            lanes[number] = ExtraLane(MeshHandles.of(ring_bytes, descriptors), node, environment)
        elif request == Request.INTERRUPT and number in lanes:
            lanes[number].interrupt()
        elif request == Request.CLOSE_LANE and number in lanes:
            lanes.pop(number).close()
            if not lanes:
                sys.setswitchinterval(usual_switch_seconds)


def _interrupt_function(number: int, frame: FrameType | None) -> None:
    """Handles SIGUSR1, which means that the main lane's run is over but a function blocks it."""
    if asyncio.current_task():
        raise asyncio.CancelledError


def _report_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Hides an interrupt that landed in a finalizer. The driver will kill this worker instead."""
    if not issubclass(unraisable.exc_type, asyncio.CancelledError):
        sys.__unraisablehook__(unraisable)
