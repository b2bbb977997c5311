"""Whether to show progress, and where. Rich is not imported until the first frame is due."""

from __future__ import annotations

import os
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from time import perf_counter
from typing import TYPE_CHECKING

from flowmr.insight.timer import call_periodically
from flowmr.runtime.driver.base import Driver

if TYPE_CHECKING:
    from flowmr.insight.progress.bars import Bars
    from flowmr.insight.progress.screens import Screen

# Unless it was asked for, progress is not shown for a job shorter than this.
_DELAY_SECONDS = 1.0
# Held by the one run that is showing its bars.
_showing = threading.Lock()


@contextmanager
def show_progress(driver: Driver) -> Iterator[None]:
    """Entered on the driver's loop, for as long as the driver runs."""
    wanted = driver.options.progress
    if wanted is False or not (wanted or _in_notebook() or _can_use_terminal()):
        yield
        return
    with ExitStack() as stack:
        display = _Display(driver, stack)
        stack.enter_context(call_periodically(0 if wanted else _DELAY_SECONDS, display.tick))
        yield


class _Display:
    def __init__(self, driver: Driver, stack: ExitStack) -> None:
        self._driver, self._stack, self._started = driver, stack, perf_counter()
        self._shown: tuple[Bars, Screen] | None = None

    def tick(self) -> float:
        if not self._shown and not _showing.acquire(blocking=False):
            return _DELAY_SECONDS
        bars, screen = self._shown = self._shown or self._open()
        # A closed standard error is no reason to fail the run.
        with suppress(OSError, ValueError):
            screen.draw(bars.frame())
        return screen.interval

    def _open(self) -> tuple[Bars, Screen]:
        self._stack.callback(_showing.release)
        from flowmr.insight.progress import screens
        from flowmr.insight.progress.bars import Bars

        kind = (
            screens.NotebookScreen
            if _in_notebook()
            else screens.TerminalScreen
            if _on_terminal()
            else screens.LogScreen
        )
        bars, screen = Bars(self._driver, self._started), kind()

        def close(error: object, *_: object) -> None:
            with suppress(OSError, ValueError):
                screen.close(bars.frame(finished=error is None))

        self._stack.push(close)
        return bars, screen


def _in_notebook() -> bool:
    return any(kind.__module__.startswith("ipykernel.") for kind in type(sys.stderr).__mro__)


def _on_terminal() -> bool:
    return os.isatty(2) and os.environ.get("TERM") not in ("dumb", "unknown")


def _can_use_terminal() -> bool:
    """Not if standard output is a pipe: its reader may be a pager, which needs the screen."""
    with suppress(OSError):
        return _on_terminal() and not stat.S_ISFIFO(os.fstat(1).st_mode)
    return False
