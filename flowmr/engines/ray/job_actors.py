"""A `Job` in two stages: `map` and `partition` end one task, and `reduce` begins another."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.channels.queue import Sender, channel
from flowmr.engines.ray.outputs import Outlet, Outputs, Splits
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.protocols import Step, Transform
from flowmr.runtime.meters import Actor, Meters, Stopwatch
from flowmr.runtime.worker.actor_host import Wire
from flowmr.runtime.worker.job_actors import act


@dataclass(frozen=True)
class JobActor(Step):
    """One of a job's methods. As a step, it takes all of a split."""

    label: Label = field()
    job: Function
    method: str

    def open(self, context: Context) -> Transform:
        return partial(self.results, context)

    async def results(
        self, context: Context, batches: AsyncIterator[Batch]
    ) -> AsyncGenerator[Batch, None]:
        sender, receiver = channel(context.options.buffer)  # type: ignore[var-annotated]

        async def run() -> None:
            try:
                await self.run(context, batches, [sender])
            except Exception as error:
                receiver.end(error)

        actor = asyncio.create_task(run())
        try:
            async for batch in receiver:
                yield batch
            await actor
        finally:
            actor.cancel()
            await asyncio.wait([actor])

    async def run(
        self, context: Context, batches: AsyncIterator[Batch], senders: Sequence[Sender[Any]]
    ) -> None:
        # The task's mapper is timed, and its time includes this actor's.
        watch = Stopwatch(Meters(), Actor(str(self.label), self.method, context.worker))
        wires = [Wire(sender) for sender in senders]
        async with _not_the_jobs_to_catch(batches) as inbox:
            most = context.options.buffer
            await act(self.label, self.job, self.method, inbox, wires, watch, most)
            async for _ in inbox:
                pass


@dataclass
class Partitioned(Outlet):
    label: Label
    job: Function
    reducers: int = field()

    async def consume(
        self, splits: Splits, context: Context, share: int | None, outputs: Outputs
    ) -> None:
        def sender_to(reducer: int) -> Sender[Batch]:
            def keep(batch: Batch) -> None:
                outputs.add(Block.of(batch), reducer)
                sender.credit(True)

            sender = Sender(context.options.buffer, keep, lambda error: None)
            return sender

        batches = (batch async for split in splits async for batch in split)
        mapped = JobActor(self.label, self.job, "map").results(context, batches)
        async with aclosing(mapped):
            senders = [sender_to(reducer) for reducer in range(self.reducers)]
            await JobActor(self.label, self.job, "partition").run(context, mapped, senders)


@asynccontextmanager
async def _not_the_jobs_to_catch(
    batches: AsyncIterator[Batch],
) -> AsyncIterator[AsyncIterator[Batch]]:
    """An error in the input passes through the job's code. It comes out unchanged regardless."""
    errors: list[Exception] = []

    async def watched() -> AsyncIterator[Batch]:
        try:
            async for batch in batches:
                yield batch
        except Exception as error:
            errors.append(error)
            raise

    try:
        yield watched()
    except Exception:
        if not errors:
            raise
    if errors:
        raise errors[0]
