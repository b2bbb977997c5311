"""Flows that are built up in loops, and what a finished action leaves in memory."""

import gc
import weakref
from operator import add

import pytest

import flowmr as fm


@pytest.fixture(autouse=True)
def inline():
    with fm.options(engine="inline"):
        yield


def test_a_chain_may_be_longer_than_pythons_stack():
    flow = fm.from_iterable([1, 2, 3])
    for _ in range(400):
        flow = flow.map(str).map(int)
    with fm.options(native=False):
        assert flow.collect() == [1, 2, 3]


def test_a_union_may_be_built_up_in_a_loop():
    flow = fm.from_iterable([])
    for n in range(600):
        flow = flow.union(fm.from_iterable([n]))
    assert flow.take(3) == [0, 1, 2]


def test_a_result_and_a_cache_go_without_the_cycle_collector():
    gc.disable()
    try:
        flow = fm.from_iterable([(1, {2})]).cache()
        result = weakref.ref(flow.collect()[0][1])
        content = weakref.ref(flow._node.content)
        flow = flow.reduce_by_key(add).cache()
        assert flow.count() == 1
        assert (result(), content()) == (None, None)
    finally:
        gc.enable()


def test_many_caches_share_the_memory():
    caches = [fm.from_iterable([bytes(100_000) for _ in range(8)]).cache() for _ in range(4)]
    spilled = []
    with fm.options(memory="8MB"):
        for cache in caches:
            assert cache.count() == 8
            spilled.append(fm.last_run().spilled_bytes)
    assert not spilled[0]
    assert spilled[-1] >= 700_000
