"""When the next epoch is due, and when a run has been asked to stop."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

SHORTEST_SECONDS = 1.0
# An epoch waits this many times the cost of the last, which keeps them under 5% of a run.
_SPACING = 30
# The mappers do not finish together, so each epoch idles some of them for about this long.
_IDLING_SECONDS = 0.1


class Epochs:
    def __init__(self, enabled: bool, continuous: bool) -> None:
        self._enabled = enabled
        self._idling = 0.0 if continuous else _IDLING_SECONDS
        self._due_at = monotonic() + SHORTEST_SECONDS
        self._pauses = 0
        self._changed = False
        self.stopping: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def note_progress(self) -> None:
        self._changed = True

    def seconds_left(self) -> float | None:
        """Until the next epoch; None while there is nothing to save, or no way to save it."""
        if not self._enabled or self._pauses or not self._changed:
            return None
        return max(0.0, self._due_at - monotonic())

    def due(self) -> bool:
        return self.seconds_left() == 0

    def note_epoch(self, cost: float) -> None:
        self._changed = False
        self._due_at = monotonic() + max(SHORTEST_SECONDS, _SPACING * (cost + self._idling))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While actors run whose state cannot be saved."""
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
