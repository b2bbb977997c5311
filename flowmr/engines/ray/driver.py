"""One action on Ray, from its first task to its commit.

Ray makes up for a dead worker or a lost node by running tasks again. Only where that cannot give
the exact result does the driver make a new attempt, from the sources.
"""

from __future__ import annotations

from contextlib import aclosing, closing
from dataclasses import replace
from functools import partial
from typing import Any

from flowmr.config.options import Options
from flowmr.config.precedence import current_options
from flowmr.engines.ray.connection import connect
from flowmr.engines.ray.executor import RULES, RayExecutor
from flowmr.engines.ray.object_store import Serialized, ShuffleBlock, fetch_blocks
from flowmr.engines.ray.outputs import CollectorWriter
from flowmr.engines.ray.path_check import check_paths
from flowmr.engines.ray.scheduler import RayScheduler
from flowmr.engines.ray.sink_tasks import run_sink_tasks
from flowmr.engines.ray.task_spec import TASKS_PER_MAPPER
from flowmr.engines.ray.user_modules import UserModules
from flowmr.errors import ConfigError, PlanError, WorkerError
from flowmr.operators.context import Counters
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.physical.nodes import SinkExec, StoreExec
from flowmr.planning.physical.plan import PhysicalPlan
from flowmr.planning.settings import find_settings
from flowmr.runtime.ambient.caller_end import CallerEnd
from flowmr.runtime.driver.base import Driver, WorkerDied
from flowmr.runtime.threads import SideThread

# The most Ray objects that one shuffle may make. The driver keeps a few kilobytes for each.
_MOST_SHUFFLE_BLOCKS = 10_000_000
_ADVICE = 'Run this action with engine="local".'


class RayDriver(Driver):
    def __init__(self, logical: LogicalPlan, sink: Sink, options: Options) -> None:
        super().__init__(logical, sink, options)
        _check_supported(self.plan)
        sink.on_cluster = True
        self._counters = Counters()
        self._sink_has_records = False
        self._settings = find_settings(logical, sink)
        self._caller = CallerEnd(may_resume=False)

    @property
    def counters(self) -> Counters:
        return self._counters

    async def run(self) -> Any:
        cluster = await connect()
        fitted = current_options(cluster.cpus, cluster.memory)
        sizes = ("parallelism", "mappers", "reducers", "memory")
        self.replan(replace(self.options, **{name: getattr(fitted, name) for name in sizes}))
        _check_shuffle_size(self.plan)
        await check_paths(self.plan.logical, cluster)
        sources = UserModules.current(with_environment=cluster.private)
        modules = Serialized.of(sources.with_settings(self._settings))
        if not cluster.private:
            self._caller.state = self._caller.state.for_other_machines()
        self._sink_thread = SideThread()
        with closing(self.dead_letters):
            try:
                await self._attempt_until_done(modules)
                return await self._call_sink(self.sink.finish)
            finally:
                await self._sink_thread.call(self.sink.close, False)
                self._sink_thread.shutdown()

    async def _attempt_until_done(self, modules: Serialized) -> None:
        while True:
            self._counters = Counters()
            await self._sink_thread.call(self.sink.open, self.options, None, False)
            self.dead_letters.open({})
            try:
                return await self._attempt(modules)
            except WorkerDied as loss:
                if reason := self._why_no_retry():
                    raise WorkerError(f"{loss}\n  {reason}") from None
                self.retries += 1

    async def _attempt(self, modules: Serialized) -> None:
        add_report = partial(self._add_report, self._counters)
        with self._caller.attempt() as seeds:
            scheduler = RayScheduler(self.plan, modules, self._caller, seeds, add_report)
            try:
                await scheduler.scope.run(self._fill_sink(scheduler))
            finally:
                await scheduler.kill_cancelled_tasks()

    def _why_no_retry(self) -> str | None:
        if not all(scan.logical.source.rewinds for scan in self.plan.scans):
            return "The input cannot be read again."
        if self.sink.shows_output_early and self._sink_has_records:
            return "Part of the result has been given out."
        if self.retries == self.options.worker_retries:
            return f"The run began {self.retries + 1} times, and worker_retries is {self.retries}."
        return None

    async def _fill_sink(self, scheduler: RayScheduler) -> None:
        (root,) = self.plan.roots
        specs = RayExecutor(scheduler).execute(root.inputs[0], gradual=self.sink.shows_output_early)
        stage = scheduler.run(root.stage, specs, CollectorWriter(self.sink.collector))
        async with aclosing(stage) as tasks:
            async for task in tasks:
                await self._call_sink(self._accept, task.outputs)
        sink_tasks = await self._call_sink(self.sink.cluster_tasks)
        for value in await run_sink_tasks(scheduler, root.stage, sink_tasks):
            await self._call_sink(self.sink.accept, value)

    def _accept(self, outputs: list[ShuffleBlock]) -> None:
        for block in fetch_blocks([each for each in outputs if each.records]):
            self._sink_has_records = True
            self.sink.accept(block.decode())


def _check_supported(plan: PhysicalPlan) -> None:
    if plan.options.checkpoint:
        raise PlanError(
            "checkpoint cannot be used with the ray engine, where Ray rebuilds what a node loses. "
            'Leave it out, or run with engine="local".'
        )
    for node in plan.nodes:
        verb = node.logical
        if verb.traits.endless or verb.traits.follows:
            raise PlanError(
                f"The ray engine runs only flows that end, and {verb.brief()} may not. {_ADVICE}"
            )
        if type(node) not in (*RULES, StoreExec, SinkExec):
            raise PlanError(f"The ray engine cannot run {verb.label or verb.brief()}. {_ADVICE}")


def _check_shuffle_size(plan: PhysicalPlan) -> None:
    mappers, reducers = plan.options.mappers, plan.options.reducers
    tasks, limit = TASKS_PER_MAPPER * mappers, _MOST_SHUFFLE_BLOCKS
    if tasks * reducers > limit and any(node.logical.traits.pinned for node in plan.nodes):
        raise ConfigError(
            f"With {mappers:,} mappers and {reducers:,} reducers, a shuffle on Ray "
            f"makes {tasks * reducers:,} objects, and the limit is {limit:,}. "
            f"Set reducers to {max(1, limit // tasks):,} or fewer, or use fewer mappers."
        )
