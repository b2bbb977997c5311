"""A mapper's batches are joined before routing, so messages do not shrink as reducers are added."""

import random

import pytest

from flowmr.batch import POSITION_BITS, Batch, Location
from flowmr.config.options import Options
from flowmr.kernels._native import Vector, count_from
from flowmr.operators.memory.shuffle_buffer import ShuffleBuffer


def pass_through(buffer, batches):
    return [ready for batch in batches for ready in buffer.add(batch)] + buffer.flush()


def numbers(batches, rows):
    return [Batch(count_from(n * rows, rows)) for n in range(batches)]


@pytest.mark.parametrize("reducers", [2, 16, 64])
def test_each_reducers_share_of_a_batch_is_large_however_many_they_are(reducers):
    *full, _ = pass_through(ShuffleBuffer(Options(), reducers), numbers(200, 8192))
    assert full and all(8192 <= len(batch) / reducers <= 16384 for batch in full)


def test_the_buffers_of_all_the_mappers_take_a_small_part_of_memory():
    options = Options(memory=256 << 20, mappers=8)
    joined = pass_through(ShuffleBuffer(options, 1000), numbers(40, 50_000))
    assert max(batch.records.nbytes for batch in joined) * 8 <= options.memory / 16


def test_rows_keep_their_order_type_and_origin():
    rng, batches = random.Random(1), []
    for n in range(300):
        rows = [rng.choice([1, 1.0, "one", (1, None), None])] * rng.randrange(1, 9)
        records = rng.choice([rows, Vector.from_list(rows)])
        batches.append(Batch(records, lambda row, n=n: Location(f"file {n}", row)))
    joined = pass_through(ShuffleBuffer(Options(), 8), batches)

    def describe(batches):
        return [(repr(x), b.origin(row)) for b in batches for row, x in enumerate(b.objects())]

    assert len(joined) < len(batches)
    assert describe(joined) == describe(batches)


def test_by_split_the_rank_of_a_batch_names_the_split_of_all_its_rows():
    batches = [Batch([split], rank=split << POSITION_BITS) for split in (0, 0, 1, 0, 2, 2)]
    joined = pass_through(ShuffleBuffer(Options(), 8, by_split=True), batches)
    splits = [(batch.rank >> POSITION_BITS, batch.records) for batch in joined]
    assert splits == [(0, [0, 0]), (1, [1]), (0, [0]), (2, [2, 2])]
