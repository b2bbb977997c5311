"""`last_run()`: each thread and asyncio task sees the stats of its own latest action."""

from __future__ import annotations

import sys
import threading
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from flowmr.insight.stats import Stats


class _TaskLastRun:
    """One task's latest stats. They are set on `parent` too, the task that started this one."""

    def __init__(self, owner: object, parent: _TaskLastRun | None) -> None:
        self.owner, self.parent = owner, parent
        self.stats: Stats | None = None


_in_task: ContextVar[_TaskLastRun | None] = ContextVar("flowmr.last_run", default=None)
_in_thread = threading.local()


def set_last_run(stats: Stats) -> None:
    latest, task = _in_task.get(), None
    with suppress(KeyError, AttributeError, RuntimeError):  # Until asyncio loads, there is no task.
        task = sys.modules["asyncio"].current_task()
    if latest is None or latest.owner is not task:
        _in_task.set(latest := _TaskLastRun(task, latest))
    while latest:
        latest.stats, latest = stats, latest.parent
    _in_thread.stats = stats


def last_run() -> Stats | Any:  # Not `| None`, which every use after an action would have to check.
    """The `Stats` of this thread's or task's latest action; None if there has been none.

    >>> import flowmr as fm
    >>> fm.from_iterable([1, 2]).map(lambda n: fm.increment("seen")).count()
    2
    >>> fm.last_run().counters
    {'seen': 2}
    """
    latest = _in_task.get()
    return latest.stats if latest and latest.stats else getattr(_in_thread, "stats", None)
