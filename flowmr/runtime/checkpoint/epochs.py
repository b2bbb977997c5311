"""When the next epoch is due, and when a run has been asked to stop."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

SHORTEST_SECONDS = 1.0
# An epoch waits this many times the cost of the last, which keeps them under 5% of a run.
_SPACING = 30
# While a barrier waits for the work ahead of it, the mappers are idle for about this share.
_IDLING = 1 / 3


class Epochs:
    def __init__(self, enabled: bool, continuous: bool, irrevocable: bool) -> None:
        self.enabled = enabled
        # The sink shows records as they come, so a retry must give the same ones in the same order.
        self.irrevocable = irrevocable
        # A continuous run's output waits for its epochs, so they are not spaced for idling.
        self._idling = 0.0 if continuous else _IDLING
        self._due_at = monotonic() + SHORTEST_SECONDS
        self._barrier_at = 0.0
        self._pauses: set[object] = set()
        self._changed = self._urgent = False
        self.stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def note_attempt(self) -> None:
        """The last attempt's generators may not have been closed yet."""
        self._pauses.clear()

    def note_progress(self) -> None:
        self._changed = True

    def insist(self) -> None:
        """Have an epoch before any more work, even in a run that takes no others."""
        self._urgent = True

    def seconds_left(self) -> float | None:
        """Until the next epoch; None while there is nothing to save, or no way to save it."""
        if self._pauses or not (self._urgent or (self.enabled and self._changed)):
            return None
        return 0 if self._urgent else max(0.0, self._due_at - monotonic())

    def due(self) -> bool:
        """Whoever is told that it is must send a barrier."""
        self._barrier_at = monotonic()
        return self.seconds_left() == 0

    @contextmanager
    def saving(self) -> Iterator[None]:
        """From a barrier's arrival at the sink to the end of its commit."""
        started = monotonic()
        yield
        cost = monotonic() - started + self._idling * (started - self._barrier_at)
        self._changed = self._urgent = False
        self._due_at = monotonic() + max(SHORTEST_SECONDS, _SPACING * cost)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While actors run whose state cannot be saved."""
        pause = object()
        self._pauses.add(pause)
        try:
            yield
        finally:
            self._pauses.discard(pause)
