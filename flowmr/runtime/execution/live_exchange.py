"""Keyed verbs over live flows. Their stages are eager: at `Done`, the reducers have it all."""

from __future__ import annotations

import asyncio
import math
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from dataclasses import dataclass

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.io.protocols import Split
from flowmr.operators.calls.batch_size import MAX_SLICE_ROWS
from flowmr.operators.context import Context
from flowmr.operators.window.keyed_state import in_source_order
from flowmr.planning.logical.streaming import Closing, Stateful
from flowmr.pushdown import Pushdown
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Done, Works
from flowmr.runtime.execution.exchange import Reducers
from flowmr.runtime.execution.relay import Gather
from flowmr.runtime.execution.window import Marked, bare_mark, watermark_of
from flowmr.runtime.tasks import Partition, ToDriver

_Events = AsyncGenerator[Block | Done | Barrier, None]


async def closing(attempt: Attempt, key: str, node: Closing, side: Callable[[int], Works]) -> Works:
    """Each window's results as one piece of work, in the order of the windows' ends."""
    async with Reducers(attempt, key, str(node.label), node.exchange) as reducers:
        # An input that ends goes in first, so that only the others need to keep in step.
        sides = sorted(enumerate(node.inputs), key=lambda each: each[1].traits.live)
        ongoing = [n for n, each in sides if each.traits.endless or each.traits.follows]
        ongoing = ongoing or [sides[-1][0]]
        for n in (n for n, _ in sides if n not in ongoing):
            async for barrier in reducers.fill(side(n), n):
                yield barrier
        inputs = [reducers.stage(n, eager=True).run(side(n)) for n in ongoing]
        async with aclosing(_watermarks(attempt, key, inputs)) as events:
            async for event in events:
                if isinstance(event, Barrier):
                    yield event
                    continue
                windows = await _close(attempt, reducers, event)
                for end in sorted(windows):
                    yield Marked(tuple(windows[end]), watermark=end)
                if event not in windows:
                    yield bare_mark(event)


async def _close(
    attempt: Attempt, reducers: Reducers, watermark: float
) -> dict[float, list[Partition]]:
    """The shares of each window that closes."""
    asks = [Partition(reducers.exchange, n, "close", (watermark,)) for n in range(reducers.count)]
    windows = defaultdict(list)
    for n, ends in enumerate(await asyncio.gather(*map(attempt.worker_group.ask, asks))):
        for end in ends:
            windows[end].append(Partition(reducers.exchange, n, "results", (end,)))
    return windows


async def _watermarks(
    attempt: Attempt, key: str, inputs: list[_Events]
) -> AsyncGenerator[float | Barrier, None]:
    """The least of the inputs' watermarks as it rises, and each barrier once all are at it."""
    levels = attempt.state.marks.setdefault(f"{key}:watermarks", [-math.inf] * len(inputs))
    barred: dict[int, Barrier] = {}
    flowing = set(range(len(inputs)))
    pulls: dict[int, asyncio.Future[Block | Done | Barrier | None]] = {}
    try:
        while flowing:
            if flowing <= barred.keys():
                yield Barrier(last=all(each.last for each in barred.values()))
                barred = {n: each for n, each in barred.items() if each.last}
            for n in flowing - barred.keys() - pulls.keys():
                pulls[n] = asyncio.ensure_future(anext(inputs[n], None))
            await asyncio.wait(pulls.values(), return_when="FIRST_COMPLETED")
            before = min(levels)
            for n in [n for n, pull in pulls.items() if pull.done()]:
                event = pulls.pop(n).result()
                if event is None:
                    levels[n] = math.inf
                    flowing.remove(n)
                elif isinstance(event, Barrier):
                    barred[n] = event
                elif isinstance(event, Done):
                    levels[n] = max(levels[n], watermark_of(event.work))
            if min(levels) > before:
                yield min(levels)
    finally:
        for n, events in enumerate(inputs):
            if n in pulls:
                pulls[n].cancel()
            else:
                await events.aclose()


@dataclass
class _Reordered(Split):
    """What the reducers of `map_with_state` gave for one piece of work."""

    blocks: list[Block]

    def __post_init__(self) -> None:
        self.size = sum(block.count for block in self.blocks)

    def __str__(self) -> str:
        return f"{self.size:,} outputs of map_with_state"

    def batches(self, context: Context, demand: Pushdown) -> Iterator[Batch]:
        records = in_source_order(block.decode() for block in self.blocks)
        return (
            Batch(records[at : at + MAX_SLICE_ROWS])
            for at in range(0, len(records), MAX_SLICE_ROWS)
        )


async def stateful(attempt: Attempt, key: str, node: Stateful, works: Works) -> Works:
    async def advances(reducers: Reducers) -> Works:
        async with aclosing(reducers.stage(eager=True).run(works)) as events:
            async for event in events:
                if isinstance(event, Done):
                    numbers, upto = range(reducers.count), (event.number,)
                    shares = tuple(
                        Partition(reducers.exchange, n, "advance", upto) for n in numbers
                    )
                    yield Marked(shares, watermark=watermark_of(event.work))
                elif isinstance(event, Barrier):
                    yield event

    name, blocks = str(node.label), []
    async with Reducers(attempt, key, name, node.exchange) as reducers:
        stage = StageScheduler(attempt, f"{key}-outputs", f"{name}, calling", ToDriver(Gather()))
        async with aclosing(stage.run(advances(reducers))) as events:
            async for event in events:
                if isinstance(event, Block):
                    blocks.append(event)
                elif isinstance(event, Done):
                    yield Marked((_Reordered(blocks),), watermark=watermark_of(event.work))
                    blocks = []
                else:
                    yield event
