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
from flowmr.runtime.worker.actor_host import ActorHost, BatchSender, receive_batches
from flowmr.runtime.worker.job import Inbox, Job, Outbox


class JobActors:
    """The constructor opens the inboxes. `run` starts the actors, once every worker has those."""

    def __init__(self, host: ActorHost, number: int, label: Label, job: Function) -> None:
        self._host, self._number, self._label, self._job = host, number, label, job
        options, listen = host.context.options, host.router.listen
        self._map_inboxes = {n: listen(((number, "map"), n)) for n in host.local(options.mappers)}
        self._reduce_inboxes = {
            n: listen((number, n), options.mappers) for n in host.local(options.reducers)
        }
        self._results: dict[int, Any] = {n: channel(options.buffer) for n in self._reduce_inboxes}

    async def run(self) -> None:
        """Return when all the actors have returned."""
        options, actors = self._host.context.options, []
        # The user's partitioner may send one record to several reducers, which may change it.
        copies = type(self._job.load()).partition is not Job.partition
        for n, inbox in self._map_inboxes.items():
            sender, mapped = channel(options.buffer)  # type: ignore[var-annotated]
            outputs = [self._host.connect(self._number, r, copies) for r in range(options.reducers)]
            actors += [self._run_actor("map", n, inbox, [BatchSender(sender)])]
            actors += [self._run_actor("partition", n, mapped, outputs)]
        for n, inbox in self._reduce_inboxes.items():
            actors += [self._run_actor("reduce", n, inbox, [BatchSender(self._results[n][0])])]
        if actors:
            await asyncio.wait([self._host.scope.spawn(actor) for actor in actors])

    def end_input(self) -> None:
        for inbox in self._map_inboxes.values():
            inbox.end()

    def results(self, reducer: int) -> Receiver[Batch]:
        receiver: Receiver[Batch] = self._results[reducer][1]
        return receiver

    async def _run_actor(
        self, method: str, n: int, receiver: Receiver[Any], outputs: list[BatchSender]
    ) -> None:
        kind = {"map": "mapper", "partition": "partitioner", "reduce": "reducer"}[method]
        watch = self._host.stopwatch(str(self._label), kind, n)
        batch_size = self._host.context.options.buffer
        with name_step_in_errors(self._label):
            await run_job_method(
                self._label, self._job, method, receiver, outputs, watch, batch_size
            )
        watch.stop()
        self._host.scope.spawn(_discard(receiver))


async def run_job_method(
    label: Label,
    job: Function,
    method: str,
    receiver: Any,
    outputs: list[BatchSender],
    watch: Stopwatch,
    batch_size: int,
) -> None:
    """Run one method of a fresh copy of the job, on the batches that `receiver` brings."""
    inbox: Inbox[Any] = Inbox(receive_batches(receiver, watch), batch_size)
    outs: list[Outbox[Any]] = [Outbox(output, watch) for output in outputs]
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
        raise label.failure(error, *inbox._current_record()) from error
    for out in outs:
        out._close()


class JobInput:
    """One mapper's way into the `map` actor of the same number."""

    def __init__(self, host: ActorHost, job: int, mapper: int) -> None:
        self._output = host.connect((job, "map"), mapper)

    async def write(self, batches: AsyncIterator[Batch], watch: Stopwatch) -> None:
        batch_size = self._output.sender.capacity
        async for batch in batches:
            for start in range(0, len(batch), batch_size):
                await self._output.send(batch.slice(start, start + batch_size), watch)

    async def flush(self, watch: Stopwatch) -> None:
        await self._output.sender.settle()


async def _discard(receiver: Receiver[Any]) -> None:
    """Drain the inbox of an actor that has returned, so that its senders can finish."""
    async for _ in receiver:
        pass
