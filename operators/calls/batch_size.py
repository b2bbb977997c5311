"""How many rows a Python function is called on at a time.

Such a *slice* of a batch is short enough to keep the worker responsive, and to stay in the cache.
"""

from flowmr.batch_limits import TARGET_BATCH_BYTES, count_fitting

# A slice should take about this long. The async wrapper yields to the event loop as often.
SLICE_SECONDS = 0.01
# A slice that has taken this long is cut short, and the next is smaller.
MAX_SLICE_SECONDS = 2 * SLICE_SECONDS

# More than this, and the objects that one step makes have left the cache before the next.
MAX_SLICE_ROWS = 2048
# With no native step to repay for a longer slice, this is faster: CPython keeps 2,000 freed tuples
# of each length for reuse, and a slice that makes more must allocate them.
MAX_PYTHON_SLICE_ROWS = 1024


class BatchSizer:
    """The size of the next slice of work. It starts at one row, and doubles while it is quick."""

    def __init__(self, max_size: int = MAX_SLICE_ROWS) -> None:
        self.size = 1
        self._max_size = max_size

    def adjust(self, records: int, seconds: float, nbytes: int = 0) -> None:
        """Choose the next size from the last slice's time, and the `extra_bytes` that it made."""
        if seconds > MAX_SLICE_SECONDS:
            self.size = max(1, int(records * SLICE_SECONDS / seconds))
        elif seconds < SLICE_SECONDS and records >= self.size:
            self.size = min(2 * self.size, self._max_size)
        if nbytes * self.size > records * TARGET_BATCH_BYTES > 0:
            self.size = count_fitting(records, nbytes)
