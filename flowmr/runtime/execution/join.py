"""Chooses how to join: the side that looks smaller is held, and broadcast if it proves small."""

from __future__ import annotations

from collections.abc import Callable

from flowmr.operators.join.exchange import BroadcastJoin, Join, can_broadcast
from flowmr.operators.memory.materialize import Materialize
from flowmr.planning.logical.nodes import Joined
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Work, Works
from flowmr.runtime.execution.exchange import Reducers
from flowmr.runtime.execution.relay import gathered, stored

# Every worker holds and indexes the whole of a broadcast side.
_BROADCAST_BYTES = 64 << 20
_PART_OF_MEMORY = 32


def broadcast_bytes(memory: int, workers: int) -> int:
    """The largest side that is broadcast."""
    return min(memory // (_PART_OF_MEMORY * workers), _BROADCAST_BYTES)


async def joined(
    attempt: Attempt,
    key: str,
    node: Joined,
    sizes: list[float],
    side: Callable[[int], Works],
) -> Works:
    join, name, marks = node.exchange, str(node.label), attempt.state.marks
    assert isinstance(join, Join)
    candidates = [n for n in (1, 0) if can_broadcast(join.how, n)]
    first = marks.setdefault(f"{key}:first", min(candidates, key=sizes.__getitem__, default=1))
    if not candidates:
        marks[f"{key}:broadcast"] = False

    held = side(first)
    if f"{key}:broadcast" not in marks:
        workers = attempt.worker_group.workers
        async with Reducers(attempt, f"{key}-hold", name, Materialize(node.label), workers) as hold:
            async for barrier in hold.fill(held):
                yield barrier
            nbytes = sum(summary.nbytes for summary in await hold.ask("summary"))
        limit = broadcast_bytes(attempt.options.memory, workers)
        # No epoch can come between this mark and the end of the hold's draining.
        marks[f"{key}:broadcast"], held = nbytes <= limit, hold.shares()

    if marks[f"{key}:broadcast"]:
        async for barrier in stored(attempt, key, gathered(attempt, f"{key}-small", name, held)):
            yield barrier
        small = [block.decode() for block in attempt.state.spool(key)]
        step = attempt.worker_group.define(BroadcastJoin(node.label, join.how, small, first))
        del small
        async for work in side(1 - first):
            yield work.then(step) if isinstance(work, Work) else work
        attempt.state.retire(key)
        return

    async with Reducers(attempt, key, name, join) as reducers:
        for number, works in ((first, held), (1 - first, side(1 - first))):
            async for barrier in reducers.fill(works, number):
                yield barrier
        async for work in reducers.drain():
            yield work
