"""A split that carries its records with it."""

from collections.abc import Iterator
from dataclasses import dataclass

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.io.protocols import Split
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown


@dataclass(frozen=True)
class MemorySplit(Split):
    """Encoded batches. `position` is the first one's place in its flow."""

    blocks: tuple[Block, ...]
    position: int = 0

    @property
    def size(self) -> int:  # type: ignore[override]
        return sum(block.count for block in self.blocks)

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        position = self.position
        for block in self.blocks:
            yield Batch(block.decode().records, rank=position)
            position += block.count

    def __str__(self) -> str:
        return f"records {self.position + 1:,} to {self.position + self.size:,}"


class EmptySplit(Split):
    """A split with no records, for work that only carries news."""

    size = 0

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        return iter(())

    def __str__(self) -> str:
        return "no records"
