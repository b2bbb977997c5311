"""What the driver and a worker tell each other.

An outlet is where a stage's tasks send their records. Steps, exchanges and outlets are shared by
many tasks, so each is sent once, then named by number.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.io.protocols import Split
from flowmr.io.splits import MemorySplit
from flowmr.operators.context import Counters
from flowmr.operators.protocols import Collector
from flowmr.operators.storage.store_parts import StoreParts
from flowmr.runtime.meters import Meters, Reading
from flowmr.structs import struct


@struct(frozen=True)
class Partition:
    """The output of one reducer. A task that reads it runs on that reducer's worker."""

    # The number of the exchange, or of the `Job`.
    exchange: int
    reducer: int
    # Gives the batches, from the reducer. None for a `Job`, whose reducers send theirs as they go.
    read: Callable[[Any], Iterator[Batch]] | None

    def __str__(self) -> str:
        return f"the results of reducer {self.reducer}"


TaskInput = Split | Partition


@struct(frozen=True)
class ToDriver:
    """The outlet to the driver, through a collector that turns batches into parts."""

    collector: Collector


@struct(frozen=True)
class ToReducers:
    """The outlet to an exchange's reducers, through its combiner and route.

    If it is `eager`, a task ends only when the reducers have all of its records.
    """

    exchange: int
    reducers: int
    side: int = 0
    eager: bool = False


@struct(frozen=True)
class ToJob:
    """To the `map` actors of a `Job`."""

    job: int


# Where a stage's tasks send their records.
Outlet = ToDriver | ToReducers | ToJob


@struct(frozen=True)
class Task:
    """One mapper's work on one split: read it, apply the steps, and send on the results."""

    stage: str
    number: int
    split: TaskInput
    steps: tuple[int, ...]
    outlet: int
    mapper: int
    # For an outlet to the driver: it writes the parts, and the driver gets their descriptions.
    store: StoreParts | None = None

    @property
    def partition(self) -> int | None:
        """The number of the reducer that made the split's records, if any. None for a `Job`."""
        split = self.split
        if isinstance(split, MemorySplit):
            return split.blocks[0].partition
        return split.reducer if isinstance(split, Partition) and split.read else None


@struct()
class WorkerReport:
    """What a worker has counted since its last report, and how the task went, if there was one.

    Its figures are of built-in types, since the driver loads one for each task.
    """

    counts: dict[str, Any]
    readings: list[Reading]
    seconds: float = 0.0
    # The task spent its time awaiting calls, so a mapper should have several such at once.
    waits: bool = False
    # It follows those that the task sent on its channel.
    last_part: Block | None = None

    @classmethod
    def of(cls, counters: Counters, meters: Meters) -> WorkerReport:
        return cls(counters.list_counts(), meters.list_readings())
