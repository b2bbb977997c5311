import asyncio

import pytest

from flowmr.config.options import Options
from flowmr.engines.inline import inline
from flowmr.runtime.worker.service import Worker


async def test_counts_are_kept_from_a_call_that_is_cancelled_as_it_returns(monkeypatch):
    original = Worker.report

    async def report(self):
        self._context.counters.increment("seen", 1)
        call.cancel()
        return await original(self)

    async with inline(Options(), None) as workers:
        with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):
            patch.setattr(Worker, "report", report)
            await (call := asyncio.create_task(workers.call_all(Worker.report)))
    assert [each.counts for each in workers.take_reports()] == [{"user": {"seen": 1}}, {}]
