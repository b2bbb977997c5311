"""Lends a pool to one attempt of a run, and turns a worker's exit into `WorkerDied`."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from flowmr.config.options import Options
from flowmr.engines.local.environment import Environment
from flowmr.engines.local.pool import Pool, acquire, release
from flowmr.engines.local.transport import decode_message, make_router
from flowmr.engines.local.worker_process import ProcessWorker
from flowmr.runtime.driver.base import WorkerDied
from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.messages import Partition, Task

# When a run fails or is cut short, a function that is still running is interrupted after the first
# delay, and its process is killed after the second. After a complete run there is no time limit,
# so that each `fm.resource` can close.
_INTERRUPT_SECONDS = 0.2
_KILL_SECONDS = 2.0
# Time for a dead worker's last replies to arrive, so that the error names only unfinished tasks.
_LAST_REPLIES_SECONDS = 0.005


@asynccontextmanager
async def local(options: Options) -> AsyncIterator[WorkerGroup]:
    lease = _Lease(acquire(options), options)
    kill_after: float | None = _KILL_SECONDS
    try:
        yield lease.worker_group
        kill_after = _KILL_SECONDS if lease.worker_group.abandoned else None
    finally:
        await lease.end(kill_after)


class _Lease:
    """One attempt's use of a pool."""

    def __init__(self, pool: Pool, options: Options) -> None:
        self._pool, self._run = pool, next(pool.run_numbers)
        self._loop = asyncio.get_running_loop()
        self._died: asyncio.Future[WorkerDied] = self._loop.create_future()
        workers = pool.spec.workers
        self._router = make_router(pool.mesh, workers, self._run)
        pool.mesh.attach(self._on_message)
        setup = options, Environment.current()
        self._loop.add_reader(pool.fork_server.control.fileno(), self._on_worker_event)
        for worker in range(workers):
            self._router.send(worker, ("begin", None, setup))
        self.worker_group = WorkerGroup(self._router, workers, pool.pids)

    async def end(self, kill_after: float | None) -> None:
        """Release the pool if its workers finish cleanly, and otherwise kill it."""
        finishing, reusable = asyncio.ensure_future(self._finish()), False
        either: list[asyncio.Future[object]] = [finishing, self._died]  # type: ignore[list-item]
        try:
            done, _ = await asyncio.wait(
                either, timeout=kill_after and _INTERRUPT_SECONDS, return_when="FIRST_COMPLETED"
            )
            reusable = finishing in done and not finishing.exception()
            if not done:
                self._pool.interrupt()
                await asyncio.wait(either, timeout=kill_after, return_when="FIRST_COMPLETED")
            elif not reusable and kill_after is None:
                raise finishing.exception() if finishing in done else self._died.result()  # type: ignore[misc]
        finally:
            finishing.cancel()
            # A cancelled call sends a message later, when the mesh may be closed or lent again.
            self._router.disconnect()
            self._pool.mesh.detach()
            self._loop.remove_reader(self._pool.fork_server.control.fileno())
            if reusable:
                release(self._pool)
            else:
                self._pool.kill()

    async def _finish(self) -> None:
        await self.worker_group.finish()
        for modules in await self.worker_group.call_all(ProcessWorker.newly_loaded):
            self._pool.modules |= modules

    def _on_message(self, peer: int, data: bytearray) -> None:
        try:
            run, message = decode_message(data)
            if run == self._run:
                self._router.deliver(peer, message)
        except Exception as error:
            self.worker_group.scope.fail(error)

    def _on_worker_event(self) -> None:
        if not (exited := self._pool.poll_exit()):
            return
        self._loop.remove_reader(self._pool.fork_server.control.fileno())
        self._loop.call_later(_LAST_REPLIES_SECONDS, self._handle_exit, *exited)

    def _handle_exit(self, worker: int | None, status: int) -> None:
        if worker is None:
            death = WorkerDied(f"the workers' parent process {_exit_reason(status)}")
        else:
            death = WorkerDied(
                f"worker {worker} {_exit_reason(status)}{self._describe_work(worker)}"
            )
        self._died.set_result(death)
        self.worker_group.scope.fail(death)

    def _describe_work(self, worker: int) -> str:
        """A mapper runs its tasks in order, so its oldest task is the one that it was running."""
        oldest: dict[tuple[str, int], Task] = {}
        for its_worker, task in self.worker_group.running.values():
            if its_worker == worker:
                oldest.setdefault((task.stage, task.mapper), task)
        lines = [
            f"\n  in: {self._describe_steps(task)}\n  split: {task.split}"
            for task in oldest.values()
        ]
        stage = self.worker_group.latest_stage
        return "".join(lines) or (f"\n  in: {stage}, between splits" if stage else " as it began")

    def _describe_steps(self, task: Task) -> str:
        source = [task.split.exchange] if isinstance(task.split, Partition) else []
        return ", ".join(
            [*(self.worker_group.names[n] for n in (*source, *task.steps)), task.stage]
        )


def _exit_reason(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((each.name for each in signal.Signals if each == -status), "a signal")
    hint = " (often for using too much memory)" if name == "SIGKILL" else ""
    return f"was killed by {name}{hint}"
