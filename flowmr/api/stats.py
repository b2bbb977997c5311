"""What a run did, and how a caller finds its own latest run."""

from __future__ import annotations

import threading
from contextvars import ContextVar
from dataclasses import asdict, dataclass
from typing import Any

from flowmr.runtime.driver import Driver


@dataclass(frozen=True)
class ActorStats:
    """One actor: what it took in, and its seconds working, awaiting input and awaiting room."""

    stage: str
    actor: str
    number: int
    records: int
    bytes: int
    busy: float
    starved: float
    blocked: float
    # How full its outgoing channel ran, on average, from 0 to 1.
    fill: float


@dataclass(frozen=True)
class Stats:
    """The figures of one action. `native_fraction` is the share of calls that ran natively."""

    __module__ = "flowmr"

    seconds: float
    counters: dict[str, int]
    skipped: int
    late: int
    retries: int
    spilled_bytes: int
    native_fraction: float
    stages: list[ActorStats]
    # The seconds spent in each function that ran as Python.
    functions: dict[str, float]

    def to_dict(self) -> dict[str, Any]:
        """The same figures as plain data, ready for JSON."""
        return asdict(self)


def stats_of(driver: Driver, seconds: float) -> Stats:
    tally = driver.tally
    stages = [
        ActorStats(*actor, m.records, m.bytes, m.busy, m.starved, m.blocked, m.fill / (m.sends or 1))
        for actor, m in driver.meters.items()
    ]
    return Stats(
        seconds=seconds,
        counters=dict(tally.counters),
        skipped=tally.skipped.total(),
        late=tally.late,
        retries=driver.retries,
        spilled_bytes=tally.spilled_bytes,
        native_fraction=tally.native_calls / (tally.native_calls + tally.python_calls or 1),
        stages=stages,
        functions=dict(tally.python_seconds),
    )


class _Latest:
    """A task's latest run. A task also answers for the tasks that it started."""

    def __init__(self, owner: object, parent: _Latest | None) -> None:
        self.owner, self.parent = owner, parent
        self.stats: Stats | None = None


_in_task: ContextVar[_Latest | None] = ContextVar("flowmr.last_run", default=None)
_in_thread = threading.local()


def remember(stats: Stats, task: object) -> None:
    latest = _in_task.get()
    if latest is None or latest.owner is not task:
        _in_task.set(latest := _Latest(task, latest))
    while latest:
        latest.stats, latest = stats, latest.parent
    _in_thread.stats = stats


def last_run() -> Stats:
    """The `Stats` of this thread's or task's latest action; None if there has been none.

    >>> import flowmr as fm
    >>> fm.from_iterable([1, 2]).map(lambda n: fm.increment("seen")).count()
    2
    >>> fm.last_run().counters
    {'seen': 2}
    """
    latest = _in_task.get()
    stats: Stats = latest.stats if latest and latest.stats else getattr(_in_thread, "stats", None)  # type: ignore[assignment]
    return stats
