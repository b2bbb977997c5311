"""A table stands for the rows that it was given, by keeping a little for each key.

The pairs that a table gives can be added to another, in any order and grouping, with the same
results. That one law serves the shuffle, spills and checkpoints alike.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from flowmr.batch import Records
from flowmr.kernels._native import Vector

# The batches that keyed operators make keep to these, as far as they can.
BATCH_ROWS = 1 << 15
BATCH_BYTES = 1 << 20


def objects(records: Records) -> list[Any]:
    return records if isinstance(records, list) else records.to_list()


def vectorise(records: Records) -> Records:
    """The records as a vector, if they fit one."""
    return (isinstance(records, list) and Vector.from_list(records)) or records


def taken(records: Records, rows: Records) -> Records:
    if isinstance(records, Vector):
        return records.take(rows)
    return list(map(records.__getitem__, objects(rows)))


def repeated(value: int | None, like: Records) -> Records:
    """`value` for each row of `like`, and in the same form."""
    return (isinstance(like, Vector) and Vector.constant(value, len(like))) or [value] * len(like)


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
