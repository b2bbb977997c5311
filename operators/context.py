"""What an operator may know of the worker that it runs in, and what it reports back."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import field, fields
from typing import Any, TypeVar

from flowmr.config.options import Options
from flowmr.structs import struct

T = TypeVar("T")

# Guards `Counters.user`, which functions also change from threads. It is not a field, because
# counters are pickled.
_user_lock = threading.Lock()


@struct()
class Counters:
    """Counts that add up across workers. They roll back with the results, so they stay exact.

    Checkpoints store them by field name.
    """

    # From `fm.increment`.
    user: Counter[str] = field(default_factory=Counter)
    # Records skipped, and seconds in Python functions, by step.
    skipped: Counter[str] = field(default_factory=Counter)
    python_seconds: Counter[str] = field(default_factory=Counter)
    # Pairs of a dead-letter path and one finished line for it.
    dead_letters: list[tuple[str, bytes]] = field(default_factory=list)
    # How often a record came too late for one of its windows.
    late: int = 0
    spilled_bytes: int = 0
    native_calls: int = 0
    python_calls: int = 0
    # For steps that compiled: the calls that ran natively, and those that did not, by reason.
    native_rows: Counter[str] = field(default_factory=Counter)
    fallbacks: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, other: Counters) -> None:
        self.add_counts(other.list_counts())

    def list_counts(self) -> dict[str, Any]:
        """The fields that are not empty, as built-in types."""
        given = ((name, value) for name, value in vars(self).items() if value)
        return {name: dict(value) if isinstance(value, dict) else value for name, value in given}

    def add_counts(self, counts: dict[str, Any]) -> None:
        for name, value in counts.items():
            total = getattr(self, name)
            if isinstance(value, dict):
                for key, count in value.items():
                    total[key] += count
            else:
                setattr(self, name, total + value)

    def increment(self, name: str, by: float) -> None:
        with _user_lock:
            self.user[name] += by  # type: ignore[assignment]

    def add_native_work(self, step: str, calls: int) -> None:
        self.native_calls += calls
        self.native_rows[step] += calls

    def add_python_work(self, step: str, calls: int, seconds: float) -> None:
        self.python_calls += calls
        self.python_seconds[step] += seconds  # type: ignore[assignment]

    def take(self) -> Counters:
        """Give the counts so far, and reset them to zero."""
        with _user_lock:
            taken = Counters(**{each.name: getattr(self, each.name) for each in fields(self)})
            vars(self).update(vars(Counters()))
        return taken


@struct()
class Context:
    """One for each worker and run."""

    options: Options
    # This worker's number, and how many workers the run has.
    worker: int = 0
    workers: int = 1
    counters: Counters = field(default_factory=Counters)
    # Closed when the run ends, however it ends.
    exits: AsyncExitStack = field(default_factory=AsyncExitStack)
    # Objects that outlive a split, such as the memory budget or a loaded function. See `cached`.
    shared: dict[object, Any] = field(default_factory=dict)
    # The run may be given up, so it must have no effect. See calls/speculation.py.
    speculative: bool = False

    def cached(self, key: object, make: Callable[[], T]) -> T:
        """The object that this worker keeps under `key` for the run, made on first use."""
        if key not in self.shared:
            self.shared[key] = make()
        value: T = self.shared[key]
        return value

    @property
    def memory(self) -> int:
        """The bytes that this worker's operators may hold. The rest is for batches in transit."""
        return self.options.memory * 3 // 4 // self.workers


# Set wherever a user's function can run.
current: ContextVar[Context | None] = ContextVar("flowmr.context", default=None)
