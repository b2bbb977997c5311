"""Runs an action on a thread and loop of its own, so that the caller may be anywhere."""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

import uvloop

from flowmr.api.runner.last_run import remember
from flowmr.api.runner.skip_warnings import Skips
from flowmr.config.precedence import current_options
from flowmr.engines.factory import AnyDriver, driver_for
from flowmr.engines.local import pool
from flowmr.errors import FlowError
from flowmr.insight.progress.observer import progress
from flowmr.insight.stats import stats_of
from flowmr.io.iterables import caller_loop
from flowmr.operators.context import current
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.driver.caller_sinks import Handoff

# How long a caller that has given up waits for the run to clean up.
_CLEAN_UP_SECONDS = 5.0
_SIGNAL_SECONDS = 0.5

# The command line's way in. Each may change the sink, or raise, before an action starts.
interceptors: list[Callable[[LogicalPlan, Sink], Sink]] = []
# Each is entered, on the driver's loop, for the length of every run.
observers: list[Callable[[AnyDriver], AbstractContextManager[object]]] = [progress]

# The runs on this machine that have not ended. Ray ends its own, in an exit hook before ours.
_going: set[Run] = set()
os.register_at_fork(after_in_child=_going.clear)


class Run:
    """One action, started at once. `outcome` is set when all has been cleaned up."""

    def __init__(
        self, node: Node, sink: Sink, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        options, plan = current_options(), LogicalPlan(node)
        if current.get():
            # A function that runs a flow of its own is already on one of the workers.
            options = replace(options, engine="inline", checkpoint=None, progress=False)
        for intercept in interceptors:
            sink = intercept(plan, sink)
        self.outcome: Future[Any] = Future()
        self.outcome.set_running_or_notify_cancel()
        self._driver = driver_for(plan, sink, options)
        self._skips = Skips(self._driver)
        self._cancellation: BaseException = FlowError("The run was cancelled.")
        self._started = perf_counter()
        self._seconds: float | None = None
        self._loop = uvloop.new_event_loop()
        context = contextvars.copy_context()
        context.run(caller_loop.set, loop)
        self._task = self._loop.create_task(self._observed(), context=context)
        if options.engine != "ray":
            _going.add(self)
        threading.Thread(target=self._serve, name="flowmr", daemon=True).start()

    def cancel(self) -> None:
        self._call(self._task.cancel)

    def exit(self) -> None:
        """The interpreter is exiting. A daemon thread that waits for the run ends in silence."""
        self._cancellation = SystemExit()
        self.cancel()
        if isinstance(sink := self._driver.sink, Handoff):
            self._call(sink.hang_up)

    @contextmanager
    def attended(self) -> Iterator[None]:
        """For a caller that blocks: however it leaves, the run has ended."""
        try:
            with self._stopped_by_signals():
                yield
        finally:
            self.cancel()
            if not sys.is_finalizing():
                wait([self.outcome], _CLEAN_UP_SECONDS)
                self._conclude()

    async def abandon(self) -> None:
        """The same, for a caller that awaits."""
        self.cancel()
        await asyncio.wait([self.awaitable()], timeout=_CLEAN_UP_SECONDS)
        self._conclude()

    def awaitable(self) -> asyncio.Future[Any]:
        future = asyncio.wrap_future(self.outcome)
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        return future

    async def _observed(self) -> Any:
        with ExitStack() as stack:
            stack.enter_context(self._skips.watched())
            for observer in observers:
                stack.enter_context(observer(self._driver))
            return await self._driver.run()

    def _serve(self) -> None:
        # At exit, Python 3.12 refuses the thread with which a runner shuts its executor down.
        with suppress(RuntimeError), asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._task]))
        self._seconds = perf_counter() - self._started
        _going.discard(self)
        if self._task.cancelled():
            self.outcome.set_exception(self._cancellation)
        elif error := self._task.exception():
            # The frames of the driver say nothing that the message does not.
            bare = error.with_traceback(None) if isinstance(error, FlowError) else error
            self.outcome.set_exception(bare)
        else:
            self.outcome.set_result(self._task.result())

    def _call(self, callback: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The loop has closed, so the run is over.
            self._loop.call_soon_threadsafe(callback)

    @contextmanager
    def _stopped_by_signals(self) -> Iterator[None]:
        """An endless flow answers Ctrl-C and SIGTERM by committing first. A second is obeyed."""
        defaults: dict[int, Any] = {
            signal.SIGINT: signal.default_int_handler,
            signal.SIGTERM: signal.SIG_DFL,
        }
        received: list[int] = []

        def restore() -> None:
            for number in ours:
                signal.signal(number, defaults[number])

        def stop(number: int, frame: object) -> None:
            received.append(number)
            restore()
            self._call(self._driver.stop)

        allowed = self._driver.continuous and threading.current_thread() is threading.main_thread()
        ours = [n for n, default in defaults.items() if allowed and signal.getsignal(n) == default]
        for number in ours:
            signal.signal(number, stop)
        try:
            yield
        except GeneratorExit:
            # Nothing that is raised here reaches a loop left by `break`, and SIGTERM comes once.
            if signal.SIGTERM in received:
                signal.raise_signal(signal.SIGTERM)
            raise
        finally:
            with suppress(ValueError):  # An abandoned iterator can be collected on any thread.
                restore()
        if received:
            raise (
                KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])
            )

    def _conclude(self) -> None:
        if self._seconds is None:
            return
        task = None
        with suppress(RuntimeError):
            task = asyncio.current_task()
        remember(stats_of(self._driver, self._seconds), task)
        self._skips.warn()


@atexit.register
def _end_all() -> None:
    """Runs go first: they still read from their pools, and have resources to exit."""
    runs = list(_going)
    try:
        for run in runs:
            run.exit()
        wait([run.outcome for run in runs], _CLEAN_UP_SECONDS)
    finally:
        pool.kill_all()


def _when_done(future: Future[Any]) -> Future[Any]:
    """A signal that comes just as a wait begins does not end it, so no wait is long."""
    while not future.done():
        wait([future], _SIGNAL_SECONDS)
    return future


def result(node: Node, sink: Sink) -> Any:
    run = Run(node, sink)
    with run.attended():
        # `Future.result` would add its own frames to the user's traceback.
        if error := _when_done(run.outcome).exception():
            raise error
        return run.outcome.result()


async def awaited_result(node: Node, sink: Sink) -> Any:
    run = Run(node, sink, asyncio.get_running_loop())
    try:
        return await run.awaitable()
    finally:
        await run.abandon()


def records(node: Node) -> Iterator[Any]:
    handoff = Handoff(node.traits.ordered and node.traits.repeats)
    run = Run(node, handoff)
    run.outcome.add_done_callback(lambda _: handoff.hang_up())
    with run.attended():
        try:
            while (some := _when_done(handoff.next()).result()) is not None:
                yield from some
        finally:
            handoff.hang_up()
        if error := run.outcome.exception():
            raise error


async def awaited_records(node: Node) -> AsyncIterator[Any]:
    handoff = Handoff(node.traits.ordered and node.traits.repeats)
    run = Run(node, handoff, asyncio.get_running_loop())
    run.outcome.add_done_callback(lambda _: handoff.hang_up())
    try:
        while (some := await asyncio.wrap_future(handoff.next())) is not None:
            for record in some:
                yield record
        await run.awaitable()
    finally:
        handoff.hang_up()
        await run.abandon()
