"""A worker's end of a lane: a mesh and an event loop, which serve one run at a time."""

from __future__ import annotations

import asyncio
import os
import threading
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from contextvars import copy_context
from functools import partial

from flowmr import pickling
from flowmr.channels.mesh import Mesh, MeshHandles
from flowmr.channels.router import Router
from flowmr.config.options import Options
from flowmr.engines.local.environment import Environment, ImportedModule, WorkerEnvironment
from flowmr.engines.local.event_pipe import write_event
from flowmr.engines.local.transport import decode_message, make_router
from flowmr.engines.local.worker.interrupts import interrupt_thread
from flowmr.operators.calls.settings.apply import Setting
from flowmr.operators.context import Context
from flowmr.runtime.ambient.random_streams import Seeds
from flowmr.runtime.ambient.worker_end import get_worker_end
from flowmr.runtime.messages import WorkerReport
from flowmr.runtime.worker.service import Worker


class ProcessWorker(Worker):
    lane: WorkerLane
    end_run: Callable[[], None]

    async def finish(self) -> WorkerReport:
        try:
            return await super().finish()
        finally:
            self.lane.finished.set()
            self.end_run()

    async def apply_settings(self, settings: list[Setting]) -> set[bytes]:
        return self.lane.environment.settings.apply(settings)

    async def imported_modules(self) -> list[ImportedModule]:
        return self.lane.environment.imported_modules()


class WorkerLane:
    """Makes a `Worker` for each run, and passes that run's messages to its router."""

    def __init__(self, handles: MeshHandles, node: int, environment: WorkerEnvironment) -> None:
        self.environment = environment
        # Clear from a run's beginning until its actors have stopped and its resources have closed.
        self.finished = asyncio.Event()
        self.finished.set()
        self._closing = asyncio.Event()
        self._mesh = Mesh(handles, node)
        self._node = node
        self._run = -1
        self._router: Router | None = None
        # The context variables of the current run, which its tasks inherit.
        self._variables = copy_context()

    async def serve(self) -> None:
        self._mesh.attach(self._on_message)
        try:
            await self._closing.wait()
            await self.finished.wait()
        finally:
            if self._router:
                self._router.disconnect()
            self._mesh.detach()
            # The lane is part of a reference cycle, and the rings must not wait for a collection.
            del self._mesh

    def _on_message(self, peer: int, data: bytearray) -> None:
        try:
            run, message = self._variables.run(decode_message, data)
            if message[0] == "begin":
                self._variables = copy_context()
                self._variables.run(self._begin, run, *message[2])
            elif self._router and run == self._run:
                self._variables.run(self._router.deliver, peer, message)
        except BaseException:
            # The sender would wait for ever for a reply, but the driver does notice an exit.
            traceback.print_exc()
            os._exit(1)

    def _begin(
        self, run: int, options: Options, environment: Environment, owner: int, seeds: Seeds
    ) -> None:
        self.environment.enter(environment, owner, seeds)
        self.finished.clear()
        self._run, self._router = run, make_router(self._mesh, self._node, run)
        worker = ProcessWorker(Context(options, self._node, options.parallelism), self._router)
        worker.lane = self
        outbox = partial(write_event, self.environment.event_pipe, run)
        worker.end_run = get_worker_end().begin_run(environment.ambient, seeds, outbox)


class ExtraLane(WorkerLane):
    """A lane for one run, on a thread of its own. Another thread calls its public methods."""

    def __init__(self, handles: MeshHandles, node: int, environment: WorkerEnvironment) -> None:
        super().__init__(handles, node, environment)
        # Not uvloop, which fails if two of its loops start a subprocess at the same moment.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._run_loop, args=(handles,), name="flowmr-lane", daemon=True
        )
        self._thread.start()

    def interrupt(self) -> None:
        interrupt_thread(self._thread.ident or 0, self._is_in_task)

    def close(self) -> None:
        with suppress(RuntimeError):  # An interrupt has ended the loop.
            self._loop.call_soon_threadsafe(self._closing.set)

    def _is_in_task(self) -> bool:
        return not self.finished.is_set() and bool(asyncio.current_task(self._loop))

    def _run_loop(self, handles: MeshHandles) -> None:
        pickling.keep_own_classes()
        runner = asyncio.Runner(loop_factory=lambda: self._loop)
        with closing(handles), suppress(asyncio.CancelledError), runner:
            runner.run(self.serve())
