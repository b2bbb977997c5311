"""What the driver's stages share during one attempt at a run."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol

from flowmr.config.options import Options
from flowmr.operators.memory.spool import SpoolQuota
from flowmr.runtime.checkpoint.epochs import Epochs
from flowmr.runtime.checkpoint.state import CheckpointState
from flowmr.runtime.driver.work import SplitSizer
from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.tasks import Report


class Stateful(Protocol):
    async def save(self) -> None:
        """Put into the state whatever it does not hold yet."""


@dataclass
class Attempt:
    options: Options
    worker_group: WorkerGroup
    state: CheckpointState
    epochs: Epochs
    allowance: SpoolQuota
    absorb: Callable[[Report], None]
    # An error must wait for its place in the order, since what comes before may be all that is
    # wanted.
    patient: bool
    # The pace of each stage's current source, for those who watch.
    paces: dict[str, SplitSizer] = field(default_factory=dict)
    # What has state in the workers just now.
    stateful: list[Stateful] = field(default_factory=list)
    _tasks: set[asyncio.Task[Any]] = field(default_factory=set)

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run a task that ends with the attempt. If it raises, the attempt fails."""
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._on_exit)
        return task

    async def gather_reports(self, method: str, *arguments: Any) -> None:
        for report in await self.worker_group.everyone(method, *arguments):
            self.absorb(report)

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        # Cycles keep an attempt until the collector runs. Its driver's caches and result go now.
        self.absorb = lambda report: None

    def _on_exit(self, task: asyncio.Task[Any]) -> None:
        self._tasks.remove(task)
        if not task.cancelled() and (error := task.exception()):
            self.worker_group.fail(error)
