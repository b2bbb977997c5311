"""`join`: the side that looks smaller is materialised, and broadcast if it proves small."""

from __future__ import annotations

from contextlib import aclosing
from functools import partial

from flowmr.operators.join.broadcast import BroadcastJoin, SharedSide, list_flat_shapes
from flowmr.operators.memory.materialize import Materialize, Summary
from flowmr.planning.physical.adaptive import (
    MAPPED_COPIES,
    choose_side_to_measure,
    should_broadcast,
)
from flowmr.planning.physical.nodes import JoinExec
from flowmr.runtime.checkpoint.progress import JoinProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Work, WorkStream
from flowmr.runtime.execution.exchange import Reducers, execute_exchange
from flowmr.runtime.execution.relay import gather, store
from flowmr.runtime.messages import Partition
from flowmr.runtime.worker import reducer_calls


async def execute_join(attempt: Attempt, node: JoinExec, sides: list[WorkStream]) -> WorkStream:
    key, name, join, workers = node.key, node.stage, node.join, attempt.workers
    progress = attempt.progress(JoinProgress, key)
    if progress.first is None:
        progress.first = choose_side_to_measure(node)
    if progress.first is None:
        progress.first, progress.broadcast = 1, False
    first = progress.first

    if progress.broadcast is None:
        materialize = Materialize(join.label)
        async with Reducers(attempt, f"{key}-hold", name, materialize, workers.size) as reducers:
            async for barrier in reducers.fill(sides[first]):
                yield barrier
            summaries = await reducers.ask(reducer_calls.summarize)
            is_small = await _is_small(attempt, reducers, summaries)
        # These reducers are no longer saved, but no epoch can come until they have been drained.
        progress.broadcast = is_small
        sides[first] = _drain(reducers, summaries)

    if not progress.broadcast:
        async with aclosing(execute_exchange(attempt, key, name, join, sides, first)) as works:
            async for work in works:
                yield work
        return

    write = partial(gather, attempt, f"{key}-small", name, sides[first])
    async for barrier in store(attempt, key, write):
        yield barrier
    small = SharedSide(list(attempt.state.spool(key).blocks()))
    attempt.exits.callback(small.close)
    step = workers.define(BroadcastJoin(join.label, join.how, small, first), name)
    async for work in sides[1 - first]:
        yield work.then([step]) if isinstance(work, Work) else work
    attempt.state.retire(key)


async def _is_small(attempt: Attempt, reducers: Reducers, summaries: list[Summary]) -> bool:
    """Whether the side fits with a copy for each worker, or else fits once and can be mapped."""
    options = attempt.options
    if should_broadcast(summaries, options.memory, attempt.workers.size):
        return True
    if not should_broadcast(summaries, options.memory, MAPPED_COPIES):
        return False
    shapes = set().union(*await reducers.ask(partial(list_flat_shapes, options)))
    return len(shapes) == 1 and None not in shapes


async def _drain(reducers: Reducers, summaries: list[Summary]) -> WorkStream:
    """A small side is in only a few of many reducers, and the others need no task."""
    for reducer, summary in enumerate(summaries):
        if summary.records:
            yield Work((Partition(reducers.number, reducer, reducer_calls.drain),))
