import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from flowmr.block import Block
from flowmr.config.precedence import current_options
from flowmr.operators.storage.spool import Spool, SpoolQuota
from flowmr.runtime.cache_budget import CacheBudget


def test_actions_on_several_threads_share_one_budget():
    budget, options = CacheBudget(), replace(current_options(), memory=5_000_000)
    untouched = budget.room_for_one(options)

    def fill_cache(_):
        budget.room_for_one(options)
        spool = Spool(SpoolQuota(1000, None))
        spool.append(Block(bytes(1000)))
        return budget.keep(spool)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as threads:
            caches = list(threads.map(fill_cache, range(1000)))
    finally:
        sys.setswitchinterval(interval)
    assert budget.room_for_one(options) == options.memory // 4 - 1000 * 1000
    caches.clear()
    assert budget.room_for_one(options) == untouched
