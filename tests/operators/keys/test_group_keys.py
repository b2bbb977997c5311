from itertools import permutations

import pytest

from flowmr.kernels._native import Vector
from flowmr.operators.keys.group_keys import GroupKeys
from flowmr.operators.records import BATCH_BYTES, objects

TEXTS = [(filler * size)[:size] for filler in ("a", "\0", "ÿ", "a😀") for size in range(40)]
BATCHES = [TEXTS, [1, -(2**63), -1], [True, False], [None, "b"], ["a", "c"]]


def assert_keys_are_kept(batches):
    keys = GroupKeys()
    for batch in batches:
        keys.insert(Vector.from_list(batch))
    expected = list(dict.fromkeys(key for batch in batches for key in batch))
    assert repr(objects(keys.to_records())) == repr(expected)
    found = []
    for start, batch in keys.batches(0):
        assert start == len(found)
        assert batch.nbytes < 2 * BATCH_BYTES
        found += objects(batch)
    assert repr(found) == repr(expected)


def test_each_key_is_kept_as_it_first_came():
    for batches in permutations(BATCHES):
        assert_keys_are_kept(batches)


@pytest.mark.parametrize(
    ("key_of", "count"), [(int, 70_000), (str, 70_000), ("{:9999}".format, 300)]
)
def test_many_keys_come_back_in_bounded_batches(key_of, count):
    assert_keys_are_kept([list(map(key_of, range(count)))])
