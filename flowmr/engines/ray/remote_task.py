"""One Ray task: it reads its splits, applies the steps, and returns its outputs and a result.

A task's counts travel in its result, which the driver takes once however often Ray runs it.
"""

from __future__ import annotations

import asyncio
import gc
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import uvloop

from flowmr.batch import Batch
from flowmr.block import Block, name_step_in_errors
from flowmr.config.options import Options
from flowmr.engines.local.worker.process import GC_THRESHOLD
from flowmr.engines.ray.event_buffer import EventBuffer
from flowmr.engines.ray.object_store import Serialized, hash_blocks
from flowmr.engines.ray.outputs import Outputs, Writer
from flowmr.engines.ray.rebatch import rebatch
from flowmr.engines.ray.task_spec import TaskSpec
from flowmr.engines.ray.user_modules import UserModules
from flowmr.operators.context import Context, current
from flowmr.operators.elementwise.chain import StepOpener
from flowmr.operators.elementwise.pushdown import plan_pushdown
from flowmr.operators.storage.spool import SpoolQuota
from flowmr.runtime.ambient.random_streams import Seeds
from flowmr.runtime.ambient.worker_end import get_worker_end
from flowmr.runtime.failures import Failure
from flowmr.runtime.meters import ActorId, Meters, Stopwatch
from flowmr.runtime.worker.mapper import run_mapper, run_reader

# A task's outputs spill beyond its share of `memory` divided by this.
_OUTPUT_MEMORY_DIVISOR = 4


@dataclass(frozen=True)
class RemoteTask:
    stage: str
    spec: TaskSpec
    # The number of its first split within the stage.
    first: int
    writer: Serialized
    reducers: int | None
    options: Options
    # No two tasks with the same number run at once, so job-wide limits can be divided by it.
    worker: int
    modules: Serialized
    ambient: Serialized
    seeds: Seeds


@dataclass(frozen=True)
class TaskResult:
    # For each output: its records, its bytes and its hash.
    outputs: list[tuple[int, int, int]]
    # The counters, the meters, and the writer's result.
    report: Block
    # If the task failed, its outputs hold the records before the failure.
    failure: Failure | None
    events: list[Serialized]


def run_remote_task(task: RemoteTask) -> Iterator[list[Block] | TaskResult]:
    options, meters = task.options, Meters()
    context = Context(options, task.worker, options.parallelism)
    quota = SpoolQuota(
        options.memory // (_OUTPUT_MEMORY_DIVISOR * context.workers), options.temp_dir
    )
    outputs, result, failure = Outputs(quota, task.reducers), None, None
    events = EventBuffer()
    gc.set_threshold(GC_THRESHOLD)
    try:
        modules: UserModules = task.modules.load()
        modules.install()
        if options.temp_dir:
            os.makedirs(options.temp_dir, exist_ok=True)
        result, failure = uvloop.run(_run(task, modules, context, meters, outputs, events))
    except Exception as error:
        failure = Failure.of(error)
    contents = []
    for blocks in outputs.drain():
        records, size = sum(each.count for each in blocks), sum(len(each.data) for each in blocks)
        contents.append((records, size, hash_blocks(blocks)))
        yield blocks
    context.counters.spilled_bytes += quota.spilled_bytes
    yield TaskResult(
        contents, Block.of((context.counters, meters, result)), failure, events.close()
    )


async def _run(
    task: RemoteTask,
    modules: UserModules,
    context: Context,
    meters: Meters,
    outputs: Outputs,
    events: EventBuffer,
) -> tuple[Any, Failure | None]:
    current.set(context)
    try:
        async with context.exits:
            ambient, worker_end = task.ambient.load(), get_worker_end()
            worker_end.set_process_state(ambient, task.seeds)
            context.exits.callback(worker_end.begin_run(ambient, task.seeds, events.add))
            modules.apply_settings()
            writer: Writer = task.writer.load()
            async with aclosing(_map_splits(task, context, meters, writer)) as splits:
                with name_step_in_errors(task.stage):
                    return await writer.write(splits, context, task.spec.partition, outputs), None
    except BaseException as error:
        return None, Failure.of(error)


async def _map_splits(
    task: RemoteTask, context: Context, meters: Meters, writer: Writer
) -> AsyncGenerator[AsyncIterator[Batch], None]:
    steps = [step.load() for step in task.spec.steps]
    opener = StepOpener(context)
    context.exits.callback(opener.clear)
    transforms = opener.open(steps)
    if writer.limit is None:
        transforms = [each for transform in transforms for each in (transform, rebatch)]
    pushdown = plan_pushdown(steps, context.options, whole=not writer.counts)
    for number, split in enumerate(task.spec.splits, task.first):
        reading, working = (
            Stopwatch(meters, ActorId(task.stage, kind, task.worker))
            for kind in ("reader", "mapper")
        )
        async with (
            run_reader(split.batches(context, pushdown), reading, context.options.buffer) as inbox,
            run_mapper(inbox, transforms, number, working) as batches,
        ):
            yield batches
    # The next task with this worker's number makes its first call at once, so wait out the gap
    # between calls that `rate` needs.
    if rate := min(filter(None, (step.rate for step in steps)), default=None):
        await asyncio.sleep(min(context.workers, task.spec.concurrency or context.workers) / rate)
