"""One frame of progress: a bar for each stage that has begun, with its rate and time left."""

from __future__ import annotations

from collections import deque
from time import perf_counter

from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from flowmr.insight.formatting import format_count, format_duration, format_size, printable
from flowmr.runtime.driver.base import Driver
from flowmr.runtime.driver.work import SplitSizer

_MAX_BARS = 6
# Rates are taken over this many frames.
_RATE_FRAMES = 25


class _Bar:
    def __init__(self, began: float) -> None:
        self._sizer: SplitSizer | None = None
        # When, the records read by then, and the fraction of the stage's input that was done.
        self._history = deque([(began, 0, 0.0)], _RATE_FRAMES)

    def cells(
        self, records: int, sizer: SplitSizer | None, running: bool
    ) -> list[ProgressBar | str]:
        done = min(1.0, sizer.done / sizer.total) if sizer and sizer.total else None
        now = perf_counter(), records, done or 0.0
        if self._sizer not in (None, sizer):  # The stage has gone on to its next input.
            self._history.clear()
        if running or len(self._history) == 1:
            self._history.append(now)
        self._sizer = sizer
        first, last = (self._history[0], self._history[-1]) if self._history else (now, now)
        seconds, read, advance = (b - a for a, b in zip(first, last, strict=True))
        done = done if running else 1.0
        left = ""
        if done is not None and done < 1 and advance > 0:
            left = f"{format_duration((1 - done) * seconds / advance)} left"
        return [
            ProgressBar(None if done is None else 1.0, done or 0.0),
            "" if done is None else f"{int(100 * done)}%",
            format_count(records),
            f"{format_count(read / seconds)}/s" if seconds else "",
            left,
        ]


class Bars:
    def __init__(self, driver: Driver, started: float) -> None:
        self._driver = driver
        self._started = self._last_frame = started
        self._bars: dict[str, _Bar] = {}

    def frame(self, finished: bool = False) -> Table:
        driver, attempt = self._driver, self._driver.attempt
        sizers = attempt.sizers if attempt else {}
        running = [task.stage for _, task in attempt.workers.running.values()] if attempt else []
        totals = driver.meters.by_stage()
        for stage in (*totals, *sizers, *running):
            self._bars.setdefault(stage, _Bar(self._last_frame))
        self._last_frame = perf_counter()

        table = Table.grid(padding=(0, 1), expand=True)
        table.add_column(no_wrap=True, overflow="ellipsis", ratio=2)
        table.add_column(ratio=1)
        for width in (4, 5, 7, 12):
            table.add_column(justify="right", no_wrap=True, width=width)
        stages = [stage for stage in self._bars if stage != "epochs"]
        for stage in stages[-_MAX_BARS:]:
            sizer, records = sizers.get(stage), totals[stage].records if stage in totals else 0
            # Ray does not report running tasks, so its newest stage is assumed to be running.
            unread = not attempt or (sizer is not None and sizer.done != sizer.total)
            assumed_running = driver.plan.logical.root.traits.live or (
                unread and stage == stages[-1]
            )
            active = not finished and (stage in running or assumed_running)
            table.add_row(Text(printable(stage)), *self._bars[stage].cells(records, sizer, active))
        spilled = format_size(driver.counters.spilled_bytes)
        table.add_row(
            Text(f"{format_duration(self._last_frame - self._started)}, spilled {spilled}", "dim")
        )
        return table
