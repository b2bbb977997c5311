"""With many reducers, batches are joined and divided again. Results that go by rank still hold."""

import random
from operator import itemgetter

import pytest

import flowmr as fm

ROWS = 120_000


@pytest.fixture(autouse=True)
def wide():
    with fm.options(parallelism=2, reducers=24):
        yield


@pytest.fixture(params=["spread", "one hot key"])
def pairs(request):
    rng, hot = random.Random(1), 0.9 * (request.param != "spread")
    return [(0 if rng.random() < hot else rng.randrange(5000), n) for n in range(ROWS)]


def test_a_sort_keeps_ties_in_order(pairs):
    ordered = fm.from_iterable(pairs).sort_by(lambda pair: pair[0]).collect()
    assert ordered == sorted(pairs, key=itemgetter(0))


def test_each_keys_values_reach_its_state_in_order(pairs):
    steps = fm.from_iterable(pairs).map_with_state(lambda last, n: (n, (last, n))).collect()
    latest, expected = {}, set()
    for key, n in pairs:
        expected.add((key, (latest.get(key), n)))
        latest[key] = n
    assert len(steps) == ROWS and set(steps) == expected
