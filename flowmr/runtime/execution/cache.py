"""`cache`: the first action that runs it keeps its records in the driver, for later ones."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from flowmr.config.options import Options
from flowmr.operators.memory.spool import Spool, SpoolQuota
from flowmr.planning.physical.nodes import CacheFillExec, CacheScanExec
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import Barrier, WorkStream
from flowmr.runtime.execution.relay import BlockStream, gather, redistribute, replay

if TYPE_CHECKING:
    from flowmr.planning.fingerprint import Fingerprint

# One cache spills beyond `memory` divided by the first, and all caches together by the second.
_ONE_CACHE_DIVISOR, _ALL_CACHES_DIVISOR = 8, 4


class CacheBudget:
    """The memory of all the caches that are alive. They outlive their runs, and so does this."""

    def __init__(self) -> None:
        # By the id of the content. Actions have threads, and only a plain dict copies atomically.
        self._bytes: dict[int, int] = {}

    def room_for_one(self, options: Options) -> int:
        free = options.memory // _ALL_CACHES_DIVISOR - sum(self._bytes.copy().values())
        return min(options.memory // _ONE_CACHE_DIVISOR, free)

    def charge(self, content: Spool, nbytes: int) -> None:
        """The charge lasts as long as `content`."""
        self._bytes[id(content)] = nbytes
        weakref.finalize(content, self._bytes.pop, id(content))


def fill_cache(
    attempt: Attempt,
    node: CacheFillExec,
    works: WorkStream,
    budget: CacheBudget,
    fingerprint: Fingerprint | None,
) -> WorkStream:
    async def keep_blocks() -> BlockStream:
        state, room = attempt.state, budget.room_for_one(attempt.options)
        quota = SpoolQuota(room, attempt.options.temp_dir)
        content = Spool(quota)
        # Each epoch copies the content so far to this spool, for an attempt that starts there.
        saved = f"{node.key}-cache"
        for block in state.spool(saved):
            content.append(block)
        async for event in gather(attempt, f"{node.key}-relay", node.stage, works):
            if isinstance(event, Barrier):
                for block in content.blocks(state.spool(saved).records):
                    state.spool(saved).append(block)
            else:
                content.append(event)
            yield event
        state.retire(saved)
        state.counters.spilled_bytes += quota.spilled_bytes
        if not attempt.epochs.stopping.done():
            budget.charge(content, room - quota.left)
            node.logical.fill(content, fingerprint.of(node.logical) if fingerprint else None)

    return redistribute(attempt, node.key, keep_blocks())


async def scan_cache(attempt: Attempt, node: CacheScanExec) -> WorkStream:
    # A resumed script may fill the cache in another order, so no epoch may point into it.
    with attempt.epochs.paused():
        async for work in replay(attempt, node.key, node.logical.content):
            yield work
