"""Deals a stream of work to the mappers, and gives back what they send, in order.

Work is issued only a little past the oldest that has not been taken. Work that is not the oldest
does not wait its turn: its parts are spooled, so ordered output still runs on every worker.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from flowmr.block import Block
from flowmr.channels.queue import Receiver, Sender, channel
from flowmr.errors import FlowError
from flowmr.operators.async_wrapper.limits import DEFAULT_CONCURRENCY
from flowmr.operators.memory.spool import Spool
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Barrier, Done, Work, Works
from flowmr.runtime.tasks import Outlet, Partition, Task, ToDriver

# Splits for each mapper: issued but not yet taken; in its hands; in its hands if they wait.
_WINDOW, _DEPTH, _WAITING_DEPTH = 6, 2, 4
# How long an error waits for an earlier one, when the whole flow is wanted.
_ERROR_SECONDS = 0.25


class _Segment:
    """The parts of one piece of work."""

    def __init__(self, done: Done, early: Spool) -> None:
        self.done = done
        self._early: Spool = early
        self._oldest = False
        self._unfinished = len(done.work.splits)
        self._sender: Sender[Block]
        self._receiver: Receiver[Block]
        self._sender, self._receiver = channel(2)

    async def put(self, block: Block) -> None:
        if self._oldest:
            await self._sender.send(block)
        else:
            self._early.append(block)

    def end(self, error: BaseException | None = None) -> None:
        self._unfinished -= 1
        if error or not self._unfinished:
            self._receiver.end(error)

    async def parts(self) -> AsyncGenerator[Block, None]:
        self._oldest = True
        try:
            for block in self._early:
                yield block
        finally:
            self._early.close()
        async for block in self._receiver:
            yield block


class StageScheduler:
    def __init__(self, attempt: Attempt, key: str, name: str, outlet: Outlet) -> None:
        self._attempt, self._key, self._name = attempt, key, name
        self._holds_records = not isinstance(outlet, ToDriver)
        self._outlet = attempt.worker_group.outlet(key, outlet)
        self._loads = [0] * attempt.options.mappers
        self._waits = False
        self._freed = asyncio.Event()
        self._window = asyncio.Semaphore(
            _WINDOW * max(len(self._loads), attempt.worker_group.workers)
        )
        self._queue: asyncio.Queue[_Segment | Barrier | Exception | None] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, works: Works) -> AsyncGenerator[Block | Done | Barrier, None]:
        dealer = self._attempt.spawn(self._deal(works))
        try:
            while (entry := await self._queue.get()) is not None:
                if isinstance(entry, Exception):
                    raise entry
                if isinstance(entry, Barrier):
                    await self._flush()
                    yield entry
                else:
                    async for block in entry.parts():
                        yield block
                    yield entry.done
                self._window.release()
                self._queue.task_done()
            await self._flush()
        finally:
            for task in (dealer, *self._tasks):
                task.cancel()

    async def _flush(self) -> None:
        if self._holds_records:
            await self._attempt.gather_reports("flush", self._outlet)

    async def _deal(self, works: Works) -> None:
        try:
            async with aclosing(works):
                while await self._window.acquire() and (work := await anext(works, None)):
                    if isinstance(work, Barrier):
                        self._queue.put_nowait(work)
                        await self._queue.join()
                    else:
                        await self._issue(work)
        except Exception as error:
            self._queue.put_nowait(error)
            self._hurry(error)
        else:
            self._queue.put_nowait(None)

    async def _issue(self, work: Work) -> None:
        attempt, marks = self._attempt, self._attempt.state.marks
        first = marks.get(f"{self._key}:splits", 0)
        marks[f"{self._key}:splits"] = first + len(work.splits)
        segment = _Segment(Done(work, first + len(work.splits) - 1), Spool(attempt.allowance))
        self._queue.put_nowait(segment)
        if work.pace:
            attempt.paces[self._name] = work.pace
        for number, split in enumerate(work.splits, first):
            if isinstance(split, Partition):
                mapper = split.reducer % len(self._loads)
            else:
                mapper = await self._free_mapper(work)
            self._loads[mapper] += 1
            task = Task(self._name, number, split, work.steps, self._outlet, mapper)
            running = attempt.spawn(self._perform(task, work, segment))
            self._tasks.add(running)
            running.add_done_callback(self._tasks.remove)

    async def _free_mapper(self, work: Work) -> int:
        workers = self._attempt.worker_group.workers
        # A cap on calls is divided among the first workers, so those past it get none.
        able = [n for n in range(len(self._loads)) if n % workers < (work.cap or workers)]
        while True:
            waits = self._waits or work.waits
            if waits and work.pace:
                calls = 2 * (work.cap or DEFAULT_CONCURRENCY)
                work.pace.floor = calls // (len(able) * _WAITING_DEPTH)
            mapper = min(able, key=self._loads.__getitem__)
            if self._loads[mapper] < (_WAITING_DEPTH if waits else _DEPTH):
                return mapper
            self._freed.clear()
            await self._freed.wait()

    async def _perform(self, task: Task, work: Work, segment: _Segment) -> None:
        try:
            report = await self._attempt.worker_group.run(task, segment.put)
        except FlowError as error:
            segment.end(error)
            self._hurry(error)
            return
        self._attempt.absorb(report)
        self._waits = self._waits or report.waits
        if work.pace and not isinstance(task.split, Partition):
            work.pace.observe(task.split.size, report.seconds)
        self._loads[task.mapper] -= 1
        self._freed.set()
        segment.end()

    def _hurry(self, error: Exception) -> None:
        if not self._attempt.patient:
            asyncio.get_running_loop().call_later(
                _ERROR_SECONDS, self._attempt.worker_group.fail, error
            )
