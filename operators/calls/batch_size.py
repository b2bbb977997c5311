"""How many records Python takes at a time: few enough to stay responsive, and in the cache."""

# The event loop gets a turn about this often, in seconds.
TURN = 0.01

# More than this, and the objects that one step makes have left the cache before the next.
LARGEST = 2048


class BatchSizer:
    """The size of the next slice of work. It starts at one record, and follows the clock."""

    def __init__(self) -> None:
        self.size = 1

    def note(self, records: int, seconds: float) -> None:
        """Learn from a slice that has been done."""
        if seconds > 2 * TURN:
            self.size = max(1, int(records * TURN / seconds))
        elif seconds < TURN and records >= self.size:
            self.size = min(2 * self.size, LARGEST)
