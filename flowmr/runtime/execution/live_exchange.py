"""Keyed verbs over live flows, which give results while their input is still arriving.

Their input stages flush after each split, so when work is `Done` the reducers have all its records.
"""

from __future__ import annotations

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from flowmr.block import Block
from flowmr.io.splits import ComputedSplit, EmptySplit
from flowmr.operators.collect import Gather
from flowmr.operators.window.keyed_state import reorder_outputs
from flowmr.planning.physical.nodes import StatefulExec, WindowedExchangeExec
from flowmr.runtime.checkpoint.progress import WatermarkProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageEvents, StageScheduler
from flowmr.runtime.driver.work import Barrier, Done, Work, WorkStream
from flowmr.runtime.execution.exchange import Reducers
from flowmr.runtime.messages import Partition, ToDriver
from flowmr.runtime.worker import reducer_calls


async def execute_windowed_exchange(
    attempt: Attempt, node: WindowedExchangeExec, inputs: list[WorkStream]
) -> WorkStream:
    """Each window's results as one piece of work, in the order of the windows' ends."""
    traits = [each.logical.traits for each in node.inputs]
    sides = sorted(range(len(inputs)), key=lambda side: traits[side].live)
    ongoing = [side for side in sides if traits[side].endless or traits[side].follows] or sides[-1:]
    async with Reducers(attempt, node.key, node.stage, node.logical.exchange) as reducers:
        # The inputs that end go in first, so that only the others need to keep in step.
        for side in (side for side in sides if side not in ongoing):
            async for barrier in reducers.fill(inputs[side], side):
                yield barrier
        stages = [reducers.stage(side, eager=True).run(inputs[side]) for side in ongoing]
        progress = attempt.progress(WatermarkProgress, node.key)
        progress.watermarks = progress.watermarks or [-math.inf] * len(stages)
        async with aclosing(_merge_watermarks(stages, progress.watermarks)) as events:
            async for event in events:
                if isinstance(event, Barrier):
                    yield event
                    continue
                windows = await _close_windows(reducers, event)
                for end in sorted(windows):
                    yield Work(tuple(windows[end]), watermark=end)
                if event not in windows:
                    yield Work((EmptySplit(),), watermark=event)


async def _close_windows(reducers: Reducers, watermark: float) -> dict[float, list[Partition]]:
    """For the end of each window that closes, the partitions that hold its results."""
    closed = await reducers.ask(partial(reducer_calls.close_windows, watermark=watermark))
    windows = defaultdict(list)
    for reducer, ends in enumerate(closed):
        for end in ends:
            read = partial(reducer_calls.window_results, end=end)
            windows[end].append(Partition(reducers.number, reducer, read))
    return windows


async def _merge_watermarks(
    stages: list[StageEvents], watermarks: list[float]
) -> AsyncGenerator[float | Barrier, None]:
    """The lowest of `watermarks` whenever it rises, and each barrier once all stages reach it."""
    at_barrier: dict[int, Barrier] = {}
    running = set(range(len(stages)))
    pulls: dict[int, asyncio.Future[Block | Done | Barrier | None]] = {}
    try:
        while running:
            if running <= at_barrier.keys():
                yield Barrier(last=all(each.last for each in at_barrier.values()))
                at_barrier = {n: each for n, each in at_barrier.items() if each.last}
            for n in running - at_barrier.keys() - pulls.keys():
                pulls[n] = asyncio.ensure_future(anext(stages[n], None))
            await asyncio.wait(pulls.values(), return_when="FIRST_COMPLETED")
            before = min(watermarks)
            for n in [n for n, pull in pulls.items() if pull.done()]:
                event = pulls.pop(n).result()
                if event is None:
                    watermarks[n] = math.inf
                    running.remove(n)
                elif isinstance(event, Barrier):
                    at_barrier[n] = event
                elif isinstance(event, Done):
                    watermarks[n] = max(watermarks[n], event.work.watermark)
            if min(watermarks) > before:
                yield min(watermarks)
    finally:
        for n, events in enumerate(stages):
            if n in pulls:
                pulls[n].cancel()
            else:
                await events.aclose()


async def execute_stateful(attempt: Attempt, node: StatefulExec, works: WorkStream) -> WorkStream:
    """Each piece of input is shuffled, given to the function, and put back in order."""

    async def advance(reducers: Reducers) -> WorkStream:
        async with aclosing(reducers.stage(eager=True).run(works)) as events:
            async for event in events:
                if isinstance(event, Done):
                    read = partial(reducer_calls.advance, last_split=event.number)
                    outputs = (Partition(reducers.number, n, read) for n in range(reducers.count))
                    yield Work(tuple(outputs), watermark=event.work.watermark)
                elif isinstance(event, Barrier):
                    yield event

    blocks = []
    async with Reducers(attempt, node.key, node.stage, node.logical.exchange) as reducers:
        key = f"{node.key}-outputs"
        stage = StageScheduler(attempt, key, node.output_stage, ToDriver(Gather()))
        async with aclosing(stage.run(advance(reducers))) as events:
            async for event in events:
                if isinstance(event, Block):
                    blocks.append(event)
                elif isinstance(event, Done):
                    size, reorder = sum(b.count for b in blocks), partial(reorder_outputs, blocks)
                    split = ComputedSplit(size, "outputs of map_with_state", reorder)
                    yield Work((split,), watermark=event.work.watermark)
                    blocks = []
                else:
                    yield event
