"""What the drivers of all engines share: the plan, the sink, and the run's figures."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from flowmr.config.options import Options
from flowmr.operators.context import Counters
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.physical.planner import plan_physical
from flowmr.runtime.driver.dead_letters import DeadLetterWriter
from flowmr.runtime.messages import WorkerReport
from flowmr.runtime.meters import ActorId, Meter, Meters
from flowmr.runtime.threads import SideThread

if TYPE_CHECKING:
    from flowmr.runtime.driver.attempt import Attempt


class WorkerDied(Exception):
    """Ends an attempt. The driver decides whether to make another."""

    def __init__(self, description: str, group: object = None) -> None:
        super().__init__(description)
        # If another run may be to blame: the isolation group in which this one retries, for free.
        self.group = group


class Driver(ABC):
    """Runs one action, from its first split to its commit."""

    # Output is committed epoch by epoch, and `stop` ends the run.
    continuous = False
    # The current attempt, on an engine that can show the work in progress.
    attempt: Attempt | None = None
    # The sink's methods block, so they are all called on this thread.
    _sink_thread: SideThread

    def __init__(self, logical: LogicalPlan, sink: Sink, options: Options) -> None:
        self.plan = plan_physical(logical, [sink], options)
        self.sink = sink
        self.meters = Meters()
        self.retries = 0
        self.dead_letters = DeadLetterWriter(logical.dead_letter_paths)

    @property
    def options(self) -> Options:
        return self.plan.options

    def replan(self, options: Options) -> None:
        """Change the options, before the first attempt."""
        self.plan = plan_physical(self.plan.logical, [self.sink], options)

    @property
    @abstractmethod
    def counters(self) -> Counters:
        """The counts so far, without those of attempts that failed."""

    @abstractmethod
    async def run(self) -> Any:
        """The action's result."""

    def stop(self) -> None:  # noqa: B027
        """Have a continuous run take no more input, commit, and end."""

    def _call_sink(self, function: Callable[..., Any], *arguments: Any) -> asyncio.Future[Any]:
        """Make a call on the sink's thread, and count its time as the sink's."""
        return self._sink_thread.call(self._sink_meter.timed, function, *arguments)

    @property
    def _sink_meter(self) -> Meter:
        return self.meters[ActorId(self.plan.roots[0].stage, "sink", 0)]

    def _add_report(self, counters: Counters, report: WorkerReport) -> None:
        if letters := report.counts.pop("dead_letters", None):
            self.dead_letters.write(letters)
        counters.add_counts(report.counts)
        self.meters.add_readings(report.readings)
