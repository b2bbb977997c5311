"""Observers look at a run from the driver's own loop, so they see it between its steps."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def ticking(first: float, tick: Callable[[], float]) -> Iterator[None]:
    """Call `tick` after `first` seconds, and then after as many as it gives each time."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def again() -> None:
        nonlocal timer
        timer = loop.call_later(tick(), again)

    timer = loop.call_later(first, again)
    try:
        yield
    finally:
        timer.cancel()
