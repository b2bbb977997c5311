"""Runs a stage's lanes as Ray tasks, `parallelism` at a time, and gives their outcomes in order."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from flowmr.config.options import Options
from flowmr.engines.ray.object_store import Sealed, ShuffleBlock, cause
from flowmr.engines.ray.outputs import Outlet, parcel_count
from flowmr.engines.ray.remote_task import Receipt, Task, perform
from flowmr.engines.ray.task_spec import TASKS_PER_MAPPER, Lanes, TaskSpec
from flowmr.errors import WorkerError
from flowmr.runtime.tasks import Report

T = TypeVar("T")

# How long an error waits for an earlier one, when the whole flow is wanted.
_ERROR_SECONDS = 0.25
# How long a cancelled task has to exit its resources, before its process is killed. If a task was
# only starting, Ray delivers its cancellation two seconds late.
_KILL_SECONDS = 4.0


@dataclass(frozen=True)
class Outcome:
    # One for each reducer, or a sequence in order. Some may be empty.
    parcels: list[ShuffleBlock]
    result: Any
    report: Report
    error: BaseException | None


class Scheduler:
    """The tasks of one attempt. If it is `patient`, an error waits for its place in the order."""

    def __init__(
        self, options: Options, neighbours: Sealed, absorb: Callable[[Report], None], patient: bool
    ) -> None:
        self.options = options
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._neighbours, self._absorb, self._patient = neighbours, absorb, patient
        self._idle = set(range(options.parallelism))
        self._freed = asyncio.Event()
        self._spawned: set[asyncio.Task[Any]] = set()
        self._abandoned: list[Any] = []
        # An error is about to end the attempt, so no more tasks start.
        self._doomed = False

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run something that ends with the attempt."""
        task = asyncio.create_task(coroutine)
        self._spawned.add(task)
        task.add_done_callback(self._spawned.remove)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def run(self, name: str, lanes: Lanes, outlet: Outlet) -> AsyncGenerator[Outcome, None]:
        """A task that failed gives what it made until then, and its error comes next."""
        ahead = 2 * TASKS_PER_MAPPER * max(self.options.mappers, self.options.parallelism)
        queue: asyncio.Queue[asyncio.Task[Outcome] | None] = asyncio.Queue()
        window = asyncio.Semaphore(ahead)
        dealer = self.spawn(self._deal(name, lanes, outlet, queue, window))
        try:
            while running := await queue.get():
                outcome = await running
                window.release()
                self._absorb(outcome.report)
                yield outcome
                if outcome.error:
                    raise outcome.error
            await dealer
        finally:
            dealer.cancel()
            while not queue.empty():
                if running := queue.get_nowait():
                    running.cancel()

    async def close(self) -> None:
        import ray

        for task in self._spawned:
            task.cancel()
        await asyncio.gather(*self._spawned, return_exceptions=True)
        if receipts := self._abandoned:
            _, stubborn = await asyncio.to_thread(
                ray.wait, receipts, num_returns=len(receipts), timeout=_KILL_SECONDS
            )
            for receipt in stubborn:
                ray.cancel(receipt, force=True)

    async def _deal(
        self,
        name: str,
        lanes: Lanes,
        outlet: Outlet,
        queue: asyncio.Queue[asyncio.Task[Outcome] | None],
        window: asyncio.Semaphore,
    ) -> None:
        try:
            sealed, first = Sealed.of(outlet), 0
            async with aclosing(lanes):
                while await window.acquire() and (lane := await anext(lanes, None)):
                    worker = await self._idle_worker(lane)
                    task = Task(
                        name,
                        lane,
                        first,
                        sealed,
                        outlet.reducers,
                        self.options,
                        worker,
                        self._neighbours,
                    )
                    queue.put_nowait(running := self.spawn(self._perform(task)))
                    running.add_done_callback(lambda _, number=worker: self._free(number))  # type: ignore[misc]
                    first += len(lane.splits)
        except Exception as error:
            self._hurry(error)
            raise
        finally:
            queue.put_nowait(None)

    async def _idle_worker(self, lane: TaskSpec) -> int:
        # A cap on calls is divided among the first workers, so those past it get none.
        able = lane.cap or self.options.parallelism
        while self._doomed or min(self._idle, default=able) >= able:
            self._freed.clear()
            await self._freed.wait()
        self._idle.remove(worker := min(self._idle))
        return worker

    def _free(self, worker: int) -> None:
        self._idle.add(worker)
        self._freed.set()

    async def _perform(self, task: Task) -> Outcome:
        import ray

        retries = self.options.worker_retries
        function = _remote().options(
            name=task.stage, num_returns=parcel_count(task.reducers) + 1, max_retries=retries
        )
        *references, last = function.remote(task)
        try:
            receipt: Receipt = await last
        except asyncio.CancelledError:
            ray.cancel(last)
            self._abandoned.append(last)
            raise
        except ray.exceptions.RayError as error:
            # Ray logs the same error for each reference that nobody has looked at.
            await asyncio.gather(*references, return_exceptions=True)
            death = WorkerError(
                f"a task could not be finished, and worker_retries is {retries}\n"
                f"  in: {task.stage}\n  split: {task.lane}\n  {cause(error)}\n"
                '  To debug a function, use engine="inline".'
            )
            self._hurry(death)
            raise death from error
        failure = receipt.failure.rebuild() if receipt.failure else None
        if failure:
            self._hurry(failure)
        counters, meters, result = receipt.report.decode()
        parcels = [
            ShuffleBlock(ref, *rest) for ref, rest in zip(references, receipt.parcels, strict=True)
        ]
        return Outcome(parcels, result, Report(counters, meters), failure)

    def _hurry(self, error: BaseException) -> None:
        def fail() -> None:
            if not self.failure.done():
                self.failure.set_result(error)

        if not self._patient:
            self._doomed = True
            asyncio.get_running_loop().call_later(_ERROR_SECONDS, fail)


@cache
def _remote() -> Any:
    import ray

    return ray.remote(perform)
