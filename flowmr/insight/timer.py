"""A repeating timer on the driver's own loop, so that a callback reads its state without locks."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def call_periodically(first: float, tick: Callable[[], float]) -> Iterator[None]:
    """Call `tick` after `first` seconds, and again after as many seconds as each call returns."""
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
