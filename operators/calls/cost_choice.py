"""Choosing among ways to run a step, by timing each of them on real batches.

A batch's cost is the thread's CPU time until the next one is asked for. Batches are pulled through
the steps, so that includes the work of the later steps, the combiner and the shuffle on its output.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from time import thread_time

# No other way is tried until the first has had this much work, so small jobs always take the first.
_WARM_UP_ROWS, _WARM_UP_SECONDS = 1 << 14, 0.1
# The warm-up has only this many rows if there is already a sign that another way is faster.
_SHORT_WARM_UP_ROWS = 1 << 11
# A trial gives each way this many batches.
_ROUNDS = 4
# A way is dropped if it costs this many times the cheapest after one batch, or after two.
_HOPELESS, _FAR_BEHIND = 4.0, 2.0
# The first way wins unless another is clearly cheaper, since timings are noisy.
_MARGIN = 0.9
# The interval between trials is this many times what the last one wasted, and has a minimum.
_INTERVAL_FACTOR, _MIN_INTERVAL_SECONDS = 50, 0.25


class CostChoice:
    """Ways are numbered from 0, which is the native one."""

    def __init__(self, ways: int) -> None:
        self.ways = ways
        self.best = 0
        self._warm_up_rows = _WARM_UP_ROWS
        # The rows and the seconds of the warm-up, and then of the current trial.
        self._rows, self._seconds = 0, 0.0
        self._next_trial: float | None = None
        # During a trial: each batch's seconds per row, for the ways that have not been dropped.
        self._costs: dict[int, list[float]] = {}

    @property
    def is_settled(self) -> bool:
        """Whether `best` has been measured, and no trial is due."""
        return self._next_trial is not None and thread_time() < self._next_trial

    def shorten_warm_up(self, rows: int = _SHORT_WARM_UP_ROWS) -> None:
        self._warm_up_rows = min(self._warm_up_rows, rows)

    @contextmanager
    def choose(self, rows: int) -> Iterator[int]:
        """The way to run a batch of `rows`. The `with` block is timed, so it must run them all."""
        if self.ways == 1 or not rows or self.is_settled:
            yield self.best
            return
        if self._next_trial is not None and not self._costs:
            self._costs = {way: [] for way in range(self.ways)}
            self._rows, self._seconds = 0, 0.0
        costs = self._costs
        way = min(costs, key=lambda way: len(costs[way]), default=self.best)
        started = thread_time()
        yield way
        seconds = thread_time() - started
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        if self._next_trial is None:
            if self._rows >= self._warm_up_rows and self._seconds >= _WARM_UP_SECONDS:
                self._next_trial = 0.0
        elif way in self._costs:  # Another split may have ended the trial meanwhile.
            self._costs[way].append(seconds / rows)
            self._narrow_trial()

    def _narrow_trial(self) -> None:
        """Drop the ways that are far behind, and end the trial if it has a winner."""
        rounds = min(map(len, self._costs.values()))
        if not rounds:
            return
        costs = {way: _trimmed_mean(each) for way, each in self._costs.items()}
        least = min(costs.values())
        for way, cost in costs.items():
            is_hopeless = cost > _HOPELESS * least and way != self.best
            if is_hopeless or (rounds > 1 and cost > _FAR_BEHIND * least):
                del self._costs[way]
        if rounds < _ROUNDS and len(self._costs) > 1:
            return
        self.best = min(costs, key=lambda way: costs[way] * (1 if way else _MARGIN))
        wasted = self._seconds - self._rows * least
        self._next_trial = thread_time() + max(_MIN_INTERVAL_SECONDS, _INTERVAL_FACTOR * wasted)
        self._costs = {}


def _trimmed_mean(costs: list[float]) -> float:
    """The mean without the highest, since a batch may pay for setting up, or for a flush."""
    kept = sorted(costs)[:-1] or costs
    return sum(kept) / len(kept)
