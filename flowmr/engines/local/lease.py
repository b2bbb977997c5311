"""Lends a lane of a pool to one attempt of a run, and turns a worker's exit into `WorkerDied`."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import Any

from flowmr.channels.mesh import Mesh
from flowmr.config.options import Options
from flowmr.engines.local import placement
from flowmr.engines.local.control import STALL_SECONDS
from flowmr.engines.local.environment import Environment
from flowmr.engines.local.exit_report import describe_exit
from flowmr.engines.local.pool import Exit, Pool, PoolSpec
from flowmr.engines.local.transport import decode_message, make_router
from flowmr.engines.local.worker.lane import ProcessWorker
from flowmr.operators.calls.settings.apply import Setting
from flowmr.runtime.ambient.caller_end import CallerEnd
from flowmr.runtime.ambient.random_streams import Seeds
from flowmr.runtime.driver.base import WorkerDied
from flowmr.runtime.driver.worker_group import WorkerGroup

# When a run fails or is cut short, a function that is still running is interrupted after the first
# delay, and abandoned after the second. After a complete run there is no time limit, so that each
# `fm.resource` can close.
_INTERRUPT_SECONDS = 0.2
_ABANDON_SECONDS = 2.0
# Time for a dead worker's last replies to arrive, so that the error names only unfinished tasks.
_LAST_REPLIES_SECONDS = 0.005


@asynccontextmanager
async def local(
    caller: CallerEnd, settings: Sequence[Setting], options: Options, group: object
) -> AsyncIterator[WorkerGroup]:
    spec, environment = PoolSpec.of(options), Environment.current(caller.state)
    digests = {place: each.digest for each in settings for place in each.places}
    # A pool that fails a run's checks is retired, and a run that starts a pool makes no checks.
    while True:
        pool, run = await placement.acquire(spec, environment, digests, group)
        with _Lease(pool, run) as lease, caller.attempt() as seeds:
            if not lease.begin(spec, options, environment, seeds):
                continue
            complete = False
            async with pool.events.listen(run, caller.receive):
                try:
                    if await lease.check_workers():
                        await lease.send_settings(settings)
                        yield lease.workers
                        complete = not lease.workers.abandoned
                        return
                finally:
                    await lease.end(complete)


class _Lease(ExitStack):
    """One attempt's place in a pool."""

    workers: WorkerGroup

    def __init__(self, pool: Pool, run: int) -> None:
        super().__init__()
        self._pool, self._run = pool, run
        self._loop = asyncio.get_running_loop()
        self._died: asyncio.Future[WorkerDied] = self._loop.create_future()
        self._clean = False
        # Until its workers are checked, none of the run's functions can be what holds up a worker.
        self._checked = run == pool.owner
        self.callback(lambda: placement.release(pool, run, self._clean))

    def begin(
        self, spec: PoolSpec, options: Options, environment: Environment, seeds: Seeds
    ) -> bool:
        """False if a worker is stalled."""
        pool = self._pool
        if not (mesh := pool.open_lane(self._run, spec, self)):
            pool.retired = True
            return False
        self._connect(mesh, spec.workers)
        for worker in range(spec.workers):
            setup = options, environment, pool.owner, seeds.split(worker)
            self._router.send(worker, ("begin", None, setup))
        isolate = partial(placement.isolate, pool)
        self.workers = WorkerGroup(self._router, spec.workers, pool.pids, isolate)
        return True

    async def check_workers(self) -> bool:
        """Whether those that other runs are using answer promptly, and hold no changed module."""
        if not self._checked:
            asking = asyncio.ensure_future(self._note_modules())
            try:
                answered = await self._wait_for(asking, STALL_SECONDS)
            finally:
                asking.cancel()
            if not answered:
                self._pool.retired = True
            self._checked = self._pool.is_usable()
        return self._checked

    async def send_settings(self, settings: Sequence[Setting]) -> None:
        """A large value is sent only if a worker answers that its own is different."""
        offer = [each.abridge() for each in settings]
        while offer:
            asking = asyncio.ensure_future(
                self.workers.call_all(ProcessWorker.apply_settings, offer)
            )
            try:
                await self._wait_for(asking, None)
                if not asking.done():
                    raise self._died.result()
            finally:
                asking.cancel()
            needed = set().union(*asking.result())
            offer = [it if it.digest in needed else it.abridge() for it in settings if needed]

    async def end(self, complete: bool) -> None:
        """Stop the run's actors and exit its resources. Only a `complete` run reports a failure."""
        finishing = asyncio.ensure_future(self._finish())
        try:
            if await self._wait_for(finishing, None if complete else _INTERRUPT_SECONDS):
                self._clean = _succeeded(finishing)
            elif self._checked:
                self._pool.interrupt(self._run)
                await self._wait_for(finishing, _ABANDON_SECONDS)
        finally:
            if not _succeeded(finishing):
                self._pool.retired = True
                if self._checked and not self._died.done():
                    self._pool.abandon(self._run, self.workers.size)
            finishing.cancel()
        if complete and not self._clean:
            raise (finishing.done() and finishing.exception()) or self._died.result()

    def _connect(self, mesh: Mesh, node: int) -> None:
        events = self._pool.fork_server.control.fileno()
        self._loop.add_reader(events, self._on_worker_event, events)
        self.callback(self._loop.remove_reader, events)
        mesh.attach(self._on_message)
        self.callback(mesh.detach)
        self._router = make_router(mesh, node, self._run)
        # A cancelled call sends a message later, when the mesh may be closed or lent again.
        self.callback(self._router.disconnect)

    async def _wait_for(self, task: asyncio.Future[Any], seconds: float | None) -> bool:
        """Whether the task ends, or a worker dies, in that time."""
        either: list[asyncio.Future[Any]] = [task, self._died]
        done, _ = await asyncio.wait(either, timeout=seconds, return_when="FIRST_COMPLETED")
        return bool(done)

    async def _finish(self) -> None:
        await self.workers.finish()
        await self._note_modules()

    async def _note_modules(self) -> None:
        for modules in await self.workers.call_all(ProcessWorker.imported_modules):
            self._pool.modules.update(modules)

    def _on_message(self, peer: int, data: bytearray) -> None:
        try:
            run, message = decode_message(data)
            if run == self._run:
                self._router.deliver(peer, message)
        except Exception as error:
            self.workers.scope.fail(error)

    def _on_worker_event(self, events: int) -> None:
        if exit := self._pool.poll_exit():
            self._loop.remove_reader(events)
            self._loop.call_later(_LAST_REPLIES_SECONDS, self._handle_exit, exit)

    def _handle_exit(self, exit: Exit) -> None:
        description = describe_exit(exit.worker, exit.status, self.workers)
        death = WorkerDied(description, exit.groups.get(self._run))
        self._died.set_result(death)
        self.workers.scope.fail(death)


def _succeeded(task: asyncio.Future[None]) -> bool:
    return task.done() and not task.cancelled() and not task.exception()
