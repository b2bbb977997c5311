"""A run over time: its throughput, how full its channels were, and its memory."""

from __future__ import annotations

from contextlib import suppress
from itertools import pairwise
from time import perf_counter
from typing import NamedTuple, TypedDict

from flowmr.runtime.driver.base import Driver
from flowmr.runtime.meters import Meter

FIRST_INTERVAL = 0.25
# Past this many readings, every other one is dropped and they come half as often.
_MAX_READINGS = 240


class TimelinePoint(TypedDict):
    """The interval that ends `seconds` into the run. The dicts are by stage."""

    seconds: float
    records_per_second: dict[str, float]
    fill: dict[str, float]
    memory_bytes: int


class _Reading(NamedTuple):
    seconds: float
    # Running totals by stage, so that dropping a reading loses no record.
    totals: dict[str, Meter]
    memory: int


class Timeline:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._started = perf_counter()
        self._interval = FIRST_INTERVAL
        self._readings = [_Reading(0.0, {}, 0)]

    def read(self) -> float:
        """Take a reading, and give the seconds until the next."""
        if len(self._readings) > _MAX_READINGS:
            pairs = zip(self._readings[1::2], self._readings[2::2], strict=True)
            self._readings[1:] = [b._replace(memory=max(a.memory, b.memory)) for a, b in pairs]
            self._interval *= 2
        totals = self._driver.meters.by_stage()
        self._readings.append(_Reading(perf_counter() - self._started, totals, self._memory()))
        return self._interval

    def points(self) -> list[TimelinePoint]:
        return [_between(before, after) for before, after in pairwise(self._readings)]

    def _memory(self) -> int:
        import psutil

        attempt, resident = self._driver.attempt, psutil.Process().memory_info().rss
        for pid in attempt.workers.pids if attempt else ():
            with suppress(psutil.Error):
                resident += psutil.Process(pid).memory_info().rss
        return resident


def _between(before: _Reading, after: _Reading) -> TimelinePoint:
    point = TimelinePoint(
        seconds=after.seconds, records_per_second={}, fill={}, memory_bytes=after.memory
    )
    for stage, now in after.totals.items():
        then = before.totals.get(stage, Meter())
        rate = (now.records - then.records) / (after.seconds - before.seconds)
        point["records_per_second"][stage] = rate
        if now.sends > then.sends:
            point["fill"][stage] = (now.fill - then.fill) / (now.sends - then.sends)
    return point
