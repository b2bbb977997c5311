"""Turns a physical plan into Ray tasks. Each node is a generator of `TaskSpec`s for its consumer.

A reducer, the steps after it and the next combiner all run in one task. `gradual` says that the
consumer may stop early, so the first tasks should be small.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from contextlib import aclosing
from typing import Any

from flowmr.engines.ray.inputs import (
    BroadcastStep,
    CachedBlocks,
    ReducerSplit,
    SerializedSplit,
    StoredRange,
    divide,
)
from flowmr.engines.ray.job_actors import JobMethod, JobWriter
from flowmr.engines.ray.object_store import Serialized, ShuffleBlock, count_records
from flowmr.engines.ray.outputs import CollectorWriter, MaterializeWriter, RoutingWriter, Writer
from flowmr.engines.ray.pipe import PipeStep
from flowmr.engines.ray.scheduler import FinishedTask, RayScheduler
from flowmr.engines.ray.task_spec import TASKS_PER_MAPPER, TaskSpec, TaskSpecs, scan_source
from flowmr.io.splits import MemorySplit
from flowmr.operators.collect import Gather
from flowmr.operators.join.broadcast import BroadcastJoin
from flowmr.operators.memory.materialize import Materialize, Summary
from flowmr.operators.protocols import Exchange
from flowmr.operators.storage.spool import BlockList
from flowmr.planning.physical import nodes
from flowmr.planning.physical.adaptive import choose_side_to_measure, should_broadcast
from flowmr.planning.physical.nodes import Exec


class RayExecutor:
    def __init__(self, scheduler: RayScheduler) -> None:
        self._scheduler, self._options = scheduler, scheduler.options
        self._tasks_per_stage = TASKS_PER_MAPPER * self._options.mappers
        self._stores: dict[Exec, asyncio.Task[list[ShuffleBlock]]] = {}

    def execute(self, node: Exec, gradual: bool = False) -> TaskSpecs:
        return RULES[type(node)](self, node, gradual)

    async def _run_stage(self, name: str, specs: TaskSpecs, writer: Writer) -> list[FinishedTask]:
        return [task async for task in self._scheduler.run(name, specs, writer)]

    async def _store(self, name: str, specs: TaskSpecs) -> list[ShuffleBlock]:
        return _outputs(await self._run_stage(name, specs, CollectorWriter(Gather())))

    async def _materialize(
        self, name: str, specs: TaskSpecs, operator: Materialize
    ) -> tuple[list[ShuffleBlock], list[Summary]]:
        tasks = await self._run_stage(name, specs, MaterializeWriter(operator))
        return _outputs(tasks), [task.result for task in tasks]

    async def _read(
        self, blocks: list[ShuffleBlock], limit: int | None = None, tasks: int = 0
    ) -> TaskSpecs:
        records = count_records(blocks) if limit is None else min(count_records(blocks), limit)
        for split in divide(blocks, records, tasks or self._tasks_per_stage):
            yield TaskSpec((split,))

    async def _shuffle(self, name: str, exchange: Exchange, sides: list[TaskSpecs]) -> TaskSpecs:
        reducers, tasks = self._options.reducers, []
        for side, specs in enumerate(sides):
            tasks += await self._run_stage(name, specs, RoutingWriter(exchange, reducers, side))
        serialized = Serialized.of(exchange)
        for n in range(reducers):
            yield TaskSpec((ReducerSplit(serialized, n, _outputs_for(n, tasks)),), partition=n)

    def _scan(self, node: nodes.ScanExec, gradual: bool) -> TaskSpecs:
        return scan_source(node.logical.source, self._options, gradual)

    def _steps(self, node: nodes.StepsExec, gradual: bool) -> TaskSpecs:
        steps = [Serialized.of(each.step) for each in node.chain]
        return _add_steps(self.execute(node.inputs[0], gradual), steps, node.concurrency)

    async def _union(self, node: nodes.UnionExec, gradual: bool) -> TaskSpecs:
        for each in node.inputs:
            async with aclosing(self.execute(each, gradual)) as specs:
                async for spec in specs:
                    yield spec

    async def _relay(self, node: nodes.RelayExec | nodes.CacheFillExec, gradual: bool) -> TaskSpecs:
        """Each task's records as soon as they are stored, ranked by their place in the flow."""
        specs, position, kept = self.execute(node.inputs[0], gradual), 0, []
        stage = self._scheduler.run(node.stage, specs, CollectorWriter(Gather()))
        async with aclosing(stage) as tasks:
            async for task in tasks:
                kept += (blocks := _outputs([task]))
                if records := count_records(blocks):
                    yield TaskSpec((StoredRange(blocks, records, position=position),))
                position += records
        if isinstance(node, nodes.CacheFillExec):
            node.logical.fill(CachedBlocks(kept), None)

    async def _limit(self, node: nodes.LimitExec, gradual: bool) -> TaskSpecs:
        limit, blocks = node.logical.count, list[ShuffleBlock]()
        specs = self.execute(node.inputs[0], gradual=True)
        stage = self._scheduler.run(node.stage, specs, CollectorWriter(Gather(limit), limit))
        left = limit
        async with aclosing(stage):
            while left > 0 and (task := await anext(stage, None)):
                blocks += _outputs([task])
                left -= count_records(task.outputs)
        async for spec in self._read(blocks, limit):
            yield spec

    async def _replay(self, node: nodes.ReplayExec, gradual: bool) -> TaskSpecs:
        if (store := node.store) not in self._stores:
            storing = self._store(store.stage, self.execute(store.inputs[0]))
            self._stores[store] = self._scheduler.scope.spawn(storing, awaited=True)
        # One consumer may give up while another still needs the store.
        async for spec in self._read(await asyncio.shield(self._stores[store])):
            yield spec

    def _cache_scan(self, node: nodes.CacheScanExec, gradual: bool) -> TaskSpecs:
        if isinstance(content := node.logical.content, CachedBlocks):
            return self._read(list(content.shuffle_blocks))
        return _read_spool(content, self._tasks_per_stage)

    def _exchange(self, node: nodes.ExchangeExec, gradual: bool) -> TaskSpecs:
        return self._shuffle(node.stage, node.exchange, [self.execute(it) for it in node.inputs])

    async def _join(self, node: nodes.JoinExec, gradual: bool) -> TaskSpecs:
        join, options = node.join, self._options
        sides = [self.execute(each) for each in node.inputs]
        if (small := choose_side_to_measure(node)) is not None:
            blocks, sizes = await self._materialize(
                node.stage, sides[small], Materialize(join.label)
            )
            if should_broadcast(sizes, options.memory, options.parallelism):
                step = BroadcastStep(BroadcastJoin(join.label, join.how, [], small), blocks)
                large = self.execute(node.inputs[1 - small], gradual)
                async with aclosing(_add_steps(large, [step])) as specs:
                    async for spec in specs:
                        yield spec
                return
            sides[small] = self._read(blocks)
        async for spec in self._shuffle(node.stage, join, sides):
            yield spec

    async def _sort(self, node: nodes.SortExec, gradual: bool) -> TaskSpecs:
        sort, specs = node.logical.sort, self.execute(node.inputs[0])
        blocks, samples = await self._materialize(node.stage, specs, sort.materialize())
        ranges = sort.ranges(samples)
        async for spec in self._shuffle(node.output_stage, ranges, [self._read(blocks)]):
            yield spec

    async def _job(self, node: nodes.JobExec, gradual: bool) -> TaskSpecs:
        label, job = node.logical.label, node.logical.job
        writer, specs = JobWriter(label, job, self._options.reducers), self.execute(node.inputs[0])
        tasks = await self._run_stage(node.output_stage, _at_least_one(specs), writer)
        step = Serialized.of(JobMethod(label, job, "reduce"))
        for reducer in range(writer.reducers):
            blocks = _outputs_for(reducer, tasks)
            yield TaskSpec((StoredRange(blocks, count_records(blocks)),), (step,))

    async def _pipe(self, node: nodes.PipeExec, gradual: bool) -> TaskSpecs:
        pipe = node.logical.pipe
        blocks = await self._store(node.stage, self.execute(node.inputs[0]))
        specs = _at_least_one(self._read(blocks, tasks=pipe.processes))
        lines = await self._store(
            node.output_stage, _add_steps(specs, [Serialized.of(PipeStep(pipe))])
        )
        async for spec in self._read(lines):
            yield spec


