"""The driver's handle on the workers of one attempt. An engine's job is to supply one."""

from __future__ import annotations

import asyncio
import itertools
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from flowmr.block import Block
from flowmr.channels.router import Router
from flowmr.config.options import Options
from flowmr.operators.calls.tables import cache as table_cache
from flowmr.runtime.messages import Outlet, Partition, Task, WorkerReport
from flowmr.runtime.rpc import Client
from flowmr.runtime.task_scope import TaskScope
from flowmr.runtime.worker.service import Worker

T = TypeVar("T")
A = ParamSpec("A")

# The second argument is an isolation group, or None. Only runs of one group may share workers.
Engine: TypeAlias = Callable[[Options, object], AbstractAsyncContextManager["WorkerGroup"]]


class WorkerGroup:
    """Workers 0 to `size - 1`, reached through a router whose last node is the driver."""

    def __init__(
        self,
        router: Router,
        size: int,
        pids: Sequence[int] = (),
        isolate: Callable[[], bool] = lambda: True,
    ) -> None:
        self.size = size
        self.pids = pids
        # Keeps later runs off these workers, or gives False if another run is on them already.
        self.isolate = isolate
        # The attempt's tasks in the driver. A worker's death, or an actor's error, fails it.
        self.scope = TaskScope()
        # A task was cancelled, and its function may be running still.
        self.abandoned = False
        # For the message of a worker's death: what each number stands for, each unfinished task
        # with its worker, and the stage of the last task to start.
        self.names: dict[int, str] = {}
        self.running: dict[int, tuple[int, Task]] = {}
        self.latest_stage = ""
        self._reports: deque[WorkerReport] = deque()
        self._outlets: dict[str, tuple[Outlet, int]] = {}
        self._sent_tables: table_cache.SentTables = {}
        self._router = router
        self._client = Client(router, partial(_keep_report, self._reports))
        self._numbers = itertools.count()
        self._watchers = [asyncio.create_task(self._watch(n)) for n in range(size)]

    def define(self, item: object, name: object) -> int:
        """Send every worker a step, an exchange or an outlet, and give the number for it."""
        with table_cache.sharing(self._sent_tables):
            number, definition = next(self._numbers), Block.of(item)
        self.names[number] = str(name)
        for worker in range(self.size):
            self._client.tell(worker, Worker.define, number, definition)
        return number

    def define_outlet(self, stage: str, outlet: Outlet) -> int:
        """`define` for an outlet. A stage that is made again at every epoch sends it only once."""
        if stage not in self._outlets or self._outlets[stage][0] != outlet:
            self._outlets[stage] = outlet, self.define(outlet, stage)
        return self._outlets[stage][1]

    async def run(self, task: Task, deliver: Callable[[Block], Awaitable[None]]) -> WorkerReport:
        """Have a task done, passing its parts to `deliver` as they come."""
        actor = task.split.reducer if isinstance(task.split, Partition) else task.mapper
        worker, channel = actor % self.size, next(self._numbers)
        parts = self._router.listen(channel)
        self.running[channel], self.latest_stage = (worker, task), task.stage
        call = asyncio.create_task(self._client.call(worker, Worker.run, task, channel))
        call.add_done_callback(lambda _: parts.end())
        try:
            async for block in parts:
                await deliver(block)
            report = await call
            if report.last_part:
                await deliver(report.last_part)
            return report
        finally:
            if call.cancel() or call.cancelled():
                self.abandoned = True
            else:
                call.exception()  # Else asyncio logs it, if `deliver` raised first.
            self._router.unlisten(channel)
            del self.running[channel]

    async def call_reducer(self, exchange: int, reducer: int, function: Callable[[Any], T]) -> T:
        worker = reducer % self.size
        return await self._client.call(worker, Worker.call_reducer, exchange, reducer, function)

    async def call_function(self, worker: int, function: Block) -> Any:
        return await self._client.call(worker, Worker.call_function, function)

    async def call_all(
        self,
        method: Callable[Concatenate[Any, A], Awaitable[T]],
        *arguments: A.args,
        **_: A.kwargs,
    ) -> list[T]:
        """Call a method of `Worker` on every worker."""
        calls = (self._client.call(n, method, *arguments) for n in range(self.size))
        return await asyncio.gather(*calls)

    async def finish(self) -> None:
        """Stop all actors, and exit the workers' resources."""
        for watcher in self._watchers:
            watcher.cancel()
        await self.call_all(Worker.finish)

    def take_reports(self) -> Iterator[WorkerReport]:
        """Those that have come since the last call.

        A report has the counts of all of a worker's steps, so it is kept even if its task was
        cancelled, as those before a `limit` are.
        """
        while self._reports:
            yield self._reports.popleft()

    async def _watch(self, worker: int) -> None:
        try:
            await self._client.call(worker, Worker.watch)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self.scope.fail(error)


def _keep_report(reports: deque[WorkerReport], result: object) -> None:
    if isinstance(result, WorkerReport):
        reports.append(result)
