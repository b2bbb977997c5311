"""Runs a small job speculatively: it computes all the records, and only then opens the sink.

Until then nothing has had an effect. So if a function needs Python, or the job fails, or proves
large or slow, the run is given up, and the workers run the job from its beginning.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from time import thread_time, tzset
from typing import Any, cast

from flowmr.block import Block
from flowmr.config import SMALL_BYTES
from flowmr.config.options import Options
from flowmr.engines.small.executor import SmallExecutor, TaskOutput
from flowmr.kernels._native import set_deadline
from flowmr.operators.aggregate.totals import CountCollector
from flowmr.operators.calls.speculation import GiveUp
from flowmr.operators.context import Context, current
from flowmr.operators.protocols import Sink
from flowmr.operators.storage.spool import Spool, SpoolQuota
from flowmr.operators.sync_core import SyncCollector
from flowmr.planning.logical.nodes import Cache, Limit
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.physical.planner import plan_physical
from flowmr.runtime.cache_budget import CacheBudget
from flowmr.runtime.driver.dead_letters import DeadLetterWriter
from flowmr.runtime.meters import ActorId, Meters

# The CPU time after which the run is given up. It includes importing the compiler.
_MAX_SECONDS = 0.5


class SmallDriver:
    retries = 0

    def __init__(
        self, logical: LogicalPlan, sink: Sink, options: Options, caches: CacheBudget
    ) -> None:
        self._caches = caches
        self.plan = plan_physical(logical, [sink], options)
        self.meters = Meters()
        self._sink, self._stage = sink, self.plan.roots[0].stage
        self._context = Context(options, speculative=True)
        self.counters = self._context.counters
        self._deadline = 0.0
        self._is_cancelled = False

    def run(self) -> Any:
        """The action's result, or `GiveUp`. It needs a thread of its own, to set a deadline on."""
        tzset()  # A worker follows `TZ` as it is when the action starts.
        current.set(self._context)
        self._deadline = thread_time() + _MAX_SECONDS
        set_deadline(self._deadline, GiveUp)
        executor = SmallExecutor(self._context, self.meters, self._check)
        whole = not isinstance(self._sink.collector, CountCollector)
        try:
            tasks = executor.run_stage(self._stage, self.plan.roots[0].inputs[0], whole)
            # Any other collector may need its sink to be open, but cannot give up.
            parts = list(self._collect(tasks)) if self._sink.functions else None
        except Exception:
            # The workers know which error comes first, and whether a limit stops short of it.
            raise GiveUp from None
        finally:
            set_deadline(0, None)
            self._context.shared.clear()
        if self._has_limit() and (self.counters.skipped or self.counters.user):
            # All the input was read, so these may count records that the workers never reach.
            raise GiveUp
        for cache, blocks in executor.filled_caches.items():
            self._fill(cache, blocks)
        return self._commit(self._collect(tasks) if parts is None else iter(parts))

    def cancel(self) -> None:
        """From any thread. A commit that has begun is finished."""
        self._is_cancelled = True

    def _has_limit(self) -> bool:
        return any(isinstance(node, Limit) for node in self.plan.logical.nodes)

    def _check(self) -> None:
        if self._is_cancelled or thread_time() > self._deadline:
            raise GiveUp

    def _fill(self, cache: Cache, blocks: list[Block]) -> None:
        options = self.plan.options
        spool = Spool(SpoolQuota(self._caches.room_for_one(options), options.temp_dir))
        spool.extend(blocks)
        self.counters.spilled_bytes += spool.quota.spilled_bytes
        is_small = sum(len(block.data) for block in blocks) <= SMALL_BYTES
        cache.fill(self._caches.keep(spool), None, is_small)

    def _collect(self, tasks: list[TaskOutput]) -> Iterator[Block]:
        """The sink's parts. They are encoded, so the result shares nothing with anything else."""
        for task in tasks:
            operator = cast(SyncCollector, self._sink.collector).operator(
                self._context, task.partition
            )
            with self.meters[ActorId(self._stage, "mapper", task.mapper)].working():
                parts = [part for batch in task.batches for part in operator.process(batch)]
                blocks = [Block.of(part) for part in (*parts, *operator.flush())]
            yield from blocks

    def _commit(self, parts: Iterator[Block]) -> Any:
        sink, meter = self._sink, self.meters[ActorId(self._stage, "sink", 0)]
        current.set(None)
        try:
            sink.open(self.plan.options, None, False)
            with closing(DeadLetterWriter(self.plan.logical.dead_letter_paths)) as dead_letters:
                dead_letters.open({})
                dead_letters.write(self.counters.dead_letters)
            for part in parts:
                meter.timed(sink.accept, part.decode())
            if self._is_cancelled:
                raise GiveUp
            return meter.timed(sink.finish)
        finally:
            sink.close(False)
