"""A table stands for the rows that it was given, by keeping a little for each key.

The pairs that a table gives can be added to another, in any order and grouping, with the same
results. That one law serves the shuffle, spills and checkpoints alike.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import Protocol

from flowmr.batch import Batch, Records
from flowmr.kernels._native import KeyTable, Vector

# The batches that keyed operators make keep to these, as far as they can.
BATCH_ROWS = 1 << 15
BATCH_BYTES = 1 << 20


class AggregateTable(Protocol):
    def __len__(self) -> int:
        """About the number of keys."""

    def add(self, batch: Batch) -> None: ...

    def alone(self, batch: Batch) -> Batch:
        """The pairs that tables would give if each row were added to an empty one."""

    def pairs(self) -> Iterator[Batch]:
        """Give what the table holds, and keep it."""

    def results(self) -> Iterator[Batch]:
        """Give the verb's record for each key. This spends the table."""

    def weigh(self) -> tuple[int, int]:
        """The bytes of native state, and an estimate of the bytes of Python state."""


def new_key_table() -> KeyTable:
    """Each has a seed of its own, so that no input can be made to collide in it."""
    return KeyTable(os.urandom(16))


def rebatched(parts: Iterable[Records]) -> Iterator[Records]:
    """The same rows in order, with small vectors joined where their shapes allow."""
    run: list[Vector] = []
    rows = size = 0
    for part in filter(None, parts):
        if isinstance(part, list) or rows + len(part) > BATCH_ROWS or size > BATCH_BYTES:
            yield from _joined(run)
            run, rows, size = [], 0, 0
        if isinstance(part, list):
            yield part
        else:
            run.append(part)
            rows, size = rows + len(part), size + part.nbytes
    yield from _joined(run)


def _joined(run: list[Vector]) -> list[Vector]:
    whole = Vector.concat(run) if run else None
    return [whole] if whole else run
