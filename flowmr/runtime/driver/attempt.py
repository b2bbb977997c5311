"""What the driver's stages share during one attempt at a run."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from flowmr.config.options import Options
from flowmr.operators.storage.spool import SpoolQuota
from flowmr.runtime.checkpoint.epochs import EpochTimer
from flowmr.runtime.checkpoint.progress import P
from flowmr.runtime.checkpoint.state import CheckpointState
from flowmr.runtime.driver.work import SplitSizer
from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.messages import WorkerReport


@dataclass(eq=False, repr=False)
class Attempt:
    """One try at a run. It lasts until the flow ends or a worker dies."""

    options: Options
    workers: WorkerGroup
    state: CheckpointState
    epochs: EpochTimer
    quota: SpoolQuota
    add_report: Callable[[WorkerReport], None]
    # See `PhysicalPlan.may_stop_early`.
    may_stop_early: bool
    # How far each stage is through its current source, for the progress bars.
    sizers: dict[str, SplitSizer] = field(default_factory=dict)
    # An epoch calls each of these, to copy some reducers' state into `state`.
    savers: list[Callable[[], Awaitable[None]]] = field(default_factory=list)
    # Closed when the attempt ends.
    exits: ExitStack = field(default_factory=ExitStack)

    def progress(self, kind: type[P], key: str) -> P:
        return self.state.progress.get(kind, key)

    def spawn(self, coroutine: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run a task that ends with the attempt. If it raises, the attempt fails."""
        return self.workers.scope.spawn(coroutine)

    def add_reports(self) -> None:
        for report in self.workers.take_reports():
            self.add_report(report)

    def close(self) -> None:
        """Break the reference cycle with the driver, so that its result is freed promptly."""
        self.add_report = lambda report: None
        self.exits.close()
