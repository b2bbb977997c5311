"""Ctrl-C and SIGTERM for a continuous run, which commits what it has read before it ends."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_DEFAULT_HANDLERS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


@contextmanager
def stop_on_signal(stop: Callable[[], None]) -> Iterator[None]:
    """The first signal calls `stop`, and is raised when the block ends. A second acts at once.

    A handler that the user has installed is left in place.
    """
    on_main_thread = threading.current_thread() is threading.main_thread()
    handled = [
        number
        for number, default in _DEFAULT_HANDLERS.items()
        if on_main_thread and signal.getsignal(number) == default
    ]
    received: list[int] = []

    def restore_handlers() -> None:
        for number in handled:
            signal.signal(number, _DEFAULT_HANDLERS[number])

    def handle(number: int, frame: object) -> None:
        received.append(number)
        restore_handlers()
        stop()

    for number in handled:
        signal.signal(number, handle)
    try:
        yield
    except GeneratorExit:
        # The caller left its `for` loop by `break`, so an exception raised here would be ignored.
        # A user can press Ctrl-C again, but SIGTERM is sent only once and must not be lost.
        if signal.SIGTERM in received:
            signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        with suppress(ValueError):  # An abandoned iterator can be collected on any thread.
            restore_handlers()
    if received:
        raise KeyboardInterrupt if received[0] == signal.SIGINT else SystemExit(128 + received[0])
