"""The default engine: a warm pool of worker processes on this machine."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from flowmr.config.options import Options
from flowmr.engines.local.environment import Environment
from flowmr.engines.local.pool import Pool, borrow, give_back
from flowmr.engines.local.transport import opened, post_over
from flowmr.runtime.driver.worker_group import WorkerDied, WorkerGroup
from flowmr.runtime.tasks import Partition, Task

# When a run ends, a function that is still going is interrupted after the first of these, and
# its process killed after the second. A run that went well waits for its resources to exit.
_INTERRUPT_SECONDS = 0.2
_KILL_SECONDS = 2.0
# A dead worker's last replies are taken in before it is said what it was doing.
_SETTLE_SECONDS = 0.005


@asynccontextmanager
async def local(options: Options) -> AsyncIterator[WorkerGroup]:
    session = _Session(borrow(options), options)
    patience: float | None = _KILL_SECONDS
    try:
        yield session.worker_group
        patience = _KILL_SECONDS if session.worker_group.abandoned else None
    finally:
        await session.end(patience)


class _Session:
    """One attempt's use of a pool."""

    def __init__(self, pool: Pool, options: Options) -> None:
        self._pool, self._run = pool, next(pool.runs)
        self._loop = asyncio.get_running_loop()
        self._died: asyncio.Future[WorkerDied] = self._loop.create_future()
        workers = pool.shape.workers
        self._post = post_over(pool.mesh, workers, self._run)
        pool.mesh.attach(self._on_message)
        beginning = options, Environment.current()
        self._loop.add_reader(pool.nursery.line.fileno(), self._on_news)
        for worker in range(workers):
            self._post.send(worker, ("begin", None, beginning))
        self.worker_group = WorkerGroup(self._post, workers, pool.pids)

    async def end(self, patience: float | None) -> None:
        finishing, reusable = asyncio.ensure_future(self._finish()), False
        either: list[asyncio.Future[object]] = [finishing, self._died]  # type: ignore[list-item]
        try:
            done, _ = await asyncio.wait(
                either, timeout=patience and _INTERRUPT_SECONDS, return_when="FIRST_COMPLETED"
            )
            reusable = finishing in done and not finishing.exception()
            if not done:
                self._pool.interrupt()
                await asyncio.wait(either, timeout=patience, return_when="FIRST_COMPLETED")
            elif not reusable and patience is None:
                raise finishing.exception() if finishing in done else self._died.result()  # type: ignore[misc]
        finally:
            finishing.cancel()
            # Cancelled calls still send, and by then the mesh may be closed or another run's.
            self._post.disconnect()
            self._pool.mesh.detach()
            self._loop.remove_reader(self._pool.nursery.line.fileno())
            if reusable:
                give_back(self._pool)
            else:
                self._pool.kill()

    async def _finish(self) -> None:
        await self.worker_group.finish()
        for modules in await self.worker_group.everyone("newly_loaded"):
            self._pool.modules |= modules

    def _on_message(self, peer: int, data: bytearray) -> None:
        try:
            run, message = opened(data)
            if run == self._run:
                self._post.deliver(peer, message)
        except Exception as error:
            self.worker_group.fail(error)

    def _on_news(self) -> None:
        if not (news := self._pool.death()):
            return
        self._loop.remove_reader(self._pool.nursery.line.fileno())
        self._loop.call_later(_SETTLE_SECONDS, self._mourn, *news)

    def _mourn(self, worker: int | None, status: int) -> None:
        if worker is None:
            death = WorkerDied(f"the workers' parent process {_fate(status)}")
        else:
            death = WorkerDied(f"worker {worker} {_fate(status)}{self._last_work(worker)}")
        self._died.set_result(death)
        self.worker_group.fail(death)

    def _last_work(self, worker: int) -> str:
        """A mapper takes its splits in turn, so the oldest of each is the one in its hands."""
        oldest: dict[tuple[str, int], Task] = {}
        for its_worker, task in self.worker_group.running.values():
            if its_worker == worker:
                oldest.setdefault((task.stage, task.mapper), task)
        lines = [f"\n  in: {self._steps(task)}\n  split: {task.split}" for task in oldest.values()]
        stage = self.worker_group.latest_stage
        return "".join(lines) or (f"\n  in: {stage}, between splits" if stage else " as it began")

    def _steps(self, task: Task) -> str:
        source = [task.split.exchange] if isinstance(task.split, Partition) else []
        return ", ".join(
            [*(self.worker_group.names[n] for n in (*source, *task.steps)), task.stage]
        )


def _fate(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((each.name for each in signal.Signals if each == -status), "a signal")
    hint = " (often for using too much memory)" if name == "SIGKILL" else ""
    return f"was killed by {name}{hint}"
