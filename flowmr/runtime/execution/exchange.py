"""The driver's side of one exchange: it fills the reducers, saves them, and drains them."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from flowmr.block import Block
from flowmr.operators.protocols import Exchange
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Barrier, Work, Works
from flowmr.runtime.execution.relay import gathered
from flowmr.runtime.tasks import Partition, ToReducers


class Reducers:
    """`async with` starts them as they were at the last epoch. Within it, epochs save them."""

    def __init__(
        self, attempt: Attempt, key: str, name: str, exchange: Exchange, count: int | None = None
    ) -> None:
        self._attempt, self._key, self.name = attempt, key, name
        self._marks = attempt.state.marks
        # Keys were routed by the count that the first run had.
        self.count: int = self._marks.setdefault(f"{key}:count", count or attempt.options.reducers)
        self.exchange = attempt.worker_group.define(exchange, name)

    async def __aenter__(self) -> Reducers:
        attempt = self._attempt
        await attempt.worker_group.everyone("host", self.exchange, self.count, self.name)
        if saved := self._marks.get(f"{self._key}:saved"):
            for block in attempt.state.spool(self._spool_name(saved)):
                assert block.share is not None
                await attempt.worker_group.restore(self.exchange, block.share, block)
        attempt.stateful.append(self)
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._attempt.stateful.remove(self)
        self._attempt.state.retire(self._spool_name(self._marks.get(f"{self._key}:saved", 0)))

    def stage(self, side: int = 0, eager: bool = False) -> StageScheduler:
        """The stage that sends one input to these reducers."""
        outlet = ToReducers(self.exchange, self.count, side, eager)
        return StageScheduler(self._attempt, f"{self._key}-{side}", self.name, outlet)

    async def fill(self, works: Works, side: int = 0) -> AsyncGenerator[Barrier, None]:
        """Send in all of one input, unless that has been done."""
        filled = f"{self._key}-{side}:filled"
        if not self._marks.get(filled):
            async with aclosing(self.stage(side).run(works)) as events:
                async for event in events:
                    if isinstance(event, Barrier):
                        yield event
            self._marks[filled] = True

    async def ask(self, method: str) -> list[Any]:
        worker_group = self._attempt.worker_group
        return [
            await worker_group.ask(Partition(self.exchange, n, method)) for n in range(self.count)
        ]

    async def shares(self, method: str = "drain", *arguments: Any) -> Works:
        """Work that reads what a method of each reducer gives."""
        for reducer in range(self.count):
            yield Work((Partition(self.exchange, reducer, method, arguments),))

    async def drain(self) -> Works:
        """The results. No epoch can come while they are read, so one may come just before."""
        if self._attempt.epochs.due():
            yield Barrier()
        async for work in self.shares():
            yield work

    async def save(self) -> None:
        state, before = self._attempt.state, self._marks.get(f"{self._key}:saved", 0)
        spool = state.spool(self._spool_name(before + 1))
        saving = gathered(self._attempt, f"{self._key}-save", "epochs", self.shares("save"))
        async for block in saving:
            assert isinstance(block, Block)
            spool.append(block)
        state.retire(self._spool_name(before))
        self._marks[f"{self._key}:saved"] = before + 1

    def _spool_name(self, generation: int) -> str:
        return f"{self._key}-state-{generation}"
