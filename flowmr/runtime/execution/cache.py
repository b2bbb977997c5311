"""`cache`: the first action that runs it keeps its records in the driver's files, for the rest."""

from __future__ import annotations

from contextlib import aclosing
from typing import TYPE_CHECKING

from flowmr.operators.storage.spool import SpoolQuota
from flowmr.planning.physical.nodes import CacheFillExec, CacheScanExec
from flowmr.runtime.cache_budget import CacheBudget
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Barrier, WorkStream
from flowmr.runtime.execution.relay import BlockStream, gather, is_awaited, redistribute, replay

if TYPE_CHECKING:
    from flowmr.planning.fingerprint import Fingerprint


def fill_cache(
    attempt: Attempt,
    node: CacheFillExec,
    works: WorkStream,
    budget: CacheBudget,
    fingerprint: Fingerprint | None,
) -> WorkStream:
    eager = is_awaited(attempt, node)

    async def keep_blocks() -> BlockStream:
        state, options, name = attempt.state, attempt.options, f"{node.key}-cache"
        spool = state.spool(name, SpoolQuota(budget.room_for_one(options), options.temp_dir))
        stage = gather(attempt, f"{node.key}-relay", node.stage, works, spool, eager)
        async with aclosing(stage):
            async for event in stage:
                if not isinstance(event, Barrier):
                    spool.extend(event)
                yield event
        state.retire(name)
        state.counters.spilled_bytes += spool.quota.spilled_bytes
        if not attempt.epochs.stopping.done():
            digest = fingerprint.of(node.logical) if fingerprint else None
            node.logical.fill(budget.keep(spool), digest)

    return redistribute(attempt, node.key, keep_blocks(), eager)


async def scan_cache(attempt: Attempt, node: CacheScanExec) -> WorkStream:
    # A resumed script may fill the cache in another order, so no epoch may point into it.
    with attempt.epochs.paused():
        async for work in replay(attempt, node.key, node.logical.content):
            yield work
