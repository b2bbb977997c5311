"""Turns a plan into lanes. Each node is a generator, which runs the stages behind it as it goes.

A lane is open-ended: its reducer, the steps after it and the next combiner all run in one task.
`gradual` says that the consumer may stop early, so the first lanes should be small.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable
from contextlib import aclosing
from typing import Any

from flowmr.engines.ray.inputs import Broadcast, Held, Kept, Reduced, Sent, divided
from flowmr.engines.ray.job_actors import JobActor, Partitioned
from flowmr.engines.ray.object_store import Sealed, ShuffleBlock
from flowmr.engines.ray.outputs import Collected, Outlet, Routed, Summarised
from flowmr.engines.ray.pipe import Piping
from flowmr.engines.ray.scheduler import Outcome, Scheduler
from flowmr.engines.ray.task_spec import TASKS_PER_MAPPER, Lanes, TaskSpec, read
from flowmr.io.splits import MemorySplit
from flowmr.operators.join.exchange import BroadcastJoin, Join, can_broadcast
from flowmr.operators.memory.materialize import Materialize, Summary
from flowmr.operators.memory.spool import Spool
from flowmr.operators.protocols import Exchange
from flowmr.planning.logical import nodes
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.execution.join import broadcast_bytes
from flowmr.runtime.execution.relay import Gather


class RayExecutor:
    def __init__(self, scheduler: Scheduler, plan: LogicalPlan) -> None:
        self._scheduler, self._plan, self._options = scheduler, plan, scheduler.options
        self._stores: dict[Node, asyncio.Task[list[ShuffleBlock]]] = {}

    def lanes(self, node: Node, gradual: bool = False) -> Lanes:
        if node in self._plan.shared:
            return self._from_store(node)
        return RULES[type(node)](self, node, gradual)

    def _input(self, node: Node, slot: int = 0, gradual: bool = False) -> Lanes:
        return self.lanes(self._plan.inputs[node][slot], gradual)

    async def _from_store(self, node: Node) -> Lanes:
        if node not in self._stores:
            storing = self._stored(f"storing {node.call[0]}", RULES[type(node)](self, node, False))
            self._stores[node] = self._scheduler.spawn(storing)
        # One user may give up while another still needs it.
        async for lane in self._dealt(await asyncio.shield(self._stores[node])):
            yield lane

    async def _stage(self, name: str, lanes: Lanes, outlet: Outlet) -> list[Outcome]:
        return [outcome async for outcome in self._scheduler.run(name, lanes, outlet)]

    async def _stored(self, name: str, lanes: Lanes) -> list[ShuffleBlock]:
        return _in_order(await self._stage(name, lanes, Collected(Gather())))

    async def _held(
        self, lanes: Lanes, hold: Materialize
    ) -> tuple[list[ShuffleBlock], list[Summary]]:
        outcomes = await self._stage(str(hold.label), lanes, Summarised(hold))
        return _in_order(outcomes), [outcome.result for outcome in outcomes]

    async def _dealt(
        self, parcels: list[ShuffleBlock], most: int | None = None, count: int = 0
    ) -> Lanes:
        records = sum(parcel.records for parcel in parcels)
        count = count or TASKS_PER_MAPPER * self._options.mappers
        for split in divided(parcels, records if most is None else min(records, most), count):
            yield TaskSpec((split,))

    async def _exchanged(self, name: str, exchange: Exchange, *sides: Lanes) -> Lanes:
        reducers, outcomes = self._options.reducers, []
        for side, lanes in enumerate(sides):
            outcomes += await self._stage(name, lanes, Routed(exchange, reducers, side))
        sealed = Sealed.of(exchange)
        for reducer in range(reducers):
            yield TaskSpec((Reduced(sealed, reducer, _for(reducer, outcomes)),), share=reducer)

    def _read(self, node: nodes.Read, gradual: bool) -> Lanes:
        return read(node.source, self._options, gradual)

    async def _apply(self, node: nodes.Apply, gradual: bool) -> Lanes:
        step, lanes = Sealed.of(node.step), self._input(node, gradual=gradual)
        if node.relayed:
            lanes = self._passing(str(node.call[0]), lanes, [])
        async with aclosing(lanes):
            async for lane in lanes:
                yield lane.then(step, node.cap)

    async def _passing(self, name: str, lanes: Lanes, seen: list[ShuffleBlock]) -> Lanes:
        """Each task's records as soon as they are stored, ranked by their place in the flow."""
        position = 0
        async with aclosing(self._scheduler.run(name, lanes, Collected(Gather()))) as outcomes:
            async for outcome in outcomes:
                seen += (parcels := _in_order([outcome]))
                if records := sum(parcel.records for parcel in parcels):
                    yield TaskSpec((Held(parcels, records, position=position),))
                position += records

    async def _union(self, node: nodes.Union, gradual: bool) -> Lanes:
        for slot in range(len(self._plan.inputs[node])):
            async with aclosing(self._input(node, slot, gradual)) as lanes:
                async for lane in lanes:
                    yield lane

    async def _limit(self, node: nodes.Limit, gradual: bool) -> Lanes:
        parcels: list[ShuffleBlock] = []
        left, outlet = node.count, Collected(Gather(node.count), node.count)
        stage = self._scheduler.run("limit", self._input(node, gradual=True), outlet)
        async with aclosing(stage):
            while left > 0 and (outcome := await anext(stage, None)):
                parcels += _in_order([outcome])
                left -= sum(parcel.records for parcel in outcome.parcels)
        async for lane in self._dealt(parcels, node.count):
            yield lane

    async def _pipe(self, node: nodes.Piped, gradual: bool) -> Lanes:
        name, step = str(node.label), Sealed.of(Piping(node.pipe))
        parcels = await self._stored(f"input of {name}", self._input(node))
        shares = _at_least_one(self._dealt(parcels, count=node.pipe.processes))
        lines = await self._stored(name, (lane.then(step) async for lane in shares))
        async for lane in self._dealt(lines):
            yield lane

    async def _cache(self, node: nodes.Cache, gradual: bool) -> Lanes:
        parcels: list[ShuffleBlock] = []
        if self._plan.inputs[node]:
            lanes = self._passing("cache", self._input(node, gradual=gradual), parcels)
        elif isinstance(node.content, Kept):
            lanes = self._dealt(list(node.content.parcels))
        else:
            lanes = _spooled(node.content, TASKS_PER_MAPPER * self._options.mappers)
        async with aclosing(lanes):
            async for lane in lanes:
                yield lane
        if self._plan.inputs[node]:
            node.fill(Kept(parcels), None)

    def _shuffle(self, node: nodes.Shuffle, gradual: bool) -> Lanes:
        sides = (self._input(node, side) for side in range(len(self._plan.inputs[node])))
        return self._exchanged(str(node.label), node.exchange, *sides)

    async def _join(self, node: nodes.Joined, gradual: bool) -> Lanes:
        join, sides = node.exchange, [self._input(node, 0), self._input(node, 1)]
        assert isinstance(join, Join)
        sizes = [self._plan.estimate(each) for each in self._plan.inputs[node]]
        if candidates := [side for side in (1, 0) if can_broadcast(join.how, side)]:
            small = min(candidates, key=sizes.__getitem__)
            parcels, summaries = await self._held(sides[small], Materialize(node.label))
            limit = broadcast_bytes(self._options.memory, self._options.parallelism)
            if sum(summary.nbytes for summary in summaries) <= limit:
                step = Broadcast(BroadcastJoin(node.label, join.how, [], small), parcels)
                async with aclosing(self._input(node, 1 - small, gradual)) as lanes:
                    async for lane in lanes:
                        yield lane.then(step)
                return
            sides[small] = self._dealt(parcels)
        async for lane in self._exchanged(str(node.label), join, *sides):
            yield lane

    async def _sort(self, node: nodes.Sorted, gradual: bool) -> Lanes:
        parcels, summaries = await self._held(self._input(node), node.sort.materialize())
        ranges = node.sort.ranges(summaries)
        async for lane in self._exchanged(f"{node.label}, merging", ranges, self._dealt(parcels)):
            yield lane

    async def _through(self, node: nodes.Through, gradual: bool) -> Lanes:
        outlet = Partitioned(node.label, node.job, self._options.reducers)
        outcomes = await self._stage(str(node.label), _at_least_one(self._input(node)), outlet)
        step = Sealed.of(JobActor(node.label, node.job, "reduce"))
        for reducer in range(outlet.reducers):
            parcels = _for(reducer, outcomes)
            yield TaskSpec((Held(parcels, sum(parcel.records for parcel in parcels)),), (step,))


