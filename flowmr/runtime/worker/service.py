"""One worker's part in one run. The driver calls the public methods.

reader ─► mapper ─► partitioner ═╦═► reducer ─► (the reader of the next stage)
             │                   ╚═► the reducers of other workers
             ╚═► the driver
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, nullcontext
from time import perf_counter
from typing import Any

from flowmr.batch import Batch
from flowmr.block import Block, name_step_in_errors
from flowmr.channels.queue import Receiver
from flowmr.channels.router import Router
from flowmr.operators.aggregate.totals import CountCollector
from flowmr.operators.context import Context, current
from flowmr.operators.elementwise.pushdown import plan_pushdown
from flowmr.operators.protocols import Reducer, Transform
from flowmr.pushdown import Pushdown
from flowmr.runtime.meters import Stopwatch
from flowmr.runtime.rpc import Server
from flowmr.runtime.tasks import Partition, Report, Task, ToDriver, ToJob
from flowmr.runtime.worker import mapper as mapping
from flowmr.runtime.worker.actor_host import ActorHost
from flowmr.runtime.worker.job_actors import JobActors, JobInlet
from flowmr.runtime.worker.shuffle import Partitioner, reduce


class Worker:
    def __init__(self, context: Context, post: Router) -> None:
        self._context = context
        self._station = ActorHost(context, post)
        self._server = Server(post, self)
        self._pickled: dict[int, Block] = {}
        self._defined: dict[int, Any] = {}
        self._transforms: dict[int, Transform] = {}
        self._demands: dict[tuple[tuple[int, ...], int], Pushdown] = {}
        self._inlets: dict[tuple[int, int], tuple[str, Partitioner | JobInlet]] = {}
        self._reducers: dict[tuple[int, int], Reducer] = {}
        self._jobs: dict[int, JobActors] = {}
        self._turns: defaultdict[tuple[int, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    async def watch(self) -> None:
        """Raise the first error of an actor that no other call is waiting for."""
        raise await asyncio.shield(self._station.failure)

    async def define(self, number: int, definition: Block) -> None:
        self._pickled[number] = definition

    async def host(self, exchange: int, reducers: int, stage: str) -> None:
        """Start this worker's share of an exchange's reducers."""
        current.set(self._context)
        station = self._station
        for n in station.local(reducers):
            reducer = self._reducers[exchange, n] = self._item(exchange).reducer(self._context)
            inbox = station.post.listen((exchange, n))
            station.spawn(exchange, reduce(reducer, inbox, station.stopwatch(stage, "reducer", n)))

    async def ask(self, share: Partition) -> Any:
        """Call a method of a reducer."""
        current.set(self._context)
        method = getattr(self._reducers[share.exchange, share.reducer], share.method)
        return method(*share.arguments)

    async def restore(self, exchange: int, reducer: int, saved: Block) -> None:
        await self.ask(Partition(exchange, reducer, "add", (saved.decode(),)))

    async def host_job(self, job: int) -> None:
        self._jobs[job] = JobActors(self._station, job, *self._item(job))

    async def run_job(self, job: int) -> None:
        current.set(self._context)
        await self._jobs[job].run()

    async def end_job_input(self, job: int) -> None:
        self._jobs[job].end_input()

    async def run(self, task: Task, ticket: int) -> Report:
        """Do a task. Parts for the driver go to its channel named `ticket`."""
        current.set(self._context)
        async with self._turn(task):
            started = perf_counter()
            transforms = [self._transform(step) for step in task.steps]
            async with await self._read(task) as inbox:
                watch = self._station.stopwatch(task.stage, "mapper", task.mapper)
                async with mapping.mapper(inbox, transforms, task.number, watch) as batches:
                    with name_step_in_errors(self._last_step(task)):
                        await self._send_on(task, ticket, batches, watch)
        report = await self.report()
        report.seconds, report.waits = perf_counter() - started, self._waits(task)
        return report

    async def flush(self, outlet: int) -> Report:
        """Return when all that has gone into an outlet here has arrived."""
        current.set(self._context)
        for (its_outlet, mapper), (stage, inlet) in list(self._inlets.items()):
            if its_outlet == outlet:
                await inlet.flush(self._station.stopwatch(stage, "mapper", mapper))
        return await self.report()

    async def report(self) -> Report:
        return Report(self._context.counters.take(), self._station.meters.take())

    async def finish(self) -> Report:
        """Stop every actor, and let go of the resources."""
        current.set(self._context)
        await self._server.cancel_others()
        await self._station.stop()
        for state in (self._inlets, self._reducers, self._jobs, self._transforms, self._defined):
            state.clear()
        await self._context.exits.aclose()
        self._context.shared.clear()
        self._pickled.clear()
        return await self.report()

    def _item(self, number: int) -> Any:
        if number not in self._defined:
            self._defined[number] = self._pickled.pop(number).decode()
        return self._defined[number]

    def _transform(self, step: int) -> Transform:
        if step not in self._transforms:
            self._transforms[step] = self._item(step).open(self._context)
        return self._transforms[step]

    def _last_step(self, task: Task) -> object:
        label = self._item(task.steps[-1]).label if task.steps else None
        return label or task.stage

    def _waits(self, task: Task) -> bool:
        return any(self._item(step).waits for step in task.steps)

    def _turn(self, task: Task) -> AbstractAsyncContextManager[Any]:
        """A mapper takes its splits one at a time, unless they spend their time waiting."""
        streams = isinstance(task.split, Partition) and task.split.method == "stream"
        if streams or self._waits(task):
            return nullcontext()
        return self._turns[task.outlet, task.mapper]

    async def _read(self, task: Task) -> AbstractAsyncContextManager[Receiver[Batch]]:
        split, context = task.split, self._context
        if not isinstance(split, Partition):
            batches = split.batches(context, self._demand(task))
        elif split.method == "stream":
            return nullcontext(self._jobs[split.exchange].results(split.reducer))
        else:
            batches = await self.ask(split)
        watch = self._station.stopwatch(task.stage, "reader", task.mapper)
        return mapping.reader(batches, watch, context.options.buffer)

    def _demand(self, task: Task) -> Pushdown:
        key = task.steps, task.outlet
        if key not in self._demands:
            outlet = self._item(task.outlet)
            counts = isinstance(outlet, ToDriver) and isinstance(outlet.collector, CountCollector)
            steps = [self._item(step) for step in task.steps]
            self._demands[key] = plan_pushdown(steps, self._context.options, whole=not counts)
        return self._demands[key]

    async def _send_on(
        self, task: Task, ticket: int, batches: AsyncIterator[Batch], watch: Stopwatch
    ) -> None:
        outlet, station = self._item(task.outlet), self._station
        if isinstance(outlet, ToDriver):
            driver = station.post.connect(self._context.workers, ticket, mapping.DELIVERY_BYTES)
            try:
                await mapping.deliver(
                    outlet.collector, batches, self._context, task.share, driver, watch
                )
            finally:
                driver.close()  # The call's reply tells the driver whether this is all.
            return
        key = task.outlet, task.mapper
        if key not in self._inlets:
            inlet: Partitioner | JobInlet
            if isinstance(outlet, ToJob):
                inlet = JobInlet(station, outlet.job, task.mapper)
            else:
                routing = station.stopwatch(task.stage, "partitioner", task.mapper)
                inlet = Partitioner(station, outlet, self._item(outlet.exchange), routing)
            self._inlets[key] = task.stage, inlet
        await self._inlets[key][1].consume(batches, watch)
