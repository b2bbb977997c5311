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
from flowmr.engines.ray.outputs import Outputs, Splits, Writer
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.protocols import Step, Transform
from flowmr.runtime.meters import ActorId, Meters, Stopwatch
from flowmr.runtime.worker.actor_host import BatchSender
from flowmr.runtime.worker.job_actors import run_job_method


@dataclass(frozen=True)
class JobMethod(Step):
    """Runs one method of a `Job`. As a step, one call of the method reads a whole split."""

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
        watch = Stopwatch(Meters(), ActorId(str(self.label), self.method, context.worker))
        outputs = [BatchSender(sender) for sender in senders]
        async with _reraise_input_errors(batches) as inbox:
            size = context.options.buffer
            await run_job_method(self.label, self.job, self.method, inbox, outputs, watch, size)
            async for _ in inbox:
                pass


@dataclass
class JobWriter(Writer):
    label: Label
    job: Function
    reducers: int = field()

    async def write(
        self, splits: Splits, context: Context, partition: int | None, outputs: Outputs
    ) -> None:
        def sender_to(reducer: int) -> Sender[Batch]:
            def keep(batch: Batch) -> None:
                outputs.add(Block.of(batch), reducer)
                sender.credit(True)

            sender = Sender(context.options.buffer, keep, lambda error: None)
            return sender

        batches = (batch async for split in splits async for batch in split)
        mapped = JobMethod(self.label, self.job, "map").results(context, batches)
        async with aclosing(mapped):
            senders = [sender_to(reducer) for reducer in range(self.reducers)]
            await JobMethod(self.label, self.job, "partition").run(context, mapped, senders)


@asynccontextmanager
async def _reraise_input_errors(
    batches: AsyncIterator[Batch],
) -> AsyncIterator[AsyncIterator[Batch]]:
    """An error in the input passes through the job's code, which must not hide or change it."""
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
