"""Turns a plan into work. Each node is a generator, which runs the stages behind it as it goes.

A node keeps its progress in the state, and starts from what it finds there. So the same code
begins a run, retries one, and resumes one from a checkpoint. The rarer kinds of node are imported
when they are met, since every job pays for what is imported here.
"""

from __future__ import annotations

import weakref
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import singledispatchmethod

from flowmr.operators.memory.spool import Spool, SpoolQuota
from flowmr.planning.logical import nodes
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.logical.query import Query
from flowmr.planning.logical.streaming import Closing, Stateful, Windowed
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Work, Works
from flowmr.runtime.execution.exchange import Reducers
from flowmr.runtime.execution.relay import Blocks, dealt, gathered, replayed, stored
from flowmr.runtime.execution.scan import Scan
from flowmr.runtime.tasks import Partition, ToJob

# The parts of `memory` that one cache may keep, and all caches together. The rest spills.
_CACHE_PART, _CACHES_PART = 8, 4
# The bytes in memory of each cache that is alive, by the id of its content.
_cached_bytes: dict[int, int] = {}


class Executor:
    def __init__(
        self,
        attempt: Attempt,
        plan: LogicalPlan,
        feeds: dict[Node, Scan],
        digest: Callable[[Node], str] | None,
        resumable: bool,
    ) -> None:
        """There is a `digest` if and only if there is a checkpoint."""
        self.attempt, self._plan, self._feeds = attempt, plan, feeds
        self._digest, self._resumable = digest, resumable

    def works(self, node: Node, use: str) -> Works:
        """A node's records, for the consumer that `use` names."""
        return self._from_store(node, use) if self._is_stored(node) else self._once(node)

    def input(self, node: Node, slot: int = 0) -> Works:
        return self.works(self._plan.inputs[node][slot], f"{self.key(node)}-input-{slot}")

    def key(self, node: Node) -> str:
        return f"node-{self._plan.numbers[node]}"

    def _is_stored(self, node: Node) -> bool:
        return node in self._plan.shared or self._stored_for_epochs(node) or self._must_settle(node)

    def _must_settle(self, node: Node) -> bool:
        """Its order has to be committed before any of it is shown."""
        loose = isinstance(node, nodes.Sorted) and node.has_loose_ties
        return loose and self.attempt.epochs.irrevocable and self.attempt.options.worker_retries > 0

    def _stored_for_epochs(self, node: Node) -> bool:
        """Epochs cannot come inside these nodes' output, but can inside a stored copy of it."""
        kinds = nodes.Shuffle | nodes.Sorted | nodes.Through | nodes.Limit | nodes.Piped
        filled = isinstance(node, nodes.Cache) and not self._plan.inputs[node]
        storable = (filled or isinstance(node, kinds)) and node.divisible
        return bool(self.attempt.options.checkpoint) and storable and not node.traits.live

    async def _store(self, node: Node) -> AsyncGenerator[Barrier, None]:
        attempt, key = self.attempt, f"{self.key(node)}-output"
        blocks = gathered(attempt, key, f"storing {node.call[0]}", self._once(node))
        async for barrier in stored(attempt, key, blocks):
            yield barrier
        if self._must_settle(node):
            attempt.epochs.insist()
        if attempt.epochs.due():
            yield Barrier()

    async def _from_store(self, node: Node, use: str) -> Works:
        async for barrier in self._store(node):
            yield barrier
        spool = self.attempt.state.spool(f"{self.key(node)}-output")
        async for work in replayed(self.attempt, use, spool):
            yield work

    async def _once(self, node: Node) -> Works:
        marks, done = self.attempt.state.marks, f"{self.key(node)}:done"
        if not marks.get(done):
            # No epoch comes inside a Job or a pipe, and either may leave its input half read.
            for each in () if node.savable else nodes.walk(node):
                if each is not node and self._is_stored(each):
                    async for barrier in self._store(each):
                        yield barrier
            async with aclosing(self._evaluate(node)) as works:
                async for work in works:
                    yield work
            marks[done] = True

    def _relayed(self, node: Node, most: int | None = None) -> Blocks:
        name = str(node.call[0])
        return gathered(self.attempt, f"{self.key(node)}-relay", name, self.input(node), most)

    @singledispatchmethod
    def _evaluate(self, node: Node) -> Works:
        raise NotImplementedError

    @_evaluate.register
    def _read(self, node: nodes.Read) -> Works:
        resumable = self._resumable and node.traits.follows
        return self._feeds[node].works(self.attempt, self.key(node), resumable)

    @_evaluate.register
    async def _apply(self, node: nodes.Apply) -> Works:
        chain = [node]
        while not node.relayed and isinstance(before := self._plan.inputs[node][0], nodes.Apply):
            if before in self._plan.shared:
                break
            chain.insert(0, node := before)
        steps = [
            (self.attempt.worker_group.define(each.step), each.cap, each.waits) for each in chain
        ]
        works = self.input(node)
        if node.relayed:
            works = dealt(self.attempt, self.key(node), self._relayed(node))
        async for work in works:
            for step in steps:
                work = work.then(*step) if isinstance(work, Work) else work
            yield work

    @_evaluate.register
    async def _union(self, node: nodes.Union) -> Works:
        for slot in range(len(self._plan.inputs[node])):
            async for work in self.input(node, slot):
                yield work

    @_evaluate.register
    def _limit(self, node: nodes.Limit) -> Works:
        return dealt(self.attempt, self.key(node), self._relayed(node, node.count))

    @_evaluate.register
    def _pipe(self, node: nodes.Piped) -> Works:
        from flowmr.runtime.execution.pipe import piped

        attempt, key = self.attempt, self.key(node)
        return dealt(attempt, key, piped(attempt, f"{key}-relay", node.pipe, self.input(node)))

    @_evaluate.register
    def _cache(self, node: nodes.Cache) -> Works:
        if self._plan.inputs[node]:
            return dealt(self.attempt, self.key(node), self._filling(node))
        return self._cached(node)

    async def _cached(self, node: nodes.Cache) -> Works:
        # A later run may have filled the cache in another order, so no epoch may point into it.
        with self.attempt.epochs.paused():
            async for work in replayed(self.attempt, self.key(node), node.content):
                yield work

    async def _filling(self, node: nodes.Cache) -> Blocks:
        options = self.attempt.options
        free = options.memory // _CACHES_PART - sum(_cached_bytes.copy().values())
        room = min(options.memory // _CACHE_PART, free)
        allowance = SpoolQuota(room, options.temp_dir)
        content = Spool(allowance)
        # An attempt that starts from an epoch needs what came before it.
        key, state = f"{self.key(node)}-cache", self.attempt.state
        for block in state.spool(key):
            content.append(block)
        async for event in self._relayed(node):
            if not isinstance(event, Barrier):
                content.append(event)
            else:
                for block in content.blocks(state.spool(key).records):
                    state.spool(key).append(block)
            yield event
        state.retire(key)
        state.counters.spilled_bytes += allowance.spilled_bytes
        if not self.attempt.epochs.stopping.done():
            _cached_bytes[id(content)] = room - allowance.left
            weakref.finalize(content, _cached_bytes.pop, id(content))
            node.fill(content, self._digest(node) if self._digest else None)

    @_evaluate.register
    async def _shuffle(self, node: nodes.Shuffle) -> Works:
        async with Reducers(
            self.attempt, self.key(node), str(node.label), node.exchange
        ) as reducers:
            for side in range(len(self._plan.inputs[node])):
                async for barrier in reducers.fill(self.input(node, side), side):
                    yield barrier
            async for work in reducers.drain():
                yield work

    @_evaluate.register
    def _join(self, node: nodes.Joined) -> Works:
        from flowmr.runtime.execution.join import joined

        sizes = [self._plan.estimate(each) for each in self._plan.inputs[node]]
        return joined(self.attempt, self.key(node), node, sizes, lambda n: self.input(node, n))

    @_evaluate.register
    def _window(self, node: Windowed) -> Works:
        from flowmr.runtime.execution.window import windowed

        return windowed(self.attempt, self.key(node), node, self.input(node))

    @_evaluate.register
    def _closing(self, node: Closing) -> Works:
        from flowmr.runtime.execution.live_exchange import closing

        return closing(self.attempt, self.key(node), node, lambda n: self.input(node, n))

    @_evaluate.register
    def _stateful(self, node: Stateful) -> Works:
        from flowmr.runtime.execution.live_exchange import stateful

        return stateful(self.attempt, self.key(node), node, self.input(node))

    @_evaluate.register
    def _query(self, node: Query) -> Works:
        from flowmr.runtime.execution.query import queried

        return queried(
            self.attempt, self.key(node), node, self._plan, lambda n: self.input(node, n)
        )

    @_evaluate.register
    async def _sort(self, node: nodes.Sorted) -> Works:
        from flowmr.operators.memory.materialize import Summary

        attempt, key, name = self.attempt, self.key(node), str(node.label)
        marks, held = attempt.state.marks, self.input(node)
        if f"{key}:summaries" not in marks:
            hold = Reducers(
                attempt, f"{key}-hold", name, node.sort.materialize(), attempt.worker_group.workers
            )
            async with hold:
                async for barrier in hold.fill(held):
                    yield barrier
                marks[f"{key}:summaries"] = [vars(each) for each in await hold.ask("summary")]
                held = hold.shares()
        ranges = node.sort.ranges(Summary(**each) for each in marks[f"{key}:summaries"])
        async with Reducers(attempt, key, f"{name}, merging", ranges) as reducers:
            async for barrier in reducers.fill(held):
                yield barrier
            async for work in reducers.drain():
                yield work

    @_evaluate.register
    async def _through(self, node: nodes.Through) -> Works:
        attempt, worker_group = self.attempt, self.attempt.worker_group
        job = worker_group.define((node.label, node.job), str(node.label))

        async def feed() -> None:
            stage = StageScheduler(attempt, self.key(node), f"input of {node.label}", ToJob(job))
            async for _ in stage.run(self.input(node)):
                pass
            await worker_group.everyone("end_job_input", job)

        with attempt.epochs.paused():
            await worker_group.everyone("host_job", job)
            feeder, actors = (
                attempt.spawn(feed()),
                attempt.spawn(worker_group.everyone("run_job", job)),
            )
            try:
                yield Work(
                    tuple(Partition(job, n, "stream") for n in range(attempt.options.reducers))
                )
                await actors
            finally:
                feeder.cancel()
                actors.cancel()
