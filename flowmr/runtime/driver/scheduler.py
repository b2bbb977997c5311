"""Runs one stage: it assigns a stream of work to the mappers, and gives their output in order.

Work is issued only a little past the oldest that has not been consumed. Later work does not wait
its turn: its output is spooled, so even ordered output runs on every worker.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TypeAlias

from flowmr.block import Block
from flowmr.channels.queue import Receiver, Sender, channel
from flowmr.errors import FlowError
from flowmr.operators.protocols import DEFAULT_CONCURRENCY
from flowmr.operators.storage.spool import Spool
from flowmr.runtime.checkpoint.progress import StageProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Barrier, Done, Work, WorkStream
from flowmr.runtime.messages import Outlet, Partition, Task, TaskInput, ToDriver
from flowmr.runtime.worker.service import Worker

StageEvents: TypeAlias = AsyncGenerator[Block | Done | Barrier, None]

# For each mapper: how much work may be issued and not yet consumed.
_WINDOW = 6
# How many tasks a mapper is given at once; and how many if their steps wait on async calls.
_DEPTH, _WAITING_DEPTH = 2, 4
# If its output may never be wanted, an oversized split waits its turn after this many bytes.
_MAX_UNWANTED_BYTES = 64 << 20


class _WorkOutput:
    """The parts that one piece of work sends to the driver. They are spooled until it is read."""

    def __init__(self, done: Done, spool: Spool, room: float) -> None:
        self.done = done
        self._spool = spool
        # How many more bytes may be spooled.
        self._room = room
        self._unfinished_tasks = len(done.work.splits)
        self._sender: Sender[Block]
        self._receiver: Receiver[Block]
        self._sender, self._receiver = channel(2)

    async def put(self, block: Block) -> None:
        if self._room > 0:
            self._room -= len(block.data)
            self._spool.append(block)
        else:
            await self._sender.send(block)

    def end_task(self, error: BaseException | None = None) -> None:
        self._unfinished_tasks -= 1
        if error or not self._unfinished_tasks:
            self._receiver.end(error)

    async def parts(self) -> AsyncGenerator[Block, None]:
        self._room = 0
        try:
            for block in self._spool:
                yield block
        finally:
            self.close_spool()
        async for block in self._receiver:
            yield block

    def close_spool(self) -> None:
        self._room = 0
        self._spool.close()


class StageScheduler:
    def __init__(self, attempt: Attempt, key: str, name: str, outlet: Outlet) -> None:
        self._attempt, self._name = attempt, name
        self._progress = attempt.progress(StageProgress, key)
        self._needs_flush = not isinstance(outlet, ToDriver)
        self._outlet = attempt.workers.define_outlet(key, outlet)
        self._tasks_of_mapper = [0] * attempt.options.mappers
        self._waits = False
        self._task_ended = asyncio.Event()
        mappers = max(attempt.options.mappers, attempt.workers.size)
        self._window = asyncio.Semaphore(_WINDOW * mappers)
        self._queue: asyncio.Queue[_WorkOutput | Barrier | Exception | None] = asyncio.Queue()
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, works: WorkStream) -> StageEvents:
        """For each piece of work, its parts and then `Done`. Barriers keep their places."""
        issuer = self._attempt.spawn(self._issue_all(works))
        try:
            while (entry := await self._queue.get()) is not None:
                if isinstance(entry, Exception):
                    raise entry
                if isinstance(entry, Barrier):
                    await self._flush()
                    yield entry
                else:
                    async with aclosing(entry.parts()) as parts:
                        async for block in parts:
                            yield block
                    yield entry.done
                self._window.release()
                self._queue.task_done()
            await self._flush()
        finally:
            for task in (issuer, *self._tasks):
                task.cancel()
            # Output that was never read would otherwise keep its file until a garbage collection.
            while not self._queue.empty():
                if isinstance(unread := self._queue.get_nowait(), _WorkOutput):
                    unread.close_spool()

    async def _flush(self) -> None:
        """Have the combiners and channels in the workers pass on all that they hold."""
        attempt = self._attempt
        if self._needs_flush:
            await attempt.workers.call_all(Worker.flush, self._outlet)
            attempt.add_reports()

    async def _issue_all(self, works: WorkStream) -> None:
        try:
            async with aclosing(works):
                while await self._window.acquire() and (work := await anext(works, None)):
                    if isinstance(work, Barrier):
                        self._queue.put_nowait(work)
                        await self._queue.join()
                    else:
                        await self._issue(work)
                        if work.sizer and work.sizer.is_probing:
                            await self._wait_for_mapper(work)  # The next split is sized then.
        except Exception as error:
            self._queue.put_nowait(error)
            self._fail_soon(error)
        else:
            self._queue.put_nowait(None)

    async def _issue(self, work: Work) -> None:
        attempt, first = self._attempt, self._progress.splits
        self._progress.splits += len(work.splits)
        capped = attempt.may_stop_early and any(map(_is_oversized, work.splits))
        room = _MAX_UNWANTED_BYTES if capped else math.inf
        output = _WorkOutput(Done(work, self._progress.splits - 1), Spool(attempt.quota), room)
        self._queue.put_nowait(output)
        if work.sizer:
            attempt.sizers[self._name] = work.sizer
        for number, split in enumerate(work.splits, first):
            if isinstance(split, Partition):
                mapper = split.reducer % attempt.options.mappers
            else:
                mapper = await self._wait_for_mapper(work)
            self._tasks_of_mapper[mapper] += _load_of(split)
            task = Task(self._name, number, split, work.steps, self._outlet, mapper, work.store)
            running = attempt.spawn(self._run_task(task, work, output))
            self._tasks.add(running)
            running.add_done_callback(self._tasks.remove)

    async def _wait_for_mapper(self, work: Work) -> int:
        loads, workers = self._tasks_of_mapper, self._attempt.workers.size
        # A `concurrency` of n is divided among the first n workers, so use only their mappers.
        usable = [n for n in range(len(loads)) if n % workers < (work.concurrency or workers)]
        while True:
            waits = self._waits or work.waits
            if waits and work.sizer:
                calls = 2 * (work.concurrency or DEFAULT_CONCURRENCY)
                work.sizer.floor = calls // (len(usable) * _WAITING_DEPTH)
            mapper = min(usable, key=loads.__getitem__)
            depth = 1 if work.sizer and work.sizer.is_probing else _DEPTH
            if loads[mapper] < (_WAITING_DEPTH if waits else depth):
                return mapper
            self._task_ended.clear()
            await self._task_ended.wait()

    async def _run_task(self, task: Task, work: Work, output: _WorkOutput) -> None:
        try:
            report = await self._attempt.workers.run(task, output.put)
        except FlowError as error:
            output.end_task(error)
            self._fail_soon(error)
            return
        self._attempt.add_reports()
        self._waits = self._waits or report.waits
        if work.sizer and not isinstance(task.split, Partition):
            work.sizer.observe(task.split.size, report.seconds)
        self._tasks_of_mapper[task.mapper] -= _load_of(task.split)
        self._task_ended.set()
        output.end_task()

    def _fail_soon(self, error: Exception) -> None:
        if not self._attempt.may_stop_early:
            self._attempt.workers.scope.fail_soon(error)


def _is_oversized(split: TaskInput) -> bool:
    return not isinstance(split, Partition) and split.oversized


def _load_of(split: TaskInput) -> int:
    """How many of a mapper's places for tasks it takes."""
    return _DEPTH if _is_oversized(split) else 1
