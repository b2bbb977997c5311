"""`sort_by`: the input is materialised and sampled, then shuffled by ranges of the sampled keys."""

from __future__ import annotations

from contextlib import aclosing

from flowmr.operators.memory.materialize import Summary
from flowmr.planning.physical.nodes import SortExec
from flowmr.runtime.checkpoint.progress import SortProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import WorkStream
from flowmr.runtime.execution.exchange import Reducers, execute_exchange
from flowmr.runtime.worker import reducer_calls


async def execute_sort(attempt: Attempt, node: SortExec, works: WorkStream) -> WorkStream:
    sort, progress = node.logical.sort, attempt.progress(SortProgress, node.key)
    if progress.summaries is None:
        key, count = f"{node.key}-hold", attempt.workers.size
        async with Reducers(attempt, key, node.stage, sort.materialize(), count) as reducers:
            async for barrier in reducers.fill(works):
                yield barrier
            summaries = await reducers.ask(reducer_calls.summarize)
        # These reducers are no longer saved, but no epoch can come until they have been drained.
        progress.summaries = [vars(each) for each in summaries]
        works = reducers.read(reducer_calls.drain)
    ranges = sort.ranges(Summary(**each) for each in progress.summaries)
    merging = execute_exchange(attempt, node.key, node.output_stage, ranges, [works])
    async with aclosing(merging):
        async for work in merging:
            yield work
