"""What an operator may know of the worker that it runs in, and what it reports back."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from flowmr.config.options import Options

T = TypeVar("T")

# Held to change `Counters.user`, which functions also do from threads.
counting = threading.Lock()


@dataclass
class Counters:
    """Counts that add up across workers. They roll back with the results, so they stay exact."""

    user: Counter[str] = field(default_factory=Counter)
    # Records passed over, and seconds in Python functions, by step.
    skipped: Counter[str] = field(default_factory=Counter)
    python_seconds: Counter[str] = field(default_factory=Counter)
    # Pairs of a dead-letter path and one finished line for it.
    dead_letters: list[tuple[str, bytes]] = field(default_factory=list)
    late: int = 0
    spilled_bytes: int = 0
    native_calls: int = 0
    python_calls: int = 0

    def add(self, other: Counters) -> None:
        for name, value in vars(other).items():
            if isinstance(value, Counter):
                getattr(self, name).update(value)
            else:
                setattr(self, name, getattr(self, name) + value)

    def take(self) -> Counters:
        """Hand over the counts so far, and start again from nothing."""
        with counting:
            taken = Counters(**{each.name: getattr(self, each.name) for each in fields(self)})
            vars(self).update(vars(Counters()))
        return taken


@dataclass
class Context:
    """One for each worker and run."""

    options: Options
    # This worker's number, and how many share the run.
    worker: int = 0
    workers: int = 1
    counters: Counters = field(default_factory=Counters)
    # Closed when the run ends, however it ends.
    exits: AsyncExitStack = field(default_factory=AsyncExitStack)
    # What the operators of one worker hold in common, each family under a key of its own.
    shared: dict[object, Any] = field(default_factory=dict)

    def cached(self, key: object, make: Callable[[], T]) -> T:
        """The object that this worker keeps under `key` for the run, made on first use."""
        if key not in self.shared:
            self.shared[key] = make()
        value: T = self.shared[key]
        return value

    @property
    def memory(self) -> int:
        """The bytes that this worker's operators may hold. The rest is for batches on the move."""
        return self.options.memory * 3 // 4 // self.workers


# Set wherever a user's function can run.
current: ContextVar[Context | None] = ContextVar("flowmr.context", default=None)
