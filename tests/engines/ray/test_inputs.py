"""How stored records are cut into runs, and batches made even. None of this starts Ray."""

from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowmr.batch import Batch, Location
from flowmr.engines.ray.inputs import divide
from flowmr.engines.ray.object_store import ShuffleBlock
from flowmr.engines.ray.rebatch import rebatch


@settings(derandomize=True)
@given(sizes=st.lists(st.integers(1, 9)), count=st.integers(1, 12), dropped=st.integers(0, 9))
def test_runs_cover_the_records_once_and_in_order(sizes, count, dropped):
    bounds = pairwise(accumulate(sizes, initial=0))
    shuffle_blocks = [
        ShuffleBlock(range(start, stop), stop - start, 0, 0) for start, stop in bounds
    ]
    wanted = max(0, sum(sizes) - dropped)
    runs, records = list(divide(shuffle_blocks, wanted, count)), []
    for run in runs:
        assert run.position == len(records)
        records += [n for each in run.shuffle_blocks for n in each.reference][run.skip :][
            : run.size
        ]
    assert records == list(range(wanted)) and len(runs) <= count


@pytest.mark.parametrize("size", [1, 1_000, 4_096, 10_000])
async def test_even_batches_keep_their_origins_and_come_before_an_error(size):
    async def uneven():
        whole = Batch(list(range(10_000)), lambda row: Location("file", row))
        for start in range(0, len(whole), size):
            yield whole.slice(start, start + size)
        raise KeyError

    batches = []
    with pytest.raises(KeyError):
        async for batch in rebatch(uneven()):
            batches.append(batch)
    assert list(map(len, batches)) == [4_096, 4_096, 1_808]
    assert [n for batch in batches for n in batch.records] == list(range(10_000))
    assert all(batch.origin(77).line == batch.records[77] for batch in batches)
