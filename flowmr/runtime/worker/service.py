"""One worker's part in one run. The driver calls the public methods, through `rpc`.

reader ─► mapper ─► partitioner ═╦═► reducer ─► (the reader of the next stage)
             │                   ╚═► the reducers of other workers
             ╚═► the driver
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from typing import Any

from flowmr.batch import Batch
from flowmr.block import Block, name_step_in_errors
from flowmr.channels.queue import Receiver
from flowmr.channels.router import Router
from flowmr.operators.aggregate.totals import CountCollector
from flowmr.operators.context import Context, current
from flowmr.operators.elementwise.chain import StepOpener
from flowmr.operators.elementwise.pushdown import plan_pushdown
from flowmr.operators.protocols import Reducer, Step
from flowmr.pushdown import Pushdown
from flowmr.runtime.messages import Partition, Task, ToDriver, ToJob, WorkerReport
from flowmr.runtime.meters import SharedClock, Stopwatch
from flowmr.runtime.rpc import Server
from flowmr.runtime.worker.actor_host import ActorHost
from flowmr.runtime.worker.job_actors import JobActors, JobInput
from flowmr.runtime.worker.mapper import DELIVERY_BYTES, PartSender, run_mapper, run_reader
from flowmr.runtime.worker.shuffle import ShuffleWriter, run_reducer


class Worker:
    def __init__(self, context: Context, router: Router) -> None:
        self._context = context
        self._host = ActorHost(context, router)
        self._server = Server(router, self)
        # What the driver has defined, by number. Each is unpickled when it is first needed.
        self._pickled: dict[int, Block] = {}
        self._defined: dict[int, Any] = {}
        self._clock = SharedClock()
        self._step_opener = StepOpener(context)
        self._jobs: dict[int, JobActors] = {}
        # Keyed by the numbers of the exchange and the reducer.
        self._reducers: dict[tuple[int, int], Reducer] = {}
        # Keyed by the numbers of the steps and the outlet.
        self._pushdowns: dict[tuple[tuple[int, ...], int], Pushdown] = {}
        # Keyed by the numbers of the outlet and the mapper. Each writer has its stage's name.
        self._writers: dict[tuple[int, int], tuple[str, ShuffleWriter | JobInput]] = {}
        self._mapper_locks: defaultdict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def watch(self) -> None:
        """Raise the first error of an actor that no other call is waiting for."""
        raise await asyncio.shield(self._host.scope.failure)

    async def define(self, number: int, definition: Block) -> None:
        self._pickled[number] = definition

    async def start_reducers(self, exchange: int, count: int, stage: str) -> None:
        """Start those of an exchange's `count` reducers that live on this worker."""
        current.set(self._context)
        host = self._host
        for n in host.local(count):
            reducer = self._reducers[exchange, n] = self._get(exchange).reducer(self._context)
            inbox, watch = host.router.listen((exchange, n)), host.stopwatch(stage, "reducer", n)
            host.scope.spawn(run_reducer(reducer, inbox, watch))

    async def call_reducer(
        self, exchange: int, reducer: int, function: Callable[[Any], Any]
    ) -> Any:
        current.set(self._context)
        return function(self._reducers[exchange, reducer])

    async def call_function(self, function: Block) -> Any:
        return function.decode()()

    async def prepare_job(self, job: int) -> None:
        self._jobs[job] = JobActors(self._host, job, *self._get(job))

    async def run_job(self, job: int) -> None:
        current.set(self._context)
        await self._jobs[job].run()

    async def end_job_input(self, job: int) -> None:
        self._jobs[job].end_input()

    async def run(self, task: Task, channel: int) -> WorkerReport:
        """Do a task. Any parts for the driver are sent on `channel`."""
        current.set(self._context)
        steps: list[Step] = [self._get(number) for number in task.steps]
        # A mapper takes its splits one at a time, unless they spend their time waiting.
        reads_job = isinstance(task.split, Partition) and not task.split.read
        overlaps = reads_job or any(step.waits for step in steps)
        async with nullcontext() if overlaps else self._mapper_locks[task.outlet, task.mapper]:
            clock = SharedClock() if overlaps else self._clock
            started = clock.start_task()
            try:
                last_part = await self._map(task, steps, channel)
            finally:
                seconds = clock.end_task() - started
        report = await self.report()
        report.seconds, report.waits = seconds, any(step.waits for step in steps)
        report.last_part = last_part
        return report

    async def flush(self, outlet: int) -> WorkerReport:
        """Return when all that this worker has sent to an outlet has arrived."""
        current.set(self._context)
        for (its_outlet, mapper), (stage, writer) in list(self._writers.items()):
            if its_outlet == outlet:
                await writer.flush(self._host.stopwatch(stage, "mapper", mapper))
        return await self.report()

    async def report(self) -> WorkerReport:
        return WorkerReport.of(self._context.counters.take(), self._host.meters.take())

    async def finish(self) -> WorkerReport:
        """Stop every actor, and exit the resources."""
        current.set(self._context)
        await self._server.cancel_others()
        await self._host.scope.cancel()
        for state in (self._writers, self._reducers, self._jobs, self._step_opener, self._defined):
            state.clear()
        await self._context.exits.aclose()
        self._context.shared.clear()
        self._pickled.clear()
        return await self.report()

    def _get(self, number: int) -> Any:
        if number not in self._defined:
            self._defined[number] = self._pickled.pop(number).decode()
        return self._defined[number]

    async def _map(self, task: Task, steps: list[Step], channel: int) -> Block | None:
        transforms = self._step_opener.open(steps)
        async with self._read(task, steps) as inbox:
            watch = self._host.stopwatch(task.stage, "mapper", task.mapper)
            async with run_mapper(inbox, transforms, task.number, watch) as batches:
                with name_step_in_errors((steps and steps[-1].label) or task.stage):
                    return await self._write(task, channel, batches, watch)

    def _read(self, task: Task, steps: list[Step]) -> AbstractAsyncContextManager[Receiver[Batch]]:
        split, context = task.split, self._context
        if not isinstance(split, Partition):
            batches = split.batches(context, self._pushdown(task, steps))
        elif split.read:
            batches = split.read(self._reducers[split.exchange, split.reducer])
        else:
            return nullcontext(self._jobs[split.exchange].results(split.reducer))
        watch = self._host.stopwatch(task.stage, "reader", task.mapper)
        return run_reader(batches, watch, context.options.buffer)

    def _pushdown(self, task: Task, steps: list[Step]) -> Pushdown:
        key = task.steps, task.outlet
        if key not in self._pushdowns:
            outlet = self._get(task.outlet)
            counts = isinstance(outlet, ToDriver) and isinstance(outlet.collector, CountCollector)
            self._pushdowns[key] = plan_pushdown(steps, self._context.options, whole=not counts)
        return self._pushdowns[key]

    async def _write(
        self, task: Task, channel: int, batches: AsyncIterator[Batch], watch: Stopwatch
    ) -> Block | None:
        """Gives the last part for the driver, if that is still to be sent."""
        outlet, host, context = self._get(task.outlet), self._host, self._context
        if isinstance(outlet, ToDriver):
            driver = host.router.connect(context.workers, channel, DELIVERY_BYTES, ends=False)
            try:
                sender = PartSender(task.partition, driver, watch)
                async with aclosing(sender.watch_input(batches)) as watched:
                    parts = outlet.collector(watched, context, task.partition)
                    parts = task.store(parts, task.partition) if task.store else parts
                    return await sender.send(parts)
            finally:
                driver.close()  # The call's reply ends the stream, and says if this is all.
        key = task.outlet, task.mapper
        if key not in self._writers:
            writer: ShuffleWriter | JobInput
            if isinstance(outlet, ToJob):
                writer = JobInput(host, outlet.job, task.mapper)
            else:
                routing = host.stopwatch(task.stage, "partitioner", task.mapper)
                writer = ShuffleWriter(host, outlet, self._get(outlet.exchange), routing)
            self._writers[key] = task.stage, writer
        await self._writers[key][1].write(batches, watch)
        return None
