"""Raises CancelledError in a function that still blocks its lane when the run is over.

An import that is cut short can leave its module broken for the other runs in the process. So if
there are any, an interrupt waits for the import to end.
"""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sized
from types import FrameType

_RETRY_SECONDS = 0.05


def handle_signal(extra_lanes: Sized) -> None:
    """Have SIGUSR1 interrupt the main lane, even in a system call."""

    def interrupt(number: int, frame: FrameType | None) -> None:
        if extra_lanes and _is_importing(frame):
            _retry(lambda: signal.pthread_kill(threading.main_thread().ident or 0, number))
        elif asyncio.current_task():
            raise asyncio.CancelledError

    signal.signal(signal.SIGUSR1, interrupt)
    sys.unraisablehook = _report_unraisable


def interrupt_thread(thread: int, is_blocked: Callable[[], bool]) -> None:
    """Interrupt an extra lane. That takes effect once it is back from any call into C."""
    import ctypes

    if _is_importing(sys._current_frames().get(thread)):
        _retry(lambda: interrupt_thread(thread, is_blocked))
    elif is_blocked():
        error = ctypes.py_object(asyncio.CancelledError)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)


def _is_importing(frame: FrameType | None) -> bool:
    stack = traceback.walk_stack(frame) if frame else ()
    return any(each.f_code.co_filename.startswith("<frozen importlib") for each, _ in stack)


def _retry(interrupt: Callable[[], None]) -> None:
    threading.Timer(_RETRY_SECONDS, interrupt).start()


def _report_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Hides an interrupt that landed in a finalizer. The driver will abandon the lane instead."""
    if not issubclass(unraisable.exc_type, asyncio.CancelledError):
        sys.__unraisablehook__(unraisable)