# By exact type: a new kind of node is refused until it has a rule here.
RULES: dict[type[Node], Callable[[RayExecutor, Any, bool], Lanes]] = {
    nodes.Read: RayExecutor._read,
    nodes.Apply: RayExecutor._apply,
    nodes.Union: RayExecutor._union,
    nodes.Limit: RayExecutor._limit,
    nodes.Piped: RayExecutor._pipe,
    nodes.Cache: RayExecutor._cache,
    nodes.Shuffle: RayExecutor._shuffle,
    nodes.Joined: RayExecutor._join,
    nodes.Sorted: RayExecutor._sort,
    nodes.Through: RayExecutor._through,
}


def _in_order(outcomes: Iterable[Outcome]) -> list[ShuffleBlock]:
    return [parcel for outcome in outcomes for parcel in outcome.parcels if parcel.records]


def _for(reducer: int, outcomes: list[Outcome]) -> list[ShuffleBlock]:
    return [outcome.parcels[reducer] for outcome in outcomes if outcome.parcels[reducer].records]


async def _at_least_one(lanes: Lanes) -> Lanes:
    """A program, or a Job's `map`, may make records without having been given any."""
    async with aclosing(lanes):
        yield await anext(lanes, TaskSpec((Held([], 0),)))
        async for lane in lanes:
            yield lane


async def _spooled(spool: Spool, count: int) -> Lanes:
    """A cache that another engine filled, in the driver."""
    splits: list[Sent] = []
    position, room = 0, (share := spool.records // count)
    for block in spool:
        splits.append(Sent(MemorySplit((block,), position)))
        position, room = position + block.count, room - block.count
        if room < 0 or position == spool.records:
            yield TaskSpec(tuple(splits))
            splits, room = [], share
