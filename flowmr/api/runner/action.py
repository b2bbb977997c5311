"""Runs an action on its own thread and event loop, so that any thread or task can be its caller."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

import uvloop

from flowmr.api.runner.last_run import set_last_run
from flowmr.api.runner.signals import stop_on_signal
from flowmr.api.runner.skip_warnings import SkipWarnings
from flowmr.api.runner.small_action import CACHES, CLEAN_UP_SECONDS
from flowmr.config.precedence import current_options
from flowmr.engines.factory import make_driver
from flowmr.engines.local import placement
from flowmr.engines.local.descriptors import reserve_standard_descriptors
from flowmr.errors import FlowError, without_frames
from flowmr.insight.hooks import ActionHooks, attached_hooks
from flowmr.insight.progress.observer import show_progress
from flowmr.insight.stats import stats_of
from flowmr.io.iterables import caller_loop
from flowmr.operators.context import current
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.driver.caller_sinks import Handoff

# The actions to cancel at exit. The Ray engine cancels its own, in an earlier exit handler.
_unfinished: set[RunningAction] = set()
os.register_at_fork(after_in_child=_unfinished.clear)


class RunningAction:
    """One action, started at once. `outcome` is set after the driver has cleaned up."""

    def __init__(
        self, node: Node, sink: Sink, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        """`loop` is the caller's, if it awaits. Its async iterables are read on that loop."""
        reserve_standard_descriptors()
        options, plan, hooks = current_options(), LogicalPlan(node), attached_hooks()
        if current.get():
            # The caller is a step's function, so it is already on one of the workers.
            options = replace(options, engine="inline", checkpoint=None, progress=False)
        sink = hooks.choose_sink(plan, sink)
        self.outcome: Future[Any] = Future()
        self.outcome.set_running_or_notify_cancel()
        self._driver = make_driver(plan, sink, options, CACHES)
        self._skip_warnings = SkipWarnings()
        self._error_if_cancelled: BaseException = FlowError("The run was cancelled.")
        self._started = perf_counter()
        self._seconds: float | None = None
        self._loop = uvloop.new_event_loop()
        context = contextvars.copy_context()
        context.run(caller_loop.set, loop)
        self._task = self._loop.create_task(self._run_driver(hooks), context=context)
        if options.engine != "ray":
            _unfinished.add(self)
        threading.Thread(target=self._run_loop, name="flowmr", daemon=True).start()

    def cancel(self) -> None:
        self._call_on_loop(self._task.cancel)

    def cancel_at_exit(self) -> None:
        """A daemon thread that waits for the outcome gets SystemExit, which prints nothing."""
        self._error_if_cancelled = SystemExit()
        self.cancel()
        if isinstance(sink := self._driver.sink, Handoff):
            self._call_on_loop(sink.hang_up)

    @contextmanager
    def blocking(self) -> Iterator[None]:
        """A blocking caller waits inside this. However the block is left, the action is ended."""
        try:
            with stop_on_signal(self._stop) if self._driver.continuous else nullcontext():
                yield
        finally:
            self.cancel()
            if not sys.is_finalizing():
                wait([self.outcome], CLEAN_UP_SECONDS)
                self._report_to_caller()

    async def aclose(self) -> None:
        """End the action, for a caller that awaits."""
        self.cancel()
        await asyncio.wait([self.awaitable_outcome()], timeout=CLEAN_UP_SECONDS)
        self._report_to_caller()

    def awaitable_outcome(self) -> asyncio.Future[Any]:
        future = asyncio.wrap_future(self.outcome)
        # Reading the exception keeps asyncio from logging it as never retrieved.
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        return future

    async def _run_driver(self, hooks: ActionHooks) -> Any:
        driver = self._driver
        with self._skip_warnings.watch(driver), show_progress(driver), hooks.observe(driver):
            return await driver.run()

    def _run_loop(self) -> None:
        # At exit, Python 3.12 refuses the thread with which a runner shuts its executor down.
        with suppress(RuntimeError), asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._task]))
        self._seconds = perf_counter() - self._started
        _unfinished.discard(self)
        if self._task.cancelled():
            self.outcome.set_exception(self._error_if_cancelled)
        elif error := self._task.exception():
            self.outcome.set_exception(without_frames(error))
        else:
            self.outcome.set_result(self._task.result())

    def _stop(self) -> None:
        self._call_on_loop(self._driver.stop)

    def _call_on_loop(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has closed, so the action is over.
            self._loop.call_soon_threadsafe(callback)

    def _report_to_caller(self) -> None:
        """Set `last_run()` and give warnings, both of which belong to the caller's thread."""
        if self._seconds is None:  # The driver is still cleaning up.
            return
        set_last_run(stats_of(self._driver, self._seconds))
        self._skip_warnings.warn(self._driver.counters)


@atexit.register
def _shut_down() -> None:
    """Actions end before their pools, which they need in order to close `fm.resource`s."""
    actions = list(_unfinished)
    try:
        for action in actions:
            action.cancel_at_exit()
        wait([action.outcome for action in actions], CLEAN_UP_SECONDS)
    finally:
        placement.kill_all()
