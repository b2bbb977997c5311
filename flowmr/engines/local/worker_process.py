"""A worker process: it serves one run after another, and dies with its driver."""

from __future__ import annotations

import asyncio
import gc
import io
import os
import signal
import sys
import threading
import traceback
from types import FrameType
from typing import Any

import uvloop

from flowmr.channels.mesh import Mesh, MeshHandles
from flowmr.channels.router import Router
from flowmr.config.options import Options
from flowmr.engines.local.environment import Environment, ImportTracker
from flowmr.engines.local.transport import decode_message, make_router
from flowmr.operators.context import Context
from flowmr.runtime.messages import WorkerReport
from flowmr.runtime.worker.service import Worker

# Batches make many objects that live briefly and hold no cycles, so collecting often is a waste.
GC_THRESHOLD = 100_000


class ProcessWorker(Worker):
    imports: ImportTracker

    async def finish(self) -> WorkerReport:
        try:
            return await super().finish()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()

    async def newly_loaded(self) -> Any:
        return self.imports.newly_loaded()


class _Dispatcher:
    """Makes a `Worker` for each run, and passes that run's messages to its router."""

    def __init__(self, handles: MeshHandles, node: int) -> None:
        self._mesh = Mesh(handles, node)
        self._node, self._workers = node, len(handles.wake_writers) - 1
        self._imports = ImportTracker()
        self._run = -1
        self._router: Router | None = None

    async def serve(self) -> None:
        self._mesh.attach(self._on_message)
        await asyncio.Event().wait()

    def _on_message(self, peer: int, data: bytearray) -> None:
        try:
            run, message = decode_message(data)
            if message[0] == "begin":
                self._begin(run, *message[2])
            elif self._router and run == self._run:
                self._router.deliver(peer, message)
        except BaseException:
            # The sender would wait for ever for a reply, but the driver does notice an exit.
            traceback.print_exc()
            os._exit(1)

    def _begin(self, run: int, options: Options, environment: Environment) -> None:
        environment.apply()
        self._run, self._router = run, make_router(self._mesh, self._node, run)
        worker = ProcessWorker(Context(options, self._node, self._workers), self._router)
        worker.imports = self._imports


def main(node: int, lifeline: int, handles: MeshHandles) -> None:
    threading.Thread(target=_die_with_driver, args=(lifeline,), daemon=True).start()
    signal.signal(signal.SIGUSR1, _interrupt_function)
    sys.unraisablehook = _report_unraisable
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whole lines, so that what workers print does not mingle.
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    gc.set_threshold(GC_THRESHOLD)
    uvloop.run(_Dispatcher(handles, node).serve())


def _die_with_driver(lifeline: int) -> None:
    """The fork server kills the workers too, but it may itself have been killed."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _interrupt_function(number: int, frame: FrameType | None) -> None:
    """Handles SIGUSR1, which means that the run is over but a function still blocks the loop."""
    if asyncio.current_task():
        raise asyncio.CancelledError


def _report_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Hides an interrupt that landed in a finalizer. The driver will kill this worker instead."""
    if not issubclass(unraisable.exc_type, asyncio.CancelledError):
        sys.__unraisablehook__(unraisable)
