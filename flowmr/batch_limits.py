"""Keeping a batch within `MAX_BATCH_BYTES`, beside one record of any size.

Whatever makes records chooses how many to make next by the size of the last ones, with
`count_fitting`. Whatever already holds too many cuts them with `split_batch`. Both measure
with `extra_bytes`.
"""

from __future__ import annotations

from collections.abc import Iterator

from flowmr.batch import Batch, Records
from flowmr.kernels._native import sample_sizes

MAX_BATCH_BYTES = 8 << 20
# What a maker of records aims for, so that a batch is seldom cut again.
TARGET_BATCH_BYTES = MAX_BATCH_BYTES // 4


def extra_bytes(records: Records) -> int:
    """About what smaller batches would save: all but the first record, and what the rest share."""
    return sample_sizes(records)[1]


def count_fitting(rows: int, nbytes: int) -> int:
    """How many rows to aim for, if `rows` of them have these `extra_bytes`."""
    return max(1, rows * TARGET_BATCH_BYTES // max(nbytes, 1))


def split_batch(batch: Batch) -> Iterator[Batch]:
    """The same rows in order, in batches within the limit. Halving isolates a rare large record."""
    if extra_bytes(batch.records) <= MAX_BATCH_BYTES:
        yield batch
        return
    middle = len(batch) // 2
    yield from split_batch(batch.slice(0, middle))
    yield from split_batch(batch.slice(middle, len(batch)))
