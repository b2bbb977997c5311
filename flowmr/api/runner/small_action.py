"""Tries an action without workers.

It has a thread of its own, so that Ctrl-C cannot interrupt its commit.
"""

from __future__ import annotations

import contextvars
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from time import perf_counter
from typing import TYPE_CHECKING, Any

from flowmr.api.early_start import import_without_gc
from flowmr.api.runner.last_run import set_last_run
from flowmr.api.runner.skip_warnings import SkipWarnings
from flowmr.config.precedence import current_options
from flowmr.engines.small.choice import is_small
from flowmr.errors import without_frames
from flowmr.insight.hooks import has_hooks
from flowmr.insight.stats import stats_of
from flowmr.operators.calls.speculation import GiveUp
from flowmr.operators.context import current
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.cache_budget import CacheBudget

if TYPE_CHECKING:
    from flowmr.engines.small.driver import SmallDriver

# How long a caller that has given up waits for the driver to clean up.
CLEAN_UP_SECONDS = 5.0
# `memory` bounds all of a process's caches together, whichever actions filled them.
CACHES = CacheBudget()


class SmallAction:
    """`ended` gives True once `outcome` is set, or False if the job needs workers."""

    def __init__(self, driver: SmallDriver) -> None:
        self._driver = driver
        self._seconds = 0.0
        self.outcome: Future[Any] = Future()
        self.ended: Future[bool] = Future()
        self.ended.set_running_or_notify_cancel()
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(self._run,), name="flowmr", daemon=True).start()

    @classmethod
    def start(cls, node: Node, sink: Sink) -> SmallAction | None:
        """None unless the job looks small."""
        options, plan = current_options(), LogicalPlan(node)
        if current.get() or has_hooks() or not is_small(plan, sink, options):
            return None
        import_without_gc("flowmr.engines.small.driver")
        from flowmr.engines.small.driver import SmallDriver

        return cls(SmallDriver(plan, sink, options, CACHES))

    @contextmanager
    def blocking(self) -> Iterator[None]:
        """A blocking caller waits inside this. However the block is left, the action is ended."""
        try:
            yield
        finally:
            self._driver.cancel()
            if not sys.is_finalizing():
                wait([self.ended], CLEAN_UP_SECONDS)
                self._report_to_caller()

    async def aclose(self) -> None:
        """End the action, for a caller that awaits."""
        import asyncio

        self._driver.cancel()
        await asyncio.wait([asyncio.wrap_future(self.ended)], timeout=CLEAN_UP_SECONDS)
        self._report_to_caller()

    def _run(self) -> None:
        started = perf_counter()
        try:
            self.outcome.set_result(self._driver.run())
        except GiveUp:
            pass
        except BaseException as error:
            self.outcome.set_exception(without_frames(error))
        self._seconds = perf_counter() - started
        self.ended.set_result(self.outcome.done())

    def _report_to_caller(self) -> None:
        if self.ended.done() and self.ended.result():
            set_last_run(stats_of(self._driver, self._seconds))
            SkipWarnings().warn(self._driver.counters)
