"""Batches kept on disk, in files that have no name and so cannot be left behind.

All of a worker's spills append to one file, until it is large and a new one takes over. A file
closes, which frees its disk space, when every item in it has been drained or dropped. New files
may be larger as the total grows, so few descriptors are open however much is spilled.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

from flowmr import pickling
from flowmr.batch import Batch
from flowmr.errors import OutputError, format_error
from flowmr.operators.context import Context
from flowmr.operators.memory.budget import MemoryReservation
from flowmr.operators.storage.shared_file import FileSeries, SharedFile

T = TypeVar("T")

_SMALLEST_FILE = 128 << 20


class _SpilledItem(NamedTuple):
    """Where one item is. It keeps its file open."""

    file: SharedFile
    offset: int
    size: int

    def load(self) -> Any:
        return pickling.loads(self.file.read(self.offset, self.size))


class _SpillFiles:
    """The spill files of one worker and run."""

    def __init__(self, context: Context) -> None:
        self._directory = context.options.temp_dir
        self._counters = context.counters
        self._files = FileSeries(self._directory, _SMALLEST_FILE)
        # Kept open, so that a spill that is drained and filled by turns does not make many files.
        self._newest: SharedFile | None = None
        context.exits.callback(self._files.close)

    def store(self, data: bytes) -> _SpilledItem:
        try:
            file = self._newest = self._files.file_with_room()
            offset = file.append(data)
        except OSError as error:
            directory = self._directory or "the system's temporary directory"
            raise OutputError(
                f"cannot spill to {directory}: {error.strerror}\n"
                "  Set temp_dir= to a directory with more room, or raise memory=."
            ) from error
        self._counters.spilled_bytes += len(data)
        return _SpilledItem(file, offset, len(data))


class Spill(Generic[T]):
    """A list on disk, of batches or anything picklable. It holds no buffer and no descriptor."""

    def __init__(self, context: Context, items: Iterable[T] = ()) -> None:
        self._files = context.cached(_SpillFiles, lambda: _SpillFiles(context))
        self._items: deque[_SpilledItem] = deque()
        for item in items:
            self.append(item)

    def __len__(self) -> int:
        return len(self._items)

    def append(self, item: T) -> None:
        try:
            data = pickling.dumps(item)
        except Exception as error:
            raise OutputError(
                f"cannot spill records that cannot be pickled: {format_error(error)}"
            ) from error
        self._items.append(self._files.store(data))

    def __iter__(self) -> Iterator[T]:
        """Give fresh copies of the items, in order, and keep them."""
        for item in list(self._items):
            yield item.load()

    def drain(self) -> Iterator[T]:
        """Give the items in order, freeing their disk space."""
        while self._items:
            yield self._items.popleft().load()


class SpillableQueue:
    """Batches in the order that they came: in memory while the budget allows, then on disk."""

    def __init__(self, context: Context) -> None:
        self._reservation = MemoryReservation(context)
        self._spilled: Spill[Batch] = Spill(context)
        self._in_memory: deque[tuple[Batch, int]] = deque()
        self.records = 0
        # About what all the batches would take in memory.
        self.nbytes = 0

    def append(self, batch: Batch) -> None:
        records = batch.records if isinstance(batch.records, list) else batch.records.compact()
        nbytes = self._reservation.grow(records)
        self._in_memory.append((batch.derive(records), nbytes))
        self.records += len(batch)
        self.nbytes += nbytes
        if self._reservation.is_full():
            self.spill()

    def spill(self) -> None:
        while self._in_memory:
            self._spilled.append(self._in_memory.popleft()[0])
        self._reservation.clear()

    def __iter__(self) -> Iterator[Batch]:
        """Give the batches and keep them. Those in memory are not copies."""
        yield from self._spilled
        yield from [batch for batch, _ in self._in_memory]

    def drain(self) -> Iterator[Batch]:
        """Give the batches, and remove them."""
        if self._spilled:
            # The batches in memory come last. Spill them, so that the reader can use that memory.
            self.spill()
        yield from self._spilled.drain()
        while self._in_memory:
            batch, nbytes = self._in_memory.popleft()
            self._reservation.shrink(batch.records, nbytes)
            yield batch
        self._reservation.clear()
