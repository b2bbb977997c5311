"""The driver's handle on the workers of one attempt. An engine's job is to supply one."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeAlias

from flowmr.block import Block
from flowmr.channels.router import Router
from flowmr.config.options import Options
from flowmr.runtime.rpc import Client
from flowmr.runtime.tasks import Outlet, Partition, Report, Task

Engine: TypeAlias = Callable[[Options], AbstractAsyncContextManager["WorkerGroup"]]


class WorkerDied(Exception):
    """Ends an attempt. The driver decides whether to make another."""


class WorkerGroup:
    """Workers 0 to `workers - 1`, reached through a post whose last node is the driver."""

    def __init__(self, post: Router, workers: int, pids: Sequence[int] = ()) -> None:
        self.workers = workers
        self.pids = pids
        self.names: dict[int, str] = {}
        # Some task was given up, and its function may be running still.
        self.abandoned = False
        # The first error that no call is waiting for. It ends the attempt.
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        # What each worker has been given and has not finished, by ticket.
        self.running: dict[int, tuple[int, Task]] = {}
        self.latest_stage = ""
        self.last_reports: list[Report] = []
        self._outlets: dict[str, tuple[Outlet, int]] = {}
        self._post = post
        self._client = Client(post)
        self._numbers = itertools.count()
        self._watchers = [asyncio.create_task(self._watch(n)) for n in range(workers)]

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_result(error)

    def define(self, item: object, name: str = "") -> int:
        """Send every worker a step, an exchange or an outlet, and give its number."""
        number, definition = next(self._numbers), Block.of(item)
        self.names[number] = name or str(getattr(item, "label", None) or type(item).__name__)
        for worker in range(self.workers):
            self._client.tell(worker, "define", number, definition)
        return number

    def outlet(self, stage: str, outlet: Outlet) -> int:
        """The same, for a stage that may be made again at every epoch."""
        if stage not in self._outlets or self._outlets[stage][0] != outlet:
            self._outlets[stage] = outlet, self.define(outlet)
        return self._outlets[stage][1]

    async def run(self, task: Task, deliver: Callable[[Block], Awaitable[None]]) -> Report:
        """Have a task done, passing its parts to `deliver` as they come."""
        home = task.split.reducer if isinstance(task.split, Partition) else task.mapper
        worker, ticket = home % self.workers, next(self._numbers)
        parts = self._post.listen(ticket)
        self.running[ticket], self.latest_stage = (worker, task), task.stage
        call = asyncio.create_task(self._client.call(worker, "run", task, ticket))
        call.add_done_callback(lambda _: parts.end())
        try:
            async for block in parts:
                await deliver(block)
            report: Report = await call
            return report
        finally:
            if call.cancel() or call.cancelled():
                self.abandoned = True
            else:
                call.exception()
            self._post.unlisten(ticket)
            del self.running[ticket]

    async def everyone(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of `Worker` on every worker."""
        calls = (self._client.call(n, method, *arguments) for n in range(self.workers))
        return await asyncio.gather(*calls)

    async def ask(self, share: Partition) -> Any:
        return await self._client.call(share.reducer % self.workers, "ask", share)

    async def restore(self, exchange: int, reducer: int, saved: Block) -> None:
        await self._client.call(reducer % self.workers, "restore", exchange, reducer, saved)

    async def finish(self) -> None:
        """Stop all actors, and exit the workers' resources."""
        for watcher in self._watchers:
            watcher.cancel()
        self.last_reports = await self.everyone("finish")

    async def _watch(self, worker: int) -> None:
        try:
            await self._client.call(worker, "watch")
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            self.fail(error)
