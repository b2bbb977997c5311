"""The driver's side of an exchange: it fills the reducers, saves them, and drains them."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar

from flowmr.batch import Batch
from flowmr.operators.protocols import Exchange
from flowmr.operators.storage.stored_block import AnyBlock
from flowmr.runtime.checkpoint.progress import ExchangeProgress, StageProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Work, WorkStream
from flowmr.runtime.execution.relay import gather
from flowmr.runtime.messages import Partition, ToReducers
from flowmr.runtime.worker import reducer_calls
from flowmr.runtime.worker.service import Worker

T = TypeVar("T")


async def execute_exchange(
    attempt: Attempt,
    key: str,
    name: str,
    exchange: Exchange,
    inputs: Sequence[WorkStream],
    first: int = 0,
) -> WorkStream:
    """Shuffle all the inputs, beginning with side `first`, and give the reducers' results."""
    async with Reducers(attempt, key, name, exchange) as reducers:
        for side in sorted(range(len(inputs)), key=lambda side: side != first):
            async for barrier in reducers.fill(inputs[side], side):
                yield barrier
        # No epoch can be taken while the reducers drain, so this is the last chance for a while.
        if attempt.epochs.due():
            yield Barrier()
        async for work in reducers.read(reducer_calls.drain):
            yield work


class Reducers:
    """The driver's handle on the reducers of one exchange.

    `async with` starts them as they were at the last epoch. Inside that block, epochs save them.
    """

    def __init__(
        self, attempt: Attempt, key: str, name: str, exchange: Exchange, count: int | None = None
    ) -> None:
        self._attempt, self._key, self._name = attempt, key, name
        self._progress = attempt.progress(ExchangeProgress, key)
        self._progress.count = self._progress.count or count or attempt.options.reducers
        self.count = self._progress.count
        self.number = attempt.workers.define(exchange, name)

    async def __aenter__(self) -> Reducers:
        attempt = self._attempt
        await attempt.workers.call_all(Worker.start_reducers, self.number, self.count, self._name)
        if self._progress.saved:
            await self._restore()
        attempt.savers.append(self._save)
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._attempt.savers.remove(self._save)
        self._attempt.state.retire(self._spool_name)

    def stage(self, side: int = 0, eager: bool = False) -> StageScheduler:
        """The stage that sends one input to these reducers."""
        outlet = ToReducers(self.number, self.count, side, eager)
        return StageScheduler(self._attempt, f"{self._key}-{side}", self._name, outlet)

    async def fill(self, works: WorkStream, side: int = 0) -> AsyncGenerator[Barrier, None]:
        """Send in all of one input, unless that has been done."""
        progress = self._attempt.progress(StageProgress, f"{self._key}-{side}")
        if not progress.filled:
            async with aclosing(self.stage(side).run(works)) as events:
                async for event in events:
                    if isinstance(event, Barrier):
                        yield event
            progress.filled = True

    async def ask(self, function: Callable[[Any], T]) -> list[T]:
        """What a function in `reducer_calls` gives for each reducer."""
        call = self._attempt.workers.call_reducer
        return await asyncio.gather(*(call(self.number, n, function) for n in range(self.count)))

    async def read(self, function: Callable[[Any], Iterator[Batch]]) -> WorkStream:
        """Work for another stage: the batches that a `reducer_calls` function gives for each."""
        for reducer in range(self.count):
            yield Work((Partition(self.number, reducer, function),))

    @property
    def _spool_name(self) -> str:
        return f"{self._key}-state-{self._progress.saved}"

    async def _save(self) -> None:
        """Each save goes to a new spool, so the last one is whole until this epoch commits."""
        attempt = self._attempt
        attempt.state.retire(self._spool_name)
        self._progress.saved += 1
        spool, works = attempt.state.spool(self._spool_name), self.read(reducer_calls.save)
        async for blocks in gather(attempt, f"{self._key}-save", "epochs", works, spool):
            assert not isinstance(blocks, Barrier)
            spool.extend(blocks)

    async def _restore(self) -> None:
        """All the reducers read their own blocks at once."""
        saved: defaultdict[int | None, list[AnyBlock]] = defaultdict(list)
        for block in self._attempt.state.spool(self._spool_name).blocks():
            saved[block.partition].append(block)
        call, restore = self._attempt.workers.call_reducer, reducer_calls.restore
        await asyncio.gather(
            *(call(self.number, n, partial(restore, saved=saved[n])) for n in range(self.count))
        )
