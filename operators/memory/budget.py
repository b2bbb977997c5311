"""One worker's memory budget. Each operator has a reservation in it, and spills when that is full.

Native state is counted. Python state is estimated, and checked against the process's resident
memory, since no estimate sees everything. Resident memory also includes memory that was freed but
not returned, and memory that no operator can free. So a reservation is never full until it holds a
fair part of the limit itself: pressure from elsewhere makes spills smaller, but never tiny.
"""

from __future__ import annotations

import mmap
import sys
from weakref import WeakSet

from flowmr.batch import Records
from flowmr.kernels._native import is_typed, sample_sizes, shape_bytes
from flowmr.operators.context import Context

# The reservations may always hold the limit divided by this, whatever else fills the memory.
_GUARANTEED_DIVISOR = 4
# A record has about this many copies in transit: read, queued, pickled, sent and unpickled.
_COPIES_IN_TRANSIT = 6


class MemoryBudget:
    """What all the reservations of one worker and run may hold together."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        # The largest mean size of the records in a batch that was kept.
        self.record_bytes = 0
        self.reservations: WeakSet[MemoryReservation] = WeakSet()
        # A worker outlives its runs, so only growth since this run began counts.
        self._baseline = self._resident = resident_bytes()

    def measure_growth(self) -> int:
        """Read the process's resident memory, and give its growth since the last reading."""
        before, self._resident = self._resident, resident_bytes()
        return self._resident - before

    def used_bytes(self) -> int:
        declared = sum(reservation.native + reservation.python for reservation in self.reservations)
        declared += _COPIES_IN_TRANSIT * self.record_bytes
        if any(reservation.python for reservation in self.reservations):
            return max(declared, self._resident - self._baseline)
        return declared

    def guaranteed_bytes(self) -> int:
        """The bytes that one reservation may always hold."""
        holders = sum(
            1 for reservation in self.reservations if reservation.native or reservation.python
        )
        return self.limit // (_GUARANTEED_DIVISOR * max(holders, 1))


class MemoryReservation:
    """The memory of one operator, which either calls `grow`, or sets `native` and `python` itself.

    After each batch the operator asks `is_full`; if so, it spills or flushes, and calls `clear`.
    A reservation that is garbage collected stops counting.
    """

    def __init__(self, context: Context) -> None:
        self.budget = context.cached(MemoryBudget, lambda: MemoryBudget(context.memory))
        self.budget.reservations.add(self)
        # Exact bytes of native state.
        self.native = 0
        # Estimated bytes of Python state. It may be low, so if it is not 0, resident memory is
        # checked too.
        self.python = 0
        self._growth = 0

    def grow(self, records: Records) -> int:
        """Count records that are being kept. Gives their size in bytes."""
        nbytes = estimate_bytes(records)
        self.budget.record_bytes = max(self.budget.record_bytes, nbytes // max(len(records), 1))
        self._count(records, nbytes + shape_bytes(records))
        return nbytes

    def shrink(self, records: Records, nbytes: int) -> None:
        """Stop counting records that `grow` gave this size for."""
        self._count(records, -nbytes - shape_bytes(records))

    def _count(self, records: Records, nbytes: int) -> None:
        # A mixed column holds objects, and heap blocks that are partly empty.
        if is_typed(records):
            self.native += nbytes
        else:
            self.python += nbytes

    def is_full(self) -> bool:
        """Whether to spill or flush now. This takes some microseconds, so ask once a batch."""
        budget = self.budget
        if self.python:
            self._growth = max(self._growth + budget.measure_growth(), 0)
        held = max(self.native + self.python, self._growth)
        return budget.used_bytes() > budget.limit and held > budget.guaranteed_bytes()

    def clear(self) -> None:
        """The operator has released its state."""
        self.native = self.python = self._growth = 0
        self.budget.measure_growth()


def resident_bytes() -> int:
    """The process's memory; on Linux, without mapped files and rings."""
    if sys.platform == "linux":
        with open("/proc/self/statm", "rb", buffering=0) as statm:
            _, resident, shared, *_ = statm.read(256).split()
        return (int(resident) - int(shared)) * mmap.PAGESIZE
    else:  # noqa: RET505 (mypy skips only a branch)
        import psutil

        return int(psutil.Process().memory_info().rss)


def estimate_bytes(records: Records) -> int:
    """The bytes that records take in memory: counted for a vector, sampled for objects."""
    if isinstance(records, list):
        return sum(sample_sizes(records))
    return records.nbytes + sum(sample_sizes(records.opaque_objects()))
