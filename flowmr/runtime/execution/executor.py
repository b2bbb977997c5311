"""Turns a physical plan into work. Each node is a generator, which runs its inputs' stages.

A node records its progress in the checkpoint state, and starts from what it finds there. So the
same code begins a run, retries one, and resumes one from a checkpoint. The rarer kinds of node are
imported when they are met, since every job pays for what is imported here.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from flowmr.planning.physical import nodes
from flowmr.planning.physical.nodes import Exec
from flowmr.runtime.cache_budget import CacheBudget
from flowmr.runtime.checkpoint.progress import NodeProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Barrier, Work, WorkStream
from flowmr.runtime.execution.cache import fill_cache, scan_cache
from flowmr.runtime.execution.exchange import execute_exchange
from flowmr.runtime.execution.relay import gather, redistribute, relay, replay, store
from flowmr.runtime.execution.scan import Scan

if TYPE_CHECKING:
    from flowmr.planning.fingerprint import Fingerprint


@dataclass(eq=False, repr=False)
class Executor:
    """Executes the nodes of one plan, during one attempt."""

    attempt: Attempt
    scans: Mapping[str, Scan]
    # The run stops where a followed source ends, and a later run resumes there.
    resumable: bool
    caches: CacheBudget
    # Set if the run has a checkpoint.
    fingerprint: Fingerprint | None

    async def execute(self, node: Exec) -> WorkStream:
        """A node's records, as work for the stage that consumes them."""
        progress = self.attempt.progress(NodeProgress, node.key)
        if progress.done:
            return
        # No epoch is taken inside a Job or a pipe, and either may leave its input half read.
        if isinstance(node, nodes.JobExec | nodes.PipeExec):
            for each in nodes.stores_behind(node):
                async for barrier in self._store(each):
                    yield barrier
        async with aclosing(self._start(node)) as works:
            async for work in works:
                yield work
        progress.done = True

    def _start(self, node: Exec) -> WorkStream:
        attempt, inputs = self.attempt, [self.execute(each) for each in node.inputs]
        match node:
            case nodes.ScanExec():
                resumable = self.resumable and node.logical.traits.follows
                return self.scans[node.key].works(attempt, resumable)
            case nodes.StepsExec():
                return self._add_steps(node, inputs[0])
            case nodes.UnionExec():
                return (work for works in inputs async for work in works)
            case nodes.RelayExec() | nodes.LimitExec():
                limit = node.logical.count if isinstance(node, nodes.LimitExec) else None
                return relay(attempt, node, inputs[0], limit)
            case nodes.ReplayExec():
                return self._replay(node)
            case nodes.CacheFillExec():
                return fill_cache(attempt, node, inputs[0], self.caches, self.fingerprint)
            case nodes.CacheScanExec():
                return scan_cache(attempt, node)
            case nodes.ExchangeExec():
                return execute_exchange(attempt, node.key, node.stage, node.exchange, inputs)
            case nodes.JoinExec():
                from flowmr.runtime.execution.join import execute_join

                return execute_join(attempt, node, inputs)
            case nodes.SortExec():
                from flowmr.runtime.execution.sort import execute_sort

                return execute_sort(attempt, node, inputs[0])
            case nodes.JobExec():
                from flowmr.runtime.execution.job import execute_job

                return execute_job(attempt, node, inputs[0])
            case nodes.PipeExec():
                from flowmr.runtime.execution.pipe import execute_pipe

                return redistribute(attempt, node.key, execute_pipe(attempt, node, inputs[0]))
            case nodes.QueryExec():
                from flowmr.runtime.execution.query import execute_query

                return execute_query(attempt, node, inputs)
            case nodes.WindowExec():
                from flowmr.runtime.execution.window import execute_window

                return execute_window(attempt, node, inputs[0])
            case nodes.WindowedExchangeExec():
                from flowmr.runtime.execution.live_exchange import execute_windowed_exchange

                return execute_windowed_exchange(attempt, node, inputs)
            case nodes.StatefulExec():
                from flowmr.runtime.execution.live_exchange import execute_stateful

                return execute_stateful(attempt, node, inputs[0])
        raise TypeError(f"the executor has no rule for {type(node).__name__}")

    async def _add_steps(self, node: nodes.StepsExec, works: WorkStream) -> WorkStream:
        define = self.attempt.workers.define
        steps = [define(each.step, each.label or type(each.step).__name__) for each in node.chain]
        concurrency, waits = node.concurrency, any(each.step.waits for each in node.chain)
        async for work in works:
            yield work.then(steps, concurrency, waits) if isinstance(work, Work) else work

    async def _store(self, node: nodes.StoreExec) -> AsyncGenerator[Barrier, None]:
        attempt = self.attempt
        write = partial(gather, attempt, node.key, node.stage, self.execute(node.inputs[0]))
        async for barrier in store(attempt, node.key, write):
            yield barrier
        if "committed" in node.reasons:
            attempt.epochs.force()
        if attempt.epochs.due():
            yield Barrier()

    async def _replay(self, node: nodes.ReplayExec) -> WorkStream:
        async for barrier in self._store(node.store):
            yield barrier
        async for work in replay(self.attempt, node.key, self.attempt.state.spool(node.store.key)):
            yield work
