"""Runs the actors of a `Job` that live on one worker."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from inspect import isawaitable
from typing import Any

from flowmr.batch import Batch
from flowmr.block import name_step_in_errors
from flowmr.channels.queue import Receiver, channel
from flowmr.errors import FlowError
from flowmr.operators.calls.function import Function, Label
from flowmr.runtime.meters import Stopwatch
from flowmr.runtime.worker.actor_host import ActorHost, Wire, arrivals
from flowmr.runtime.worker.job import Inbox, Job, Outbox


class JobActors:
    """Listening starts at once, and the actors only with `run`, when every worker listens."""

    def __init__(self, station: ActorHost, number: int, label: Label, job: Function) -> None:
        self._station, self._number, self._label, self._job = station, number, label, job
        options, listen = station.context.options, station.post.listen
        self._map_inboxes = {
            n: listen(((number, "map"), n)) for n in station.local(options.mappers)
        }
        self._reduce_inboxes = {
            n: listen((number, n), options.mappers) for n in station.local(options.reducers)
        }
        self._results: dict[int, Any] = {n: channel(options.buffer) for n in self._reduce_inboxes}

    async def run(self) -> None:
        """Return when all the actors have."""
        options, actors = self._station.context.options, []
        # The user's partitioner may send one record to several reducers, which may change it.
        copies = type(self._job.load()).partition is not Job.partition
        for n, inbox in self._map_inboxes.items():
            sender, mapped = channel(options.buffer)  # type: ignore[var-annotated]
            wires = [self._station.wire(self._number, r, copies) for r in range(options.reducers)]
            actors += [self._act("map", n, inbox, [Wire(sender)])]
            actors += [self._act("partition", n, mapped, wires)]
        for n, inbox in self._reduce_inboxes.items():
            actors += [self._act("reduce", n, inbox, [Wire(self._results[n][0])])]
        if actors:
            await asyncio.wait([self._station.spawn(self._number, actor) for actor in actors])

    def end_input(self) -> None:
        for inbox in self._map_inboxes.values():
            inbox.end()

    def results(self, reducer: int) -> Receiver[Batch]:
        receiver: Receiver[Batch] = self._results[reducer][1]
        return receiver

    async def _act(self, method: str, n: int, receiver: Receiver[Any], wires: list[Wire]) -> None:
        kind = {"map": "mapper", "partition": "partitioner", "reduce": "reducer"}[method]
        watch = self._station.stopwatch(str(self._label), kind, n)
        most = self._station.context.options.buffer
        with name_step_in_errors(self._label):
            await act(self._label, self._job, method, receiver, wires, watch, most)
        watch.stop()
        self._station.spawn(self._number, _discard(receiver))


async def act(
    label: Label,
    job: Function,
    method: str,
    receiver: Any,
    wires: list[Wire],
    watch: Stopwatch,
    most: int,
) -> None:
    """Run one method of a fresh copy of the job, on the batches that `receiver` brings."""
    inbox: Inbox[Any] = Inbox(arrivals(receiver, watch), most)
    outs: list[Outbox[Any]] = [Outbox(wire, watch) for wire in wires]
    try:
        actor = getattr(job.load(), method)
        running = actor(inbox, outs if method == "partition" else outs[0])
        if not isawaitable(running):
            raise TypeError(f"an actor is a coroutine: write `async def {method}`")
        if isinstance(await running, Iterable):
            raise TypeError("what an actor returns goes nowhere: use `await out.send_all(records)`")
    except FlowError:
        raise
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, GeneratorExit) or (task and task.cancelling()):
            raise
        label = replace(label, argument=f"{label.argument}.{method}")
        raise label.failure(error, *inbox._in_hand()) from error
    for out in outs:
        out._close()


class JobInlet:
    """One mapper's way into the `map` actor of the same number."""

    def __init__(self, station: ActorHost, job: int, mapper: int) -> None:
        self._wire = station.wire((job, "map"), mapper)

    async def consume(self, batches: AsyncIterator[Batch], watch: Stopwatch) -> None:
        most = self._wire.sender.capacity
        async for batch in batches:
            for start in range(0, len(batch), most):
                await self._wire.send(batch.slice(start, start + most), watch)

    async def flush(self, watch: Stopwatch) -> None:
        await self._wire.sender.settle()


async def _discard(receiver: Receiver[Any]) -> None:
    """Drain the inbox of an actor that has returned, so that its senders can finish."""
    async for _ in receiver:
        pass
