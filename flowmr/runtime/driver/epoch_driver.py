"""The driver of the local and inline engines, which recovers from failures by epochs.

    sources ─► stages ─► sink        An epoch: a barrier passes through them all, the reducers are
       └─────────┴────────┴► state   saved, the sink prepares, and all of that is committed.

When a worker dies, the driver discards every worker, rolls the state back, and tries again.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing, closing, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.errors import FlowError, WorkerError
from flowmr.operators.context import Counters
from flowmr.operators.protocols import Sink, SinkPhase
from flowmr.operators.storage.spool import SpoolQuota
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.physical.commit_mode import choose_commit_mode
from flowmr.runtime.cache_budget import CacheBudget
from flowmr.runtime.checkpoint.epochs import SHORTEST_SECONDS, EpochTimer
from flowmr.runtime.checkpoint.progress import OutputProgress, ScanProgress
from flowmr.runtime.checkpoint.state import CheckpointState
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.base import Driver, WorkerDied
from flowmr.runtime.driver.held_output import HeldOutput, is_quick_to_give
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.sink_tasks import SinkTaskRunner
from flowmr.runtime.driver.work import Barrier
from flowmr.runtime.driver.worker_group import Engine
from flowmr.runtime.execution.executor import Executor
from flowmr.runtime.execution.scan import Scan
from flowmr.runtime.messages import ToDriver
from flowmr.runtime.meters import ActorId
from flowmr.runtime.threads import SideThread
from flowmr.runtime.worker.service import Worker

if TYPE_CHECKING:
    from flowmr.planning.fingerprint import Fingerprint

# The driver's spools spill beyond `memory` divided by this, or beyond `_SPOOL_BYTES`.
_SPOOL_MEMORY_DIVISOR = 16
_SPOOL_BYTES = 64 << 20


class EpochDriver(Driver):
    def __init__(
        self,
        logical: LogicalPlan,
        sink: Sink,
        options: Options,
        engine: Engine,
        caches: CacheBudget,
    ) -> None:
        super().__init__(logical, sink, options)
        self._engine, self._caches = engine, caches
        sink.shares_disk = True
        self.continuous, self._recoverable = choose_commit_mode(self.plan, sink)
        self._quota = SpoolQuota(
            min(options.memory // _SPOOL_MEMORY_DIVISOR, _SPOOL_BYTES), options.temp_dir
        )
        self._state = CheckpointState(self._quota, None)
        self._scans: dict[str, Scan] = {}
        self._fingerprint: Fingerprint | None = None
        self._epochs: EpochTimer | None = None
        self._one_shot = any(not scan.logical.source.rewinds for scan in self.plan.scans)
        self._holds_output = self._should_hold_output()
        # A run that could not go on after another run's crash shares its workers with none.
        self._group = None if self._can_repeat() else object()

    @property
    def counters(self) -> Counters:
        counters = Counters(spilled_bytes=self._quota.spilled_bytes)
        counters.add(self._state.counters)
        return counters

    def stop(self) -> None:
        if self._epochs and not self._epochs.stopping.done():
            self._epochs.stopping.set_result(None)

    async def run(self) -> Any:
        async with AsyncExitStack() as stack:
            inputs = await stack.enter_async_context(AsyncExitStack())
            await self._open_scans(inputs)
            clear = await self._open_checkpoint(stack) if self.options.checkpoint else None
            needed = clear or self.continuous or (self._one_shot and self.options.worker_retries)
            self._epochs = EpochTimer(bool(needed) and self._recoverable, self.continuous)
            stack.callback(self._state.close)
            stack.callback(self.dead_letters.close)
            self._sink_thread = SideThread()
            stack.callback(self._sink_thread.shutdown)
            try:
                await self._attempt_until_done()
                # A source that a limit cut short may hold a lock that the commit needs.
                await inputs.aclose()
                result = await self._call_sink(self.sink.finish)
            except BaseException:
                await self._sink_thread.call(self.sink.close, self._state.is_on_disk)
                raise
            if clear and not self.continuous:
                clear()
            try:
                with suppress(Exception):  # The output is committed, so these tasks cannot fail it.
                    await self._run_sink_tasks("close")
            finally:
                await self._sink_thread.call(self.sink.close, bool(clear) and self.continuous)
            return result

    def _shows_unstable_order(self) -> bool:
        traits = self.plan.logical.root.traits
        return self.sink.shows_output_early and not (traits.ordered and traits.repeatable)

    def _should_hold_output(self) -> bool:
        """Not if it takes epochs, which would pass over the records that are held."""
        takes_epochs = self.options.checkpoint or self.continuous or self._one_shot
        if takes_epochs or not self._shows_unstable_order():
            return False
        return is_quick_to_give(self.plan.roots[0].inputs[0])

    def _can_repeat(self) -> bool:
        loses_input = self._one_shot and not self.options.worker_retries
        loses_place = self._shows_unstable_order() and not self._holds_output
        return self._recoverable and not loses_input and not loses_place

    async def _open_scans(self, stack: AsyncExitStack) -> None:
        may_retry = self._recoverable and self.options.worker_retries > 0
        for node in self.plan.scans:
            meter = self.meters[ActorId(node.output_stage, "source", 0)]
            scan = Scan(node, self.options, meter, self._quota if may_retry else None)
            self._scans[node.key] = scan
            stack.callback(scan.close)
            await scan.open()

    async def _open_checkpoint(self, stack: AsyncExitStack) -> Callable[[], None] | None:
        """Gives what to call when the job is done, or None if it runs without the checkpoint."""
        from flowmr.planning.fingerprint import Fingerprint
        from flowmr.runtime.checkpoint.directory import CheckpointDirectory

        assert self.options.checkpoint
        inputs: dict[Node, Any] = {}
        versions: dict[Node, Any] = {}
        for node in self.plan.scans:
            inputs[node.logical], versions[node.logical] = await self._scans[node.key].identify()
        fingerprint = self._fingerprint = Fingerprint(self.plan.logical, inputs)
        digests = fingerprint.job(self.sink), fingerprint.inputs(), fingerprint.versions(versions)
        directory = CheckpointDirectory(self.options.checkpoint, *digests)
        stack.callback(directory.close)
        stack.push(lambda error_type, *_: None if error_type else directory.note_finished())
        if directory.belongs_to_later_action():
            self.sink.done_before = True
            self.replan(replace(self.options, checkpoint=None))
            return None
        state = CheckpointState(self._quota, directory)
        stack.callback(state.close)
        self._state = state.rolled_back()
        for key, scan in self._scans.items():
            await scan.resume(self._state.progress.get(ScanProgress, key))
        return directory.clear

    async def _attempt_until_done(self) -> None:
        while True:
            output = self._state.progress.get(OutputProgress)
            await self._sink_thread.call(self.sink.open, self.options, output.sink, self.continuous)
            self.dead_letters.open(output.letters or {})
            try:
                if not output.finished:
                    await self._attempt_and_show()
                return await self._run_sink_tasks("commit")
            except WorkerDied as death:
                if death.group:
                    self._group = death.group
                elif self.retries < self.options.worker_retries and self._recoverable:
                    self.retries += 1
                else:
                    raise WorkerError(f"{death}\n  {self._why_no_retry()}") from None
                self._state = self._state.rolled_back()

    def _why_no_retry(self) -> str:
        if not self._recoverable:
            return "An endless flow through a Job or pipe cannot be taken up again."
        return (
            f"That is death {self.retries + 1} of this run, and worker_retries is "
            f'{self.options.worker_retries}. To debug a function, use engine="inline".'
        )

    async def _attempt_and_show(self) -> None:
        thread = self._sink_thread
        call = thread.call_quick if self.sink.accepts_quickly else thread.call
        show = partial(call, self._sink_meter.timed, self._accept)
        with closing(HeldOutput(show, self._quota, self._holds_output)) as held:
            try:
                await self._attempt(held)
            except FlowError:
                # The caller may stop before it reaches the error.
                await held.release()
                raise
            await held.release()

    async def _attempt(self, held: HeldOutput) -> None:
        assert self._epochs
        self._epochs.begin_attempt()
        add_report = partial(self._add_report, self._state.counters)
        async with self._engine(self.options, self._group) as workers:
            self.attempt = Attempt(
                self.options,
                workers,
                self._state,
                self._epochs,
                self._quota,
                add_report,
                self.plan.may_stop_early,
            )
            with closing(self.attempt):
                stopped = await workers.scope.run(self._fill_sink(self.attempt, held))
        for report in workers.take_reports():
            add_report(report)
        needs_epoch = self.options.checkpoint or self.continuous or self.sink.has_tasks("commit")
        if needs_epoch and not stopped:
            self._state.progress.get(OutputProgress).finished = not self.continuous
            await self._commit()
            await self._sink_thread.call(self.sink.publish)

    async def _run_sink_tasks(self, phase: SinkPhase) -> None:
        """This follows the last epoch, so a worker's death here does not repeat the flow."""
        if self.sink.has_tasks(phase):
            async with self._engine(self.options, self._group) as workers:
                tasks = SinkTaskRunner(self.sink, self._sink_thread, workers)
                await workers.scope.run(tasks.run(phase))

    async def _fill_sink(self, attempt: Attempt, held: HeldOutput) -> bool:
        """Pass the flow's parts to the sink. Gives whether the run was stopped at an epoch."""
        (root,) = self.plan.roots
        resumable = self.continuous and self.options.checkpoint is not None
        executor = Executor(attempt, self._scans, resumable, self._caches, self._fingerprint)
        stage = StageScheduler(attempt, root.key, root.stage, ToDriver(self.sink.collector))
        tasks = SinkTaskRunner(self.sink, self._sink_thread, attempt.workers)
        if not self._recoverable:
            attempt.spawn(self._publish_regularly(tasks))
        async with aclosing(stage.run(executor.execute(root.inputs[0]))) as events:
            async for event in events:
                if isinstance(event, Block):
                    await held.add(event, attempt.workers)
                    tasks.note_accepted()
                elif isinstance(event, Barrier):
                    with attempt.epochs.saving():
                        await tasks.run("prepare", then=partial(self._take_epoch, attempt))
                        await self._publish(tasks)
                    if event.last:
                        return True
        await tasks.run("prepare")
        return False

    def _accept(self, part: Block) -> None:
        self.sink.accept(part.decode())

    async def _take_epoch(self, attempt: Attempt) -> None:
        for save in list(attempt.savers):
            await save()
        await attempt.workers.call_all(Worker.report)
        attempt.add_reports()
        # Finish the commit even if a worker dies meanwhile. The scans must then drop the splits
        # that they logged for a retry, or the retry would replay splits that are committed.
        commit = asyncio.ensure_future(self._commit())
        try:
            await asyncio.shield(commit)
        finally:
            await commit
            for scan in self._scans.values():
                scan.note_epoch(attempt)

    async def _commit(self) -> None:
        output = self._state.progress.get(OutputProgress)

        def commit() -> None:
            output.sink = self.sink.prepare()
            output.letters = self.dead_letters.lengths(sync=bool(self.options.checkpoint))
            self._state.commit()

        await self._sink_thread.call(commit)

    async def _publish(self, tasks: SinkTaskRunner) -> None:
        if self.continuous:
            await tasks.run("commit")
        await self._sink_thread.call(self.sink.publish)

    async def _publish_regularly(self, tasks: SinkTaskRunner) -> None:
        """An endless flow that can take no epochs still shows its output as it comes."""
        while True:
            await asyncio.sleep(SHORTEST_SECONDS)
            await tasks.run("prepare", then=partial(self._sink_thread.call, self.sink.prepare))
            await self._publish(tasks)
