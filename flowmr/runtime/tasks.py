"""What the driver asks of a worker. Things that many tasks share are sent once, under a number."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from flowmr.io.protocols import Split
from flowmr.io.splits import MemorySplit
from flowmr.operators.context import Counters
from flowmr.operators.protocols import Collector
from flowmr.runtime.meters import Meters


@dataclass(frozen=True)
class Partition:
    """What one reducer gives when `method` is called. It is read on that reducer's worker."""

    exchange: int
    reducer: int
    method: str = "drain"
    arguments: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return f"the results of reducer {self.reducer}"


@dataclass(frozen=True)
class ToDriver:
    collector: Collector


@dataclass(frozen=True)
class ToReducers:
    """Through an exchange's combiner and route. An `eager` task ends only when all has arrived."""

    exchange: int
    reducers: int
    side: int = 0
    eager: bool = False


@dataclass(frozen=True)
class ToJob:
    job: int


Outlet = ToDriver | ToReducers | ToJob


@dataclass(frozen=True)
class Task:
    """One mapper's work on one split: read it, apply the steps, and send on the results."""

    stage: str
    number: int
    split: Split | Partition
    steps: tuple[int, ...]
    outlet: int
    mapper: int

    @property
    def share(self) -> int | None:
        """The reducer whose results these are, if they come in one piece."""
        split = self.split
        if isinstance(split, MemorySplit):
            return split.blocks[0].share
        return split.reducer if isinstance(split, Partition) and split.method != "stream" else None


@dataclass
class Report:
    """What a worker has counted since its last report, and how the task went, if there was one."""

    counters: Counters
    meters: Meters = field(default_factory=Meters)
    seconds: float = 0.0
    # The task spent its time awaiting calls, so a mapper should have several such at once.
    waits: bool = False
