"""`group_by_key`, `cogroup` and `map_groups`, run by hand, against a dict of lists."""

import math
import pickle
import random
import tracemalloc
from collections import defaultdict
from datetime import date
from decimal import Decimal
from itertools import count, islice

import pytest

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.group.group_by_key import Cogroup, GroupByKey
from flowmr.operators.group.map_groups import MapGroups

LABEL = Label("grouping")
SETTINGS = [
    {},
    {"native": False},
    {"memory": 200_000},
    {"memory": 200_000, "native": False},
    {"memory": 200_000, "restore": True},
]
KEYS = [
    *("a", "", "é😀", "\ud800", None, 1, 1.0, True, Decimal(1), 0.0, -0.0, 2.5, 2**70, b"a"),
    *((), ("x", None), ("x", 1), ("x", 1.0), frozenset({1}), date(2020, 1, 1)),
]


def run(exchange, *sides, restore=False, **options):
    context = Context(Options(**options))
    route, reducers = exchange.route(context), [exchange.reducer(context) for _ in range(2)]
    for side, pairs in enumerate(sides):
        combiner = exchange.combiner(context, side)
        for start in range(0, len(pairs), 100):
            part = pairs[start : start + 100]
            records = (Vector.from_list(part) if start % 200 else None) or part
            for batch in combiner.add(Batch(records)):
                for partition, routed in route(batch, len(reducers)):
                    reducers[partition].add(routed)
    if restore:
        saved = [pickle.dumps(list(reducer.save())) for reducer in reducers]
        reducers = [exchange.reducer(context) for _ in saved]
        for reducer, batches in zip(reducers, saved, strict=True):
            for batch in pickle.loads(batches):
                reducer.add(batch)
    return [record for each in reducers for batch in each.drain() for record in batch.objects()]


def map_groups(function, sort_by=None):
    return MapGroups(
        LABEL, Function.bind(function, LABEL), sort_by and Function.bind(sort_by, LABEL)
    )


def awkward_pairs(seed):
    """Stretches of one key, which make vectors, and of all keys, which do not."""
    rng = random.Random(seed)
    keys = [key for key in KEYS for _ in range(200)] + rng.choices(KEYS, k=500)
    keys += rng.choices(range(300), k=900)
    return [(key, rng.randrange(10**6)) for key in keys]


def lists_by_key(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return defaultdict(list, {key: sorted(values) for key, values in groups.items()})


@pytest.mark.parametrize("options", SETTINGS)
def test_groups_are_those_that_a_dict_makes(options):
    pairs = awkward_pairs(0)
    groups = run(GroupByKey(LABEL), pairs, **options)
    assert {key: sorted(values) for key, values in groups} == lists_by_key(pairs)
    assert len(groups) == len(lists_by_key(pairs))


@pytest.mark.parametrize("options", SETTINGS)
def test_all_nans_are_one_key(options):
    [(key, values)] = run(GroupByKey(LABEL), [(float("nan"), n) for n in range(3000)], **options)
    assert math.isnan(key)
    assert sorted(values) == list(range(3000))


@pytest.mark.parametrize("options", SETTINGS)
def test_cogroup_keeps_the_sides_apart(options):
    lefts, rights = awkward_pairs(1)[600:], awkward_pairs(2)[:2000]
    left, right = lists_by_key(lefts), lists_by_key(rights)
    groups = run(Cogroup(LABEL), lefts, rights, **options)
    expected = {key: (left[key], right[key]) for key in {*left, *right}}
    assert {key: (sorted(a), sorted(b)) for key, (a, b) in groups} == expected
    assert len(groups) == len(expected)


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("sort_by", [lambda n: n, lambda n: Decimal(n), lambda n: (n // 9, n % 9)])
def test_values_come_in_the_order_asked_for(sort_by, options):
    pairs = awkward_pairs(3)
    exchange = map_groups(lambda key, values: [(key, list(values))], sort_by)
    assert dict(run(exchange, pairs, **options)) == lists_by_key(pairs)


@pytest.mark.parametrize("options", SETTINGS)
def test_a_function_need_not_read_all_its_values(options):
    pairs = [(n % 5, -n) for n in range(9000)]
    exchange = map_groups(lambda key, values: islice(values, 2), lambda value: value)
    assert sorted(run(exchange, pairs, **options)) == list(range(-8999, -8989))


@pytest.mark.parametrize("make", [str, bytes])
def test_one_key_with_ten_times_the_memory_stays_within_it(make):
    memory, filler = 2 << 20, make(1) * 4000
    exchange = map_groups(lambda key, values: [sum(n for n, _ in values)], lambda value: -value[0])
    context = Context(Options(memory=memory))
    combiner, reducer = exchange.combiner(context, 0), exchange.reducer(context)
    tracemalloc.start()
    try:
        for start in range(0, 5500, 20):
            pairs = [("hot", (n, filler + make(1))) for n in range(start, start + 20)]
            reducer.add(*combiner.add(Batch(pairs)))
        assert [batch.objects() for batch in reducer.drain()] == [[sum(range(5500))]]
        assert tracemalloc.get_traced_memory()[1] < 2 * memory
    finally:
        tracemalloc.stop()


def test_endless_output_comes_in_bounded_batches():
    reducer = map_groups(lambda key, values: count()).reducer(Context(Options()))
    reducer.add(Batch([("a", 1)]))
    assert max(map(len, islice(reducer.drain(), 20))) <= 4096


@pytest.mark.parametrize("exchange", [GroupByKey(LABEL), Cogroup(LABEL)])
def test_a_group_past_the_limit_points_to_map_groups(exchange):
    with pytest.raises(StepError, match=r"(?s)'hot'.*map_groups"):
        run(exchange, [("hot", f"{n:100}") for n in range(3000)], memory=100_000)


def exhaust(key, values):
    while True:
        yield next(values)


@pytest.mark.parametrize(
    "function", [lambda key, values: next(iter(())), exhaust, lambda key, values: None]
)
def test_a_function_that_fails_is_a_step_error_with_the_key(function):
    with pytest.raises(StepError) as raised:
        run(map_groups(function), [("a", 1)])
    assert raised.value.record == "a"


def test_a_function_cannot_hide_a_failure_to_sort_its_values():
    def forgiving(key, values):
        try:
            return [sum(1 for _ in values)]
        except Exception:
            return [0]

    pairs = [("a", (n, "text" if n == 4000 else 0)) for n in range(5000)] + [("a", (4000, 0))]
    with pytest.raises(StepError, match="comparable"):
        run(map_groups(forgiving, lambda value: value), pairs, memory=400_000)


def test_values_kept_past_their_call_are_never_silently_short():
    [values] = run(map_groups(lambda key, values: [values]), [("a", 1)] * 5000, memory=100_000)
    with pytest.raises(RuntimeError, match=r"list\(values\)"):
        list(values)


@pytest.mark.parametrize(("record", "advice"), [("US", "pair"), (([1], 2), "tuple")])
def test_bad_pairs_and_keys_are_refused(record, advice):
    with pytest.raises(StepError, match=advice):
        run(GroupByKey(LABEL), [record])
