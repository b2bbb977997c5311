"""Splits that are not tied to one kind of source."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from flowmr.batch import Batch
from flowmr.io.protocols import Split
from flowmr.operators.context import Context
from flowmr.operators.storage.stored_block import AnyBlock, StoredBlock
from flowmr.pushdown import Pushdown
from flowmr.structs import struct


@struct(frozen=True)
class MemorySplit(Split):
    """Encoded batches, or where they are stored. `position` counts the flow's earlier records."""

    blocks: tuple[AnyBlock, ...]
    position: int = 0

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return sum(block.count for block in self.blocks)

    def __reduce__(self) -> tuple[Any, ...]:
        # A split names hundreds of blocks, and the driver pickles plain tuples many times faster.
        rows = [each[:] if isinstance(each, StoredBlock) else each for each in self.blocks]
        return _load_memory_split, (rows, self.position)

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        position = self.position
        for block in self.blocks:
            yield Batch(block.decode().records, rank=position)
            position += block.count

    def __str__(self) -> str:
        return f"records {self.position + 1:,} to {self.position + self.size:,}"


def _load_memory_split(rows: list[Any], position: int) -> MemorySplit:
    blocks = (StoredBlock(*each) if isinstance(each, tuple) else each for each in rows)
    return MemorySplit(tuple(blocks), position)


@struct()
class CombinedSplit(Split):
    """Small files, read one after another as one piece of work."""

    splits: list[Split]

    def __post_init__(self) -> None:
        self.size = sum(split.size for split in self.splits)

    def __str__(self) -> str:
        return f"{len(self.splits):,} files, from {self.splits[0]} to {self.splits[-1]}"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        for split in self.splits:
            yield from split.batches(context, pushdown)

    async def load(self) -> Split:
        return CombinedSplit([await split.load() for split in self.splits])


def combine_splits(splits: list[Split]) -> Split | None:
    return CombinedSplit(splits) if len(splits) > 1 else next(iter(splits), None)


@struct()
class ComputedSplit(Split):
    """Records that a picklable function makes, in the worker, from the data that it holds."""

    size: int
    # What the records are. Messages show it after `size`, as in "12 outputs of map_with_state".
    description: str
    compute: Callable[[Context], Iterator[Batch]]

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        return self.compute(context)

    def __str__(self) -> str:
        return f"{self.size:,} {self.description}"


class EmptySplit(Split):
    """A split with no records, for a task that only carries a watermark or a position."""

    size = 0

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        return iter(())

    def __str__(self) -> str:
        return "no records"