# A plan with any other kind of node is refused before it starts.
RULES: dict[type[Exec], Callable[[RayExecutor, Any, bool], TaskSpecs]] = {
    nodes.ScanExec: RayExecutor._scan,
    nodes.StepsExec: RayExecutor._steps,
    nodes.UnionExec: RayExecutor._union,
    nodes.RelayExec: RayExecutor._relay,
    nodes.LimitExec: RayExecutor._limit,
    nodes.ReplayExec: RayExecutor._replay,
    nodes.CacheFillExec: RayExecutor._relay,
    nodes.CacheScanExec: RayExecutor._cache_scan,
    nodes.ExchangeExec: RayExecutor._exchange,
    nodes.JoinExec: RayExecutor._join,
    nodes.SortExec: RayExecutor._sort,
    nodes.JobExec: RayExecutor._job,
    nodes.PipeExec: RayExecutor._pipe,
}


def _outputs(tasks: Iterable[FinishedTask]) -> list[ShuffleBlock]:
    return [block for task in tasks for block in task.outputs if block.records]


def _outputs_for(reducer: int, tasks: list[FinishedTask]) -> list[ShuffleBlock]:
    return [task.outputs[reducer] for task in tasks if task.outputs[reducer].records]


async def _add_steps(
    specs: TaskSpecs, steps: Iterable[Serialized | BroadcastStep], concurrency: int | None = None
) -> TaskSpecs:
    async with aclosing(specs):
        async for spec in specs:
            yield spec.then(steps, concurrency)


async def _at_least_one(specs: TaskSpecs) -> TaskSpecs:
    """A subprocess, or a Job's `map`, may make records without having been given any."""
    async with aclosing(specs):
        yield await anext(specs, TaskSpec((StoredRange([], 0),)))
        async for spec in specs:
            yield spec


async def _read_spool(spool: BlockList, tasks: int) -> TaskSpecs:
    """A cache that another engine filled, in the driver."""
    splits: list[SerializedSplit] = []
    position, room = 0, (records_per_task := spool.records // tasks)
    for block in spool:
        splits.append(SerializedSplit(MemorySplit((block,), position)))
        position, room = position + block.count, room - block.count
        if room < 0 or position == spool.records:
            yield TaskSpec(tuple(splits))
            splits, room = [], records_per_task
