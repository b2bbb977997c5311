"""When the next epoch is due, and when a run has been asked to stop."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

SHORTEST_SECONDS = 1.0
# The gap between epochs is this many times the cost of the last, so they take under 5% of a run.
_SPACING = 30
# While a barrier waits for the work ahead of it, the mappers are idle for about this fraction.
_IDLE_FRACTION = 1 / 3


class EpochTimer:
    def __init__(self, enabled: bool, continuous: bool) -> None:
        self._enabled = enabled
        # A continuous run shows output only at epochs, so idle time is left out of their cost.
        self._idle_fraction = 0.0 if continuous else _IDLE_FRACTION
        self._due_at = monotonic() + SHORTEST_SECONDS
        self._barrier_at = 0.0
        self._pauses: set[object] = set()
        self._changed = self._forced = False
        self.stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def begin_attempt(self) -> None:
        """Forget the last attempt's pauses, since its generators may not have been closed yet."""
        self._pauses.clear()

    def note_progress(self) -> None:
        self._changed = True

    def force(self) -> None:
        """Take an epoch before any more work, even in a run that takes no others."""
        self._forced = True

    def seconds_left(self) -> float | None:
        """Until the next epoch; None while there is nothing to save, or no way to save it."""
        if self._pauses or not (self._forced or (self._enabled and self._changed)):
            return None
        return 0 if self._forced else max(0.0, self._due_at - monotonic())

    def due(self) -> bool:
        """If this is true, the caller must send a barrier."""
        self._barrier_at = monotonic()
        return self.seconds_left() == 0

    @contextmanager
    def saving(self) -> Iterator[None]:
        """Times an epoch, from its barrier's arrival at the sink to the end of its commit."""
        started = monotonic()
        yield
        cost = monotonic() - started + self._idle_fraction * (started - self._barrier_at)
        self._changed = self._forced = False
        self._due_at = monotonic() + max(SHORTEST_SECONDS, _SPACING * cost)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No epoch is due inside this, where actors run whose state cannot be saved."""
        pause = object()
        self._pauses.add(pause)
        try:
            yield
        finally:
            self._pauses.discard(pause)
