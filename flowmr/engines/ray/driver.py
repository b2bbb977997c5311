"""One action on Ray, from its first task to its commit.

Ray makes up for a dead worker or a lost node by running tasks again. Only where that cannot give
the exact result does the driver make a new attempt, from the sources.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import aclosing, closing
from dataclasses import replace
from typing import Any

from flowmr.config.options import Options
from flowmr.config.precedence import current_options
from flowmr.engines.ray.connection import connect
from flowmr.engines.ray.executor import RULES, RayExecutor
from flowmr.engines.ray.object_store import Sealed, ShuffleBlock, unpacked
from flowmr.engines.ray.outputs import Collected
from flowmr.engines.ray.path_check import check_paths
from flowmr.engines.ray.scheduler import Scheduler
from flowmr.engines.ray.task_spec import TASKS_PER_MAPPER
from flowmr.engines.ray.user_modules import UserModules
from flowmr.errors import ConfigError, PlanError, WorkerError
from flowmr.operators.context import Counters
from flowmr.operators.protocols import Sink
from flowmr.planning.logical import nodes
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.driver.dead_letters import DeadLetterWriter
from flowmr.runtime.driver.worker_group import WorkerDied
from flowmr.runtime.meters import Actor, Meters
from flowmr.runtime.tasks import Report
from flowmr.runtime.threads import SideThread

# Of one shuffle. The driver keeps a few kilobytes for each.
_MOST_PARCELS = 10_000_000
_ADVICE = 'Run this action with engine="local".'


class RayDriver:
    continuous = False
    attempt = None

    def __init__(self, plan: LogicalPlan, sink: Sink, options: Options) -> None:
        _refuse_what_cannot_run(plan, options)
        self.plan, self.options = plan, options
        self.counters, self.meters, self.retries = Counters(), Meters(), 0
        self.sink = sink
        self._accepted = False
        self.letters = DeadLetterWriter(plan.dead_letter_paths)

    def stop(self) -> None:
        """Only a continuous run is asked to."""

    async def run(self) -> Any:
        cluster = await connect()
        fitted = current_options(cluster.cpus, cluster.memory)
        sizes = ("parallelism", "mappers", "reducers", "memory")
        self.options = replace(self.options, **{name: getattr(fitted, name) for name in sizes})
        _refuse_vast_shuffles(self.plan, self.options)
        await check_paths(self.plan, cluster)
        neighbours = Sealed.of(UserModules.current(with_environment=cluster.private))
        self._thread = SideThread()
        with closing(self.letters):
            try:
                await self._attempt_until_done(neighbours)
                return await self._in_sink(self.sink.finish)
            finally:
                await self._thread.call(self.sink.close, False)
                self._thread.shutdown()

    async def _attempt_until_done(self, neighbours: Sealed) -> None:
        reads = [node for node in self.plan.nodes if isinstance(node, nodes.Read)]
        while True:
            self.counters = Counters()
            await self._thread.call(self.sink.open, self.options, None, False)
            self.letters.open({})
            try:
                return await self._attempt(neighbours)
            except WorkerDied as loss:
                if not all(node.source.rewinds for node in reads):
                    raise WorkerError(f"{loss}\n  The input cannot be read again.") from None
                if self.sink.patient and self._accepted:
                    raise WorkerError(f"{loss}\n  Part of the result has been given out.") from None
                if self.retries == self.options.worker_retries:
                    raise WorkerError(
                        f"{loss}\n  The run began {self.retries + 1} times, "
                        f"and worker_retries is {self.retries}."
                    ) from None
                self.retries += 1

    async def _attempt(self, neighbours: Sealed) -> None:
        streams = self.sink.patient
        patient = streams or any(isinstance(node, nodes.Limit) for node in self.plan.nodes)
        scheduler = Scheduler(self.options, neighbours, self._absorb, patient)
        try:
            main = scheduler.spawn(self._deliver(scheduler, streams))
            either: list[asyncio.Future[Any]] = [main, scheduler.failure]
            await asyncio.wait(either, return_when="FIRST_COMPLETED")
            if not main.done():
                raise scheduler.failure.result()
            main.result()
        finally:
            await scheduler.close()

    async def _deliver(self, scheduler: Scheduler, gradual: bool) -> None:
        lanes = RayExecutor(scheduler, self.plan).lanes(self.plan.root, gradual)
        stage = scheduler.run(self.sink.explain(), lanes, Collected(self.sink.collector))
        async with aclosing(stage) as outcomes:
            async for outcome in outcomes:
                await self._in_sink(self._accept, outcome.parcels)

    def _in_sink(self, function: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        meter = self.meters[Actor(self.sink.explain(), "sink", 0)]
        return self._thread.call(meter.timed, function, *arguments)

    def _accept(self, parcels: list[ShuffleBlock]) -> None:
        for block in unpacked([parcel for parcel in parcels if parcel.records]):
            self._accepted = True
            self.sink.accept(block.decode())

    def _absorb(self, report: Report) -> None:
        self.letters.write(report.counters.dead_letters)
        report.counters.dead_letters = []
        self.counters.add(report.counters)
        self.meters.add(report.meters)


def _refuse_what_cannot_run(plan: LogicalPlan, options: Options) -> None:
    if options.checkpoint:
        raise PlanError(
            "checkpoint cannot be used with the ray engine, where Ray rebuilds what a node loses. "
            'Leave it out, or run with engine="local".'
        )
    for node in plan.nodes:
        if node.traits.endless or node.traits.follows:
            raise PlanError(
                f"The ray engine runs only flows that end, and {node.brief()} may not. {_ADVICE}"
            )
        if type(node) not in RULES:
            raise PlanError(f"The ray engine cannot run {node.label or node.brief()}. {_ADVICE}")


def _refuse_vast_shuffles(plan: LogicalPlan, options: Options) -> None:
    tasks = TASKS_PER_MAPPER * options.mappers
    if tasks * options.reducers > _MOST_PARCELS and any(node.traits.pinned for node in plan.nodes):
        raise ConfigError(
            f"With {options.mappers:,} mappers and {options.reducers:,} reducers, a shuffle on Ray "
            f"makes {tasks * options.reducers:,} objects, and the limit is {_MOST_PARCELS:,}. "
            f"Set reducers to {max(1, _MOST_PARCELS // tasks):,} or fewer, or use fewer mappers."
        )
