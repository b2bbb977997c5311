"""Has the workers do a sink's tasks, such as copying staged output, so the driver need not."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Iterator

from flowmr.block import Block
from flowmr.operators.protocols import Sink, SinkPhase, SinkTask
from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.threads import SideThread


class SinkTaskRunner:
    """Serves one attempt. One phase runs at a time, as `Sink.tasks` requires."""

    def __init__(self, sink: Sink, thread: SideThread, workers: WorkerGroup) -> None:
        self._sink, self._thread, self._workers = sink, thread, workers
        self._turns = itertools.cycle(range(workers.size))
        self._lock = asyncio.Lock()
        self._background: asyncio.Task[None] | None = None
        self._failure: Exception | None = None

    def note_accepted(self) -> None:
        """Start on the tasks that the accepted parts have made, while the flow goes on."""
        if self._sink.has_tasks("accept") and (self._background is None or self._background.done()):
            self._background = self._workers.scope.spawn(self.run("accept"))

    async def run(
        self, phase: SinkPhase, then: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Do a phase's tasks, and call `then` before any others begin."""
        async with self._lock:
            # The sink counts a task that it has given as done, so nothing may follow a failed one.
            if self._failure:
                raise self._failure
            try:
                if self._sink.has_tasks(phase):
                    await self._run_rounds(phase)
            except Exception as error:
                self._failure = error
                raise
            if then:
                await then()

    async def _run_rounds(self, phase: SinkPhase) -> None:
        workers, thread, rounds = self._workers, self._thread, self._sink.tasks(phase)
        is_quick = phase == "accept" and self._sink.accepts_quickly
        call = thread.call_quick if is_quick else thread.call
        while (tasks := await call(next, rounds, None)) is not None:
            queue = iter(tasks)
            chosen = itertools.islice(self._turns, min(len(tasks), workers.size))
            await asyncio.gather(
                *(workers.scope.spawn(self._drain(queue, n), awaited=True) for n in chosen)
            )

    async def _drain(self, queue: Iterator[SinkTask], worker: int) -> None:
        for task in queue:
            await self._workers.call_function(worker, Block.of(task))
