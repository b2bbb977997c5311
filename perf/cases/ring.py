"""From one process to another: a ring beside multiprocessing.Queue. Start-up is not timed."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr

Items = Callable[[float], Iterator[tuple[int, Any]]]


def records(scale: float) -> Iterator[tuple[int, str]]:
    return ((number, "word") for number in range(round(1_000_000 * scale)))


def blocks(scale: float) -> Iterator[tuple[int, bytes]]:
    """2 GB. The blocks are separate objects, or a batch would pickle as one of them."""
    stock = [os.urandom(1 << 16) for _ in range(256)]
    return ((number, stock[number % 256]) for number in range(round(32_768 * scale)))


def through_ring(items: Items, task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    class Relay(fm.Job):
        """The partitioner makes the items, so that they pass through one channel only."""

        def __init__(self, scale: float) -> None:
            self.scale = scale

        async def partition(self, inbox: fm.Inbox[Any], outs: Any) -> None:
            send = outs[1].send
            await send((0, os.getpid()))
            for item in items(self.scale):
                await send(item)

        async def reduce(self, inbox: fm.Inbox[Any], out: fm.Outbox[tuple[int, int]]) -> None:
            sender, count, size = None, 0, 0
            async for _, payload in inbox:
                if sender is None:
                    sender = payload
                else:
                    count, size = count + 1, size + len(payload)
            assert sender != os.getpid(), "the items were meant to leave their process"
            if count:
                await out.send((count, size))

    with fm.options(parallelism=2, mappers=1, reducers=2):
        fm.from_iterable([0]).through(Relay(0)).collect()
        with task.timed():
            return fm.from_iterable([0]).through(Relay(task.scale)).collect()


def through_queue(items: Items, task: BenchmarkTask) -> AnswerRows:
    from multiprocessing import Process, Queue

    queue: Queue[Any] = Queue(4096)
    Process(target=put_all, args=(items, task.scale, queue)).start()
    queue.get()
    count = size = 0
    with task.timed():
        for _, payload in iter(queue.get, None):
            count, size = count + 1, size + len(payload)
    return [(count, size)]


def put_all(items: Items, scale: float, queue: Any) -> None:
    queue.put("started")
    for item in items(scale):
        queue.put(item)
    queue.put(None)


def case(name: str, title: str, items: Items, speed: float) -> Case:
    peer = Program("multiprocessing.Queue", partial(through_queue, items), speed=speed)
    return Case(name, title, None, flowmr(partial(through_ring, items)), [peer])


CASES = [
    case("ring-bytes", "blocks of 64 KB", blocks, speed=5),
    case("ring-records", "small tuples, with one send or put for each", records, speed=15),
]
