"""Warns of skipped records, once for each step."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from flowmr.operators.context import Counters

if TYPE_CHECKING:
    from flowmr.runtime.driver.base import Driver

_CHECK_SECONDS = 1.0


class SkipWarnings:
    def __init__(self) -> None:
        self._warned: set[str] = set()

    @contextmanager
    def watch(self, driver: Driver) -> Iterator[None]:
        """On the driver's loop. A continuous run may never end, so it warns as it goes."""
        import asyncio

        async def warn_periodically() -> None:
            # If a filter turns the warning into an error, it is raised at the end, in the caller.
            with suppress(RuntimeWarning):
                while driver.continuous:
                    await asyncio.sleep(_CHECK_SECONDS)
                    self.warn(driver.counters, ended=False)

        task = asyncio.create_task(warn_periodically())
        try:
            yield
        finally:
            task.cancel()

    def warn(self, counters: Counters, ended: bool = True) -> None:
        for step, count in counters.skipped.items():
            if step not in self._warned:
                noun = "record" if count == 1 else "records"
                message = f"{step} skipped {count:,} {noun}{'' if ended else ' so far'}"
                warnings.warn(
                    message, RuntimeWarning, stacklevel=_caller_stack_level() if ended else 1
                )
                self._warned.add(step)


def _caller_stack_level() -> int:
    """The stack level of the user's call, as `warnings` counts from this function's caller."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("flowmr.", "contextlib")
    ):
        frame, level = frame.f_back, level + 1
    return level
