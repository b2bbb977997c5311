import itertools
import random
import threading

import pytest

import flowmr as fm
from flowmr import Window


@pytest.fixture(
    autouse=True,
    params=[
        {"engine": "inline", "mappers": 3, "reducers": 2, "chunk_size": 300, "native": False},
        {"parallelism": 2, "reducers": 3, "chunk_size": 2000},
    ],
    ids=["inline", "workers"],
)
def any_options(request):
    with fm.options(**request.param):
        yield


def history(state, value):
    """Depends on the order of the values, and forgets at each seventh."""
    state = ((state or 0) * 31 + value) % 1009
    return None if value % 7 == 0 else state, state


def plain(pairs, function):
    states = {}
    for key, value in pairs:
        states[key], output = function(states.get(key), value)
        yield key, output


def pairs(count=3000):
    rng = random.Random(0)
    return [(rng.choice(["a", "b", 1, 1.0, None, ("x", 2)]), n) for n in range(count)]


def test_each_key_of_a_list_sees_its_values_in_order():
    found = fm.from_iterable(pairs()).map_with_state(history).collect()
    expected = list(plain(pairs(), history))
    for key in dict(expected):
        assert [v for k, v in found if k == key] == [v for k, v in expected if k == key]


def test_a_live_flow_keeps_its_whole_order():
    found = fm.from_iterable(iter(pairs())).map_with_state(history).collect()
    assert found == list(plain(pairs(), history))


@pytest.mark.parametrize("source", [list, iter])
def test_all_nans_share_one_state(source):
    nans = source([(float("nan"), 1), (float("nan"), 1)])
    flow = fm.from_iterable(nans).map_with_state(lambda n, one: ((n or 0) + one,) * 2)
    assert flow.values().collect() == [1, 2]


def test_outputs_come_while_the_source_waits():
    gate = threading.Event()

    def source():
        yield "a", 1
        assert gate.wait(60)
        yield "a", 2

    results = iter(fm.from_iterable(source()).map_with_state(history))
    assert next(results) == ("a", 1)
    gate.set()
    assert list(results) == [("a", 33)]


def test_windows_after_it_lose_nothing_and_windows_before_it_still_close():
    ticks = fm.from_iterable((n % 5, n) for n in itertools.count())
    flow = (
        ticks.map_with_state(lambda state, n: (n, n))
        .window(50, time=lambda n: n)
        .map_with_state(lambda state, n: (None, 1))
        .count_by_key()
    )
    assert set(flow.take(10)) == {((k, Window(n, n + 50)), 10) for k in range(5) for n in (0, 50)}


@pytest.mark.parametrize("source", [list, iter])
def test_a_result_that_is_no_pair_is_refused(source):
    flow = fm.from_iterable(source([("k", 1)])).map_with_state(lambda state, value: "ab")
    with pytest.raises(fm.StepError, match=r"must return \(state, output\)"):
        flow.collect()


def test_live_states_that_outgrow_the_memory_are_refused():
    endless = fm.from_iterable((n, n) for n in range(400_000))
    flow = endless.map_with_state(lambda _, n: (f"{n:1000}", n))
    with fm.options(memory="8MB", chunk_size="1MB"), pytest.raises(fm.StepError, match="not spill"):
        flow.count()
