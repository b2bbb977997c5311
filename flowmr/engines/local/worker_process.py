"""The life of a worker process: it serves one run after another, and dies with its driver."""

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

from flowmr.channels.mesh import Mesh, Wiring
from flowmr.channels.router import Router
from flowmr.config.options import Options
from flowmr.engines.local.environment import Environment, Imports
from flowmr.engines.local.transport import opened, post_over
from flowmr.operators.context import Context
from flowmr.runtime.tasks import Report
from flowmr.runtime.worker.service import Worker

# Batches make many objects that live briefly and hold no cycles, so looking often finds nothing.
GC_THRESHOLD = 100_000


class _ProcessWorker(Worker):
    imports: Imports

    async def finish(self) -> Report:
        try:
            return await super().finish()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()

    async def newly_loaded(self) -> Any:
        return self.imports.newly_loaded()


class _Host:
    def __init__(self, wiring: Wiring, node: int) -> None:
        self._mesh = Mesh(wiring, node)
        self._node, self._workers = node, len(wiring.bells) - 1
        self._imports = Imports()
        self._run = -1
        self._post: Router | None = None

    async def serve(self) -> None:
        self._mesh.attach(self._on_message)
        await asyncio.Event().wait()

    def _on_message(self, peer: int, data: bytearray) -> None:
        try:
            run, message = opened(data)
            if message[0] == "begin":
                self._begin(run, *message[2])
            elif self._post and run == self._run:
                self._post.deliver(peer, message)
        except BaseException:
            # Somebody waits for the answer to this message. A death is noticed; silence is not.
            traceback.print_exc()
            os._exit(1)

    def _begin(self, run: int, options: Options, surroundings: Environment) -> None:
        surroundings.adopt()
        self._run, self._post = run, post_over(self._mesh, self._node, run)
        worker = _ProcessWorker(Context(options, self._node, self._workers), self._post)
        worker.imports = self._imports


def main(node: int, lifeline: int, wiring: Wiring) -> None:
    threading.Thread(target=_die_with_driver, args=(lifeline,), daemon=True).start()
    signal.signal(signal.SIGUSR1, _interrupt_function)
    sys.unraisablehook = _report_unraisable
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Whole lines, so that what workers print does not mingle.
        sys.stdout.reconfigure(line_buffering=True, write_through=False)
    gc.set_threshold(GC_THRESHOLD)
    uvloop.run(_Host(wiring, node).serve())


def _die_with_driver(lifeline: int) -> None:
    """The nursery sees to this too, unless it has been killed."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def _interrupt_function(number: int, frame: FrameType | None) -> None:
    """The run is over, and a function is still holding the loop."""
    if asyncio.current_task():
        raise asyncio.CancelledError


def _report_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """That interrupt may fall within a finalizer. Then Python drops it, and the driver kills."""
    if not issubclass(unraisable.exc_type, asyncio.CancelledError):
        sys.__unraisablehook__(unraisable)
