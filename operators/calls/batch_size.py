"""How many records Python takes at a time: few enough to stay responsive, and in the cache."""

# The event loop gets a turn about this often, in seconds.
SLICE_SECONDS = 0.01

# More than this, and the objects that one step makes have left the cache before the next.
MAX_SLICE_ROWS = 2048


class BatchSizer:
    """The size of the next slice of work. It starts at one record, and follows the clock."""

    def __init__(self) -> None:
        self.size = 1

    def note(self, records: int, seconds: float) -> None:
        """Learn from a slice that has been done."""
        if seconds > 2 * SLICE_SECONDS:
            self.size = max(1, int(records * SLICE_SECONDS / seconds))
        elif seconds < SLICE_SECONDS and records >= self.size:
            self.size = min(2 * self.size, MAX_SLICE_ROWS)
