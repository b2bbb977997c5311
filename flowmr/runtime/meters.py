"""Where each actor's time goes: working, waiting for input, or waiting for room."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from flowmr.batch import Batch
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.channels.queue import Sender

T = TypeVar("T")

# An await that need not wait does not yield to the loop, so an actor yields after this long.
_TURN_SECONDS = 0.002
# Sizing Python objects takes a while, so only one batch in this many is measured.
_BATCHES_PER_SIZING = 32


def unhindered_clock() -> float:
    """Seconds, by a clock that stops while this thread waits for a CPU, if Linux reports that."""
    with suppress(OSError), open("/proc/thread-self/schedstat", "rb", buffering=0) as figures:
        return perf_counter() - int(figures.read(64).split()[1]) / 1e9
    return perf_counter()


class SharedClock:
    """Times a worker's tasks. Those that take turns on its loop divide the time between them."""

    def __init__(self) -> None:
        self._tasks = 0
        self._seconds = self._read_at = 0.0

    def start_task(self) -> float:
        return self._advance(1)

    def end_task(self) -> float:
        return self._advance(-1)

    def _advance(self, change: int) -> float:
        before, self._read_at = self._read_at, unhindered_clock()
        if self._tasks:
            self._seconds += (self._read_at - before) / self._tasks
        self._tasks += change
        return self._seconds


class ActorId(NamedTuple):
    stage: str
    kind: str
    number: int


@struct()
class Meter:
    records: int = 0
    bytes: int = 0
    busy: float = 0.0
    starved: float = 0.0
    blocked: float = 0.0
    # How many batches it sent, and the sum of its channel's fill at each.
    sends: int = 0
    fill: float = 0.0

    @contextmanager
    def working(self) -> Iterator[None]:
        """Times one of the driver's two actors: the source's cursor, or the sink."""
        began = perf_counter()
        try:
            yield
        finally:
            self.busy += perf_counter() - began

    def timed(self, function: Callable[..., T], *arguments: Any) -> T:
        with self.working():
            return function(*arguments)


# The fields of an `ActorId`, and then those of its `Meter` by name.
Reading = tuple[str, str, int, dict[str, float]]


class Meters(dict[ActorId, Meter]):
    def __init__(self, *readings: Meters) -> None:
        super().__init__(*readings)
        # An actor that runs several splits has several stopwatches. Each moment must count once.
        self.timed_until: dict[ActorId, float] = {}

    def __missing__(self, actor: ActorId) -> Meter:
        meter = self[actor] = Meter()
        return meter

    def list_readings(self) -> list[Reading]:
        return [(*actor, vars(meter)) for actor, meter in self.items()]

    def add_readings(self, readings: list[Reading]) -> None:
        for stage, kind, number, figures in readings:
            totals = vars(self[ActorId(stage, kind, number)])
            for name, value in figures.items():
                totals[name] += value

    def by_stage(self) -> dict[str, Meter]:
        """For each stage of the workers: the records that it has read, and all of its sends."""
        totals: dict[str, Meter] = {}
        for actor, meter in self.items():
            if meter.records:
                total = totals.setdefault(actor.stage, Meter())
                total.records += meter.records if actor.kind == "mapper" else 0
                total.sends += meter.sends
                total.fill += meter.fill
        return totals

    def take(self) -> Meters:
        """Hand over the readings so far, and start again from nothing."""
        taken = Meters(self)
        self.clear()
        return taken


class Stopwatch:
    """Times one actor. The actor is busy, except while it waits through these methods."""

    def __init__(self, meters: Meters, actor: ActorId) -> None:
        self._meters, self._actor, self.stage = meters, actor, actor.stage
        self._since = self._yielded = perf_counter()
        self._lists = 0
        self._record_bytes = 0.0

    @property
    def meter(self) -> Meter:
        return self._meters[self._actor]

    def count(self, batch: Batch) -> None:
        meter, records = self.meter, batch.records
        meter.records += len(records)
        if not isinstance(records, list):
            meter.bytes += records.nbytes
        elif records:
            if self._lists % _BATCHES_PER_SIZING == 0:
                self._record_bytes = estimate_bytes(records) / len(records)
            self._lists += 1
            meter.bytes += int(len(records) * self._record_bytes)

    async def receive(self, items: AsyncIterator[T]) -> AsyncIterator[T]:
        while True:
            await self.yield_if_due()
            self.stop()
            try:
                item = await anext(items)
            except StopAsyncIteration:
                return
            finally:
                self.meter.starved += self._lap()
            yield item

    async def wait_for_room(self, sender: Sender[Any]) -> None:
        if sender.fill < 1:
            await self.yield_if_due()
        meter, fill = self.meter, sender.fill
        meter.sends += 1
        meter.fill += fill
        if fill == 1:
            self.stop()
            await sender.wait_for_room()
            self.meter.blocked += self._lap()
            self._yielded = self._since

    async def yield_if_due(self) -> None:
        """Let the other actors run, if this one has run for long enough."""
        if perf_counter() - self._yielded > _TURN_SECONDS:
            import asyncio  # A job without workers has meters, but no event loop.

            self.stop()
            await asyncio.sleep(0)
            self._yielded = self._since = perf_counter()

    def stop(self) -> None:
        self.meter.busy += self._lap()

    def _lap(self) -> float:
        until = self._meters.timed_until
        before = max(self._since, until.get(self._actor, 0.0))
        self._since = until[self._actor] = perf_counter()
        return self._since - before
