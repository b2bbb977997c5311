"""Sorting more rows than fit in memory: sorted runs go to disk, and are merged a few at a time.

A run is a series of blocks of about one size, and a merge holds two blocks of each run. So memory
depends on the budget alone, and never on how many rows there are, or how many of them tie.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, islice

from flowmr.operators.context import Context
from flowmr.operators.memory.budget import MemoryReservation
from flowmr.operators.memory.spill import Spill
from flowmr.operators.records import objects, shape_of
from flowmr.operators.sort.key_order import SortOrder
from flowmr.operators.sort.rows import SortRows

_FAN_IN = 64
_SMALLEST_BLOCK, _LARGEST_BLOCK = 16 << 10, 512 << 10
# A merge may use the budget divided by this. For each run it holds two blocks, and a sorted copy.
_MERGE_DIVISOR = 4
# Each block repeats its columns, or its dicts' keys. So it is at least this many times their size.
_BLOCK_PER_SHAPE = 2
_BLOCKS_READ_AHEAD = 2
_BLOCKS_RESERVED = 2 * _BLOCKS_READ_AHEAD
# What sorting needs for each row, beyond the row: the joined columns, and two arrays of entries.
SORTING_BYTES = 56
# The most shapes of vector that are sorted natively at once. Others are sorted as Python objects.
MAX_SHAPES = 8


def choose_block_bytes(context: Context) -> int:
    fitting = context.memory // (_MERGE_DIVISOR * _FAN_IN * _BLOCKS_RESERVED)
    return min(max(fitting, _SMALLEST_BLOCK), _LARGEST_BLOCK)


class Sorter:
    """Takes rows whose ranks all differ, and gives them back in order."""

    def __init__(self, order: SortOrder, context: Context) -> None:
        self._order = order
        self._context = context
        self._reservation = MemoryReservation(context)
        self._merge_memory = context.memory // _MERGE_DIVISOR
        self._block_bytes = self._largest_block = choose_block_bytes(context)
        # Joining two shapes would make mixed columns, so each shape is sorted by itself.
        self._unsorted: defaultdict[Hashable, list[SortRows]] = defaultdict(list)
        self._runs: deque[Spill[SortRows]] = deque()

    def add(self, rows: SortRows) -> None:
        rows = self._copy_for_sorting(rows)
        self._block_bytes = max(self._block_bytes, _BLOCK_PER_SHAPE * rows.shape_bytes())
        self._largest_block = max(self._largest_block, self._block_bytes)
        self._unsorted[_shapes(rows)].append(rows)
        for column in rows.columns:
            self._reservation.grow(column)
        self._reservation.native += SORTING_BYTES * len(rows)
        if self._reservation.is_full():
            self._spill()

    def __iter__(self) -> Iterator[SortRows]:
        """Give all the rows, in no order, and keep them."""
        return chain(*self._runs, *self._unsorted.values())

    def drain(self) -> Iterator[SortRows]:
        """Give the rows in order, a block at a time."""
        if self._runs:
            self._spill()
            while len(self._runs) > (fan_in := self._fan_in()):
                # The last of these merges takes no more runs than it must.
                count = min(fan_in, len(self._runs) - fan_in + 1)
                self._runs.append(Spill(self._context, self._merge_runs(count)))
            yield from self._merge_runs(len(self._runs))
        else:
            yield from self._sort_in_memory()
        self._reservation.clear()

    def _copy_for_sorting(self, rows: SortRows) -> SortRows:
        """Copy rows to memory of their own, in the form that they will be sorted in."""
        if len(self._unsorted) >= MAX_SHAPES and _shapes(rows) not in self._unsorted:
            return SortRows(map(objects, rows.columns))
        if not rows.native_columns():
            ranks, keys, *records = rows.columns
            rows = SortRows((objects(ranks), objects(keys), *records))
        return rows.compact()

    def _spill(self) -> None:
        if self._unsorted:
            self._runs.append(Spill(self._context, self._sort_in_memory()))
        self._reservation.clear()

    def _fan_in(self) -> int:
        room = max(self._merge_memory, _FAN_IN * _SMALLEST_BLOCK)
        return min(max(room // (self._largest_block * _BLOCKS_RESERVED), 2), _FAN_IN)

    def _merge_runs(self, count: int) -> Iterator[SortRows]:
        self._reservation.native = count * self._largest_block * _BLOCKS_RESERVED
        return self._merge([self._runs.popleft().drain() for _ in range(count)])

    def _sort_in_memory(self) -> Iterator[SortRows]:
        groups = [self._unsorted.pop(shapes) for shapes in list(self._unsorted)]
        return self._merge([self._sort(group) for group in groups])

    def _merge(self, runs: list[Iterator[SortRows]]) -> Iterator[SortRows]:
        """Merge in rounds. Each sorts the rows in memory up to the lowest of the runs' last rows.

        No unread row can go before that one.
        """
        if len(runs) == 1:
            yield from runs[0]
            return
        cursors = [_RunCursor(run) for run in runs]
        while cursors := [cursor for cursor in cursors if cursor.fill()]:
            last_rows = SortRows.concat([cursor.last for cursor in cursors])
            lowest = self._order.argsort(last_rows)[0]
            bound = cursors[lowest].last
            parts = cursors[lowest].take_all()
            for cursor in cursors:
                parts += cursor.take_before(bound, self._order)
            yield from self._sort(parts)

    def _sort(self, parts: list[SortRows]) -> Iterator[SortRows]:
        """The rows of `parts`, which is emptied, as sorted blocks."""
        rows = SortRows.concat(parts)
        nbytes = sum(part.estimate_bytes() for part in parts)
        parts.clear()
        numbers = self._order.argsort(rows)
        size = max(len(rows) * self._block_bytes // nbytes, 1)
        for start in range(0, len(rows), size):
            yield from self._split_if_large(rows.take(numbers, start, start + size))

    def _split_if_large(self, block: SortRows) -> Iterable[SortRows]:
        """Cut a block again where sorting has brought large records together."""
        nbytes, half = block.estimate_bytes(), len(block) // 2
        if nbytes <= 2 * self._block_bytes:
            return [block]
        if not half:
            self._largest_block = max(self._largest_block, nbytes)
            return [block]
        halves = block.slice(0, half), block.slice(half, len(block))
        return [piece for each in halves for piece in self._split_if_large(each)]


class _RunCursor:
    """The blocks of one run that a merge has read and not yet used."""

    last: SortRows

    def __init__(self, run: Iterator[SortRows]) -> None:
        self._run = run
        self._blocks: deque[SortRows] = deque()

    def fill(self) -> bool:
        """Read ahead. False if the run has ended."""
        for block in islice(self._run, _BLOCKS_READ_AHEAD - len(self._blocks)):
            self._blocks.append(block)
            self.last = block.slice(len(block) - 1, len(block))
        return bool(self._blocks)

    def take_all(self) -> list[SortRows]:
        blocks = list(self._blocks)
        self._blocks.clear()
        return blocks

    def take_before(self, bound: SortRows, order: SortOrder) -> Iterator[SortRows]:
        while self._blocks and (count := order.search(self._blocks[0], bound)[0]):
            block = self._blocks.popleft()
            if count < len(block):
                self._blocks.appendleft(block.slice(count, len(block)))
                yield block.slice(0, count)
                return
            yield block


def _shapes(rows: SortRows) -> Hashable:
    return tuple(map(shape_of, rows.columns))
