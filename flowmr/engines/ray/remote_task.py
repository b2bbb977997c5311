"""One Ray task: it reads a lane, applies the steps, and returns its parcels and a receipt.

A task's counts travel in its receipt, which the driver takes once however often Ray runs it.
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
from flowmr.engines.local.worker_process import GC_THRESHOLD
from flowmr.engines.ray.object_store import Sealed, digest_of
from flowmr.engines.ray.outputs import Outlet, Outputs
from flowmr.engines.ray.rebatch import evened
from flowmr.engines.ray.task_spec import TaskSpec
from flowmr.operators.context import Context, current
from flowmr.operators.elementwise.pushdown import plan_pushdown
from flowmr.operators.memory.spool import SpoolQuota
from flowmr.runtime.failures import Failure
from flowmr.runtime.meters import Actor, Meters, Stopwatch
from flowmr.runtime.worker import mapper

# A task keeps this part of its share of `memory` for its outputs, and spills the rest.
_OUTPUT_PART = 4


@dataclass(frozen=True)
class Task:
    stage: str
    lane: TaskSpec
    # The number of the lane's first split within the stage.
    first: int
    outlet: Sealed
    reducers: int | None
    options: Options
    # No two tasks with the same number run at once, so job-wide caps can be divided by it.
    worker: int
    neighbours: Sealed


@dataclass(frozen=True)
class Receipt:
    # For each parcel, its records, its bytes and its digest.
    parcels: list[tuple[int, int, int]]
    # The counters, the meters, and the outlet's result.
    report: Block
    # The parcels hold what came before it.
    failure: Failure | None


def perform(task: Task) -> Iterator[list[Block] | Receipt]:
    options, meters = task.options, Meters()
    context = Context(options, task.worker, options.parallelism)
    allowance = SpoolQuota(options.memory // (_OUTPUT_PART * context.workers), options.temp_dir)
    outputs, result, failure = Outputs(allowance, task.reducers), None, None
    gc.set_threshold(GC_THRESHOLD)
    try:
        task.neighbours.load().adopt()
        if options.temp_dir:
            os.makedirs(options.temp_dir, exist_ok=True)
        result, failure = uvloop.run(_run(task, context, meters, outputs))
    except Exception as error:
        failure = Failure.of(error)
    contents = []
    for blocks in outputs.parcels():
        records, size = sum(each.count for each in blocks), sum(len(each.data) for each in blocks)
        contents.append((records, size, digest_of(blocks)))
        yield blocks
    context.counters.spilled_bytes += allowance.spilled_bytes
    yield Receipt(contents, Block.of((context.counters, meters, result)), failure)


async def _run(
    task: Task, context: Context, meters: Meters, outputs: Outputs
) -> tuple[Any, Failure | None]:
    current.set(context)
    try:
        async with context.exits:
            outlet: Outlet = task.outlet.load()
            async with aclosing(_mapped(task, context, meters, outlet)) as splits:
                with name_step_in_errors(task.stage):
                    return await outlet.consume(splits, context, task.lane.share, outputs), None
    except BaseException as error:
        return None, Failure.of(error)


async def _mapped(
    task: Task, context: Context, meters: Meters, outlet: Outlet
) -> AsyncGenerator[AsyncIterator[Batch], None]:
    steps = [step.load() for step in task.lane.steps]
    transforms = [step.open(context) for step in steps]
    if outlet.most is None:
        transforms = [each for transform in transforms for each in (transform, evened)]
    demand = plan_pushdown(steps, context.options, whole=not outlet.counts)
    for number, split in enumerate(task.lane.splits, task.first):
        reading, working = (
            Stopwatch(meters, Actor(task.stage, kind, task.worker)) for kind in ("reader", "mapper")
        )
        async with (
            mapper.reader(split.batches(context, demand), reading, context.options.buffer) as inbox,
            mapper.mapper(inbox, transforms, number, working) as batches,
        ):
            yield batches
    # The next task with this worker's number begins its calls at once.
    if rate := min(filter(None, (step.rate for step in steps)), default=None):
        await asyncio.sleep(min(context.workers, task.lane.cap or context.workers) / rate)
