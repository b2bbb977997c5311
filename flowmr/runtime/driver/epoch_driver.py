"""One action, from its first split to its commit.

    sources ─► stages ─► sink        An epoch: a barrier passes through them all, the reducers are
       └─────────┴────────┴► state  saved, the sink prepares, and the state commits the lot.

When a worker dies, the driver discards every worker, rolls the state back, and tries again.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any

from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.errors import WorkerError
from flowmr.operators.context import Counters
from flowmr.operators.memory.spool import SpoolQuota
from flowmr.operators.protocols import Sink
from flowmr.planning.logical import nodes
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.physical.commit_mode import continuity_of
from flowmr.runtime.checkpoint.epochs import SHORTEST_SECONDS, Epochs
from flowmr.runtime.checkpoint.state import CheckpointState
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.dead_letters import DeadLetterWriter
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier
from flowmr.runtime.driver.worker_group import Engine, WorkerDied
from flowmr.runtime.execution.executor import Executor
from flowmr.runtime.execution.scan import Scan
from flowmr.runtime.meters import Actor, Meters
from flowmr.runtime.tasks import Report, ToDriver
from flowmr.runtime.threads import SideThread

# The driver keeps this part of `memory` in its spools, at most, and spills the rest.
_SPOOL_PART = 16
_SPOOL_BYTES = 64 << 20


class Driver:
    def __init__(self, plan: LogicalPlan, sink: Sink, options: Options, engine: Engine) -> None:
        self.plan, self.options = plan, options
        self.meters = Meters()
        self.retries = 0
        self.attempt: Attempt | None = None
        self.sink, self._engine = sink, engine
        self.continuous, self._savable = continuity_of(plan, sink, options)
        spool_bytes = min(options.memory // _SPOOL_PART, _SPOOL_BYTES)
        self._allowance = SpoolQuota(spool_bytes, options.temp_dir)
        self.letters = DeadLetterWriter(plan.dead_letter_paths)
        self._ledger = CheckpointState(self._allowance, None)
        self._feeds: dict[Node, Scan] = {}
        self._digest: Callable[[Node], str] | None = None
        self._epochs: Epochs | None = None

    @property
    def counters(self) -> Counters:
        counters = Counters(spilled_bytes=self._allowance.spilled_bytes)
        counters.add(self._ledger.counters)
        return counters

    def stop(self) -> None:
        """Have a continuous run take no more input, commit, and end."""
        if self._epochs and not self._epochs.stopping.done():
            self._epochs.stopping.set_result(None)

    async def run(self) -> Any:
        async with AsyncExitStack() as stack:
            inputs = await stack.enter_async_context(AsyncExitStack())
            await self._open_feeds(inputs)
            clear = await self._open_checkpoint(stack) if self.options.checkpoint else None
            one_shot = any(not node.source.rewinds for node in self._reads())
            needed = clear or self.continuous or (one_shot and self.options.worker_retries)
            enabled = bool(needed) and self._savable
            self._epochs = Epochs(enabled, self.continuous, self.sink.patient)
            stack.callback(self._ledger.close)
            stack.callback(self.letters.close)
            self._thread = SideThread()
            stack.callback(self._thread.shutdown)
            try:
                await self._attempt_until_done()
                # A source that a limit cut short may hold a lock that the commit needs.
                await inputs.aclose()
                result = await self._in_sink(self.sink.finish)
            except BaseException:
                await self._thread.call(self.sink.close, self._ledger.is_on_disk)
                raise
            if clear and not self.continuous:
                clear()
            await self._thread.call(self.sink.close, bool(clear) and self.continuous)
            return result

    def _reads(self) -> list[nodes.Read]:
        return [node for node in self.plan.nodes if isinstance(node, nodes.Read)]

    async def _open_feeds(self, stack: AsyncExitStack) -> None:
        tape = self._savable and self.options.worker_retries > 0
        for node in self._reads():
            meter = self.meters[Actor(node.source.describe(), "source", 0)]
            feed = self._feeds[node] = Scan(node.source, self.options, self._allowance, tape, meter)
            stack.callback(feed.close)
            await feed.open()

    async def _open_checkpoint(self, stack: AsyncExitStack) -> Callable[[], None] | None:
        """Gives what to call when the job is done, unless it runs without the checkpoint."""
        from flowmr.planning.fingerprint import Fingerprint
        from flowmr.runtime.checkpoint.directory import CheckpointDirectory

        assert self.options.checkpoint
        inputs = {node: await feed.identity() for node, feed in self._feeds.items()}
        identity = Fingerprint(self.plan, inputs)
        job = identity.job(self.sink)
        checkpoint = CheckpointDirectory(self.options.checkpoint, job, identity.inputs())
        stack.callback(checkpoint.close)
        stack.push(lambda kind, *_: None if kind else checkpoint.note_finished())
        self._digest = identity.of
        if checkpoint.belongs_to_later_action():
            self.sink.done_before = True
            self.options = replace(self.options, checkpoint=None)
            return None
        state = CheckpointState(self._allowance, checkpoint)
        stack.callback(state.close)
        self._ledger = state.rolled_back()
        for node, feed in self._feeds.items():
            await feed.resume(self._ledger.marks, f"node-{self.plan.numbers[node]}")
        return checkpoint.clear

    async def _attempt_until_done(self) -> None:
        while True:
            marks = self._ledger.marks
            await self._thread.call(
                self.sink.open, self.options, marks.get("sink"), self.continuous
            )
            self.letters.open(marks.get("letters", {}))
            try:
                return None if marks.get("finished") else await self._attempt()
            except WorkerDied as death:
                if self.retries == self.options.worker_retries or not self._savable:
                    raise WorkerError(self._obituary(death)) from None
                self.retries += 1
                self._ledger = self._ledger.rolled_back()

    def _obituary(self, death: WorkerDied) -> str:
        if not self._savable:
            return f"{death}\n  An endless flow through a Job or pipe cannot be taken up again."
        return (
            f"{death}\n  That is death {self.retries + 1} of this run, and worker_retries is "
            f'{self.options.worker_retries}. To debug a function, use engine="inline".'
        )

    async def _attempt(self) -> None:
        assert self._epochs
        self._epochs.note_attempt()
        patient = self.sink.patient or any(
            isinstance(node, nodes.Limit) for node in self.plan.nodes
        )
        async with self._engine(self.options) as worker_group:
            attempt = self.attempt = Attempt(
                self.options,
                worker_group,
                self._ledger,
                self._epochs,
                self._allowance,
                self._absorb,
                patient,
            )
            try:
                main = attempt.spawn(self._deliver(attempt))
                await asyncio.wait([main, worker_group.failure], return_when="FIRST_COMPLETED")
                if not main.done():
                    raise worker_group.failure.result()
                stopped = main.result()
            finally:
                await attempt.cancel()
        for report in worker_group.last_reports:
            self._absorb(report)
        if not stopped and (self.options.checkpoint or self.continuous):
            self._ledger.marks["finished"] = not self.continuous
            await self._commit()

    async def _deliver(self, attempt: Attempt) -> bool:
        """Pass the flow's parts to the sink. Gives whether it stopped short, at an epoch."""
        resumable = self.continuous and self.options.checkpoint is not None
        evaluation = Executor(attempt, self.plan, self._feeds, self._digest, resumable)
        stage = StageScheduler(attempt, "sink", self.sink.explain(), ToDriver(self.sink.collector))
        if not self._savable:
            attempt.spawn(self._publish_regularly())
        async with aclosing(stage.run(evaluation.works(self.plan.root, "sink"))) as events:
            async for event in events:
                if isinstance(event, Block):
                    await self._in_sink(self._accept, event)
                elif isinstance(event, Barrier):
                    with attempt.epochs.saving():
                        await self._epoch(attempt)
                    if event.last:
                        return True
        return False

    def _in_sink(self, function: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        meter = self.meters[Actor(self.sink.explain(), "sink", 0)]
        return self._thread.call(meter.timed, function, *arguments)

    def _accept(self, part: Block) -> None:
        self.sink.accept(part.decode())

    def _absorb(self, report: Report) -> None:
        self.letters.write(report.counters.dead_letters)
        report.counters.dead_letters = []
        self._ledger.counters.add(report.counters)
        self.meters.add(report.meters)

    async def _epoch(self, attempt: Attempt) -> None:
        for stateful in list(attempt.stateful):
            await stateful.save()
        await attempt.gather_reports("report")
        # A death must not cut the commit in two: the feeds have to know whether it happened.
        commit = asyncio.ensure_future(self._commit())
        try:
            await asyncio.shield(commit)
        finally:
            await commit
            for feed in self._feeds.values():
                feed.note_epoch(attempt)

    async def _commit(self) -> None:
        def commit() -> None:
            self._ledger.marks["sink"] = self.sink.prepare()
            self._ledger.marks["letters"] = self.letters.lengths(sync=bool(self.options.checkpoint))
            self._ledger.commit()
            self.sink.publish()

        await self._thread.call(commit)

    async def _publish_regularly(self) -> None:
        """With no epochs, an endless flow's output is still shown as it comes."""

        def publish() -> None:
            self.sink.prepare()
            self.sink.publish()

        while True:
            await asyncio.sleep(SHORTEST_SECONDS)
            await self._thread.call(publish)
