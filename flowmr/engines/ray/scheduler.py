"""Runs a stage as Ray tasks, `parallelism` at a time, and gives them in order as they finish."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from functools import cache
from typing import Any

from flowmr.engines.ray.event_buffer import deliver_events
from flowmr.engines.ray.object_store import Serialized, ShuffleBlock, format_ray_error
from flowmr.engines.ray.outputs import Writer, count_outputs
from flowmr.engines.ray.remote_task import RemoteTask, TaskResult, run_remote_task
from flowmr.engines.ray.task_spec import TASKS_PER_MAPPER, TaskSpec, TaskSpecs
from flowmr.errors import WorkerError
from flowmr.planning.physical.plan import PhysicalPlan
from flowmr.runtime.ambient.caller_end import CallerEnd
from flowmr.runtime.ambient.random_streams import Seeds
from flowmr.runtime.messages import WorkerReport
from flowmr.runtime.task_scope import TaskScope

# How long a cancelled task has to exit its resources, before its process is killed. If a task was
# only starting, Ray delivers its cancellation two seconds late.
_KILL_SECONDS = 4.0


@dataclass(frozen=True)
class FinishedTask:
    # One for each reducer, or a sequence in order. Some may be empty.
    outputs: list[ShuffleBlock]
    # What its writer returned.
    result: Any
    report: WorkerReport
    error: BaseException | None


class RayScheduler:
    """The tasks of one attempt."""

    def __init__(
        self,
        plan: PhysicalPlan,
        modules: Serialized,
        caller: CallerEnd,
        seeds: Seeds,
        add_report: Callable[[WorkerReport], None],
    ) -> None:
        self.options, self._may_stop_early = plan.options, plan.may_stop_early
        self.scope = TaskScope()
        self._modules, self._add_report = modules, add_report
        self._caller, self._ambient, self._seeds = caller, Serialized.of(caller.state), seeds
        # How many tasks each stage has had. A task's number sets its random streams apart.
        self._task_counts: Counter[str] = Counter()
        self._idle_workers = set(range(self.options.parallelism))
        self._worker_freed = asyncio.Event()
        self._cancelled: list[Any] = []
        # An error is about to end the attempt, so no more tasks start.
        self._failing = False

    async def run(
        self, name: str, specs: TaskSpecs, writer: Writer
    ) -> AsyncGenerator[FinishedTask, None]:
        """A task that failed is given with what it had made, and then its error is raised."""
        ahead = 2 * TASKS_PER_MAPPER * max(self.options.mappers, self.options.parallelism)
        queue: asyncio.Queue[asyncio.Task[FinishedTask] | None] = asyncio.Queue()
        window = asyncio.Semaphore(ahead)

        async def submit_all() -> None:
            try:
                serialized, first = Serialized.of(writer), 0
                async with aclosing(specs):
                    while await window.acquire() and (spec := await anext(specs, None)):
                        queue.put_nowait(await self._submit(name, spec, first, serialized, writer))
                        first += len(spec.splits)
            except Exception as error:
                self._fail_soon(error)
                raise
            finally:
                queue.put_nowait(None)

        submitting = self.scope.spawn(submit_all(), awaited=True)
        try:
            while running := await queue.get():
                task = await running
                window.release()
                self._add_report(task.report)
                yield task
                if task.error:
                    raise task.error
            await submitting
        finally:
            submitting.cancel()
            while not queue.empty():
                if running := queue.get_nowait():
                    running.cancel()

    async def run_writers(
        self, name: str, writers: Iterable[tuple[Writer, str | None]]
    ) -> list[Any]:
        """The results of tasks that have no input. Each is a writer, and the node for it if any."""
        started = [
            await self._submit(name, TaskSpec((), node=node), 0, Serialized.of(writer), writer)
            for writer, node in writers
        ]
        results = []
        for running in started:
            if (task := await running).error:
                raise task.error
            results.append(task.result)
        return results

    async def kill_cancelled_tasks(self) -> None:
        import ray

        if results := self._cancelled:
            _, still_running = await asyncio.to_thread(
                ray.wait, results, num_returns=len(results), timeout=_KILL_SECONDS
            )
            for result in still_running:
                ray.cancel(result, force=True)

    async def _submit(
        self, stage: str, spec: TaskSpec, first: int, serialized: Serialized, writer: Writer
    ) -> asyncio.Task[FinishedTask]:
        """Wait for an idle worker, and start a task on it."""
        # A `concurrency` of n is divided among the first n workers, so only those may run the task.
        usable = spec.concurrency or self.options.parallelism
        while self._failing or min(self._idle_workers, default=usable) >= usable:
            self._worker_freed.clear()
            await self._worker_freed.wait()
        self._idle_workers.remove(worker := min(self._idle_workers))

        def free_worker(_: object) -> None:
            self._idle_workers.add(worker)
            self._worker_freed.set()

        self._task_counts[stage] += 1
        seeds = self._seeds.split(stage, self._task_counts[stage])
        setup = self.options, worker, self._modules, self._ambient, seeds
        task = RemoteTask(stage, spec, first, serialized, writer.reducers, *setup)
        running = self.scope.spawn(self._run_task(task), awaited=True)
        running.add_done_callback(free_worker)
        return running

    async def _run_task(self, task: RemoteTask) -> FinishedTask:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        retries, node = self.options.worker_retries, task.spec.node
        function = _remote().options(
            name=task.stage,
            num_returns=count_outputs(task.reducers) + 1,
            max_retries=retries,
            scheduling_strategy=node and NodeAffinitySchedulingStrategy(node, soft=True),
        )
        *references, last = function.remote(task)
        try:
            result: TaskResult = await last
        except asyncio.CancelledError:
            ray.cancel(last)
            self._cancelled.append(last)
            raise
        except ray.exceptions.RayError as error:
            # Ray logs the same error for each reference that nobody has looked at.
            await asyncio.gather(*references, return_exceptions=True)
            death = WorkerError(
                f"a task could not be finished, and worker_retries is {retries}\n"
                f"  in: {task.stage}\n  split: {task.spec}\n  {format_ray_error(error)}\n"
                '  To debug a function, use engine="inline".'
            )
            self._fail_soon(death)
            raise death from error
        if result.events:
            await asyncio.to_thread(deliver_events, result.events, self._caller.receive)
        failure = result.failure.rebuild() if result.failure else None
        if failure:
            self._fail_soon(failure)
        counters, meters, value = result.report.decode()
        described = zip(references, result.outputs, strict=True)
        outputs = [ShuffleBlock(reference, *figures) for reference, figures in described]
        return FinishedTask(outputs, value, WorkerReport.of(counters, meters), failure)

    def _fail_soon(self, error: BaseException) -> None:
        if not self._may_stop_early:
            self._failing = True
            self.scope.fail_soon(error)


@cache
def _remote() -> Any:
    import ray

    return ray.remote(run_remote_task)
