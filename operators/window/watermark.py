"""The watermark of a live `window`. The driver tracks it between the two halves in `assign.py`.

Batches with timestamps pass the tracker in the flow's order, undecoded. For each, it notes which
windows the earlier batches have closed, so whether a record is late depends on record order alone.
A record keeps its file's name, but loses its line number, which would take a second read to find.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from flowmr.batch import Batch, Location
from flowmr.block import Block
from flowmr.kernels._native import greatest_int
from flowmr.operators.context import Context
from flowmr.operators.protocols import Operator
from flowmr.operators.sync_core import Stateless, SyncCollector
from flowmr.operators.window.assign import NONE_CLOSED, WindowAssigner, window_steps_of
from flowmr.operators.window.grid import Grid


class TimedBlock(NamedTuple):
    """A batch of timestamped pairs.

    `closes` is the highest window that it closes, and `enters` the highest that it has a record in.
    """

    block: Block
    closes: int
    enters: int
    file_name: str | None = None

    def batch(self) -> Batch:
        location = Location(self.file_name, None) if self.file_name else None
        return Batch(self.block.decode().records, lambda row: location)


@dataclass(frozen=True)
class TimedBlockCollector(SyncCollector):
    grid: Grid

    def operator(self, context: Context, partition: int | None) -> Operator[TimedBlock]:
        def encode(batch: Batch) -> list[TimedBlock]:
            _, last, due, _ = window_steps_of(batch)
            closes = greatest_int(due) - self.grid.width
            return [TimedBlock(Block.of(batch), closes, greatest_int(last))]

        return Stateless(encode)


class WatermarkTracker:
    """Follows the highest window that is `closed`, and the highest that a record has `entered`."""

    def __init__(self, grid: Grid, closed: int = NONE_CLOSED, entered: int = NONE_CLOSED) -> None:
        self._grid, self.closed, self.entered = grid, closed, entered
        self._pending: list[tuple[TimedBlock, int]] = []
        self.pending_bytes = 0

    @property
    def watermark(self) -> float:
        return self._grid.bounds()(self.closed).end

    def add(self, timed: TimedBlock) -> None:
        self._pending.append((timed, self.closed))
        self.pending_bytes += len(timed.block.data)
        self.closed = max(self.closed, timed.closes)
        self.entered = max(self.entered, timed.enters)

    def close_all(self) -> bool:
        """Close every window that has a record. False if none was open."""
        any_open, self.closed = self.entered > self.closed, max(self.closed, self.entered)
        return any_open

    def take(self) -> list[tuple[TimedBlock, int]]:
        """The blocks since the last call, each with the highest window closed before it."""
        taken, self._pending, self.pending_bytes = self._pending, [], 0
        return taken


def assign_blocks(
    grid: Grid, blocks: list[tuple[TimedBlock, int]], context: Context
) -> Iterator[Batch]:
    """Assign the pairs in `blocks`, which come from `WatermarkTracker.take`, to their windows."""
    # Keyed by the grid's repr, since a grid of ints can equal a grid of floats.
    key = WindowAssigner, repr(grid)
    if key not in context.shared:
        context.shared[key] = WindowAssigner(grid)
    for timed, closed in blocks:
        yield from context.shared[key].assign(timed.batch(), closed, context)
