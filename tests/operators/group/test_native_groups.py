"""Groups stay in vectors, and `map_groups` runs on them natively."""

import random
import warnings
from collections import defaultdict
from decimal import Decimal

import pytest
from support.exchanges import LABEL, bag, bind, context_of, shuffle

import flowmr as fm
from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import Vector
from flowmr.operators.group.group_by_key import Cogroup, GroupByKey
from flowmr.operators.group.map_groups import MapGroups
from flowmr.operators.records import BATCH_BYTES

# Memory for many buckets and no spill, and memory for a spill.
SETTINGS = [{"memory": 8 << 20}, {"memory": 600_000}]


def skewed_pairs(count, value_of, seed=0):
    rng = random.Random(seed)
    keys = (rng.choice([0, rng.randrange(9), rng.randrange(900)]) for _ in range(count))
    return [(f"key {key}", value_of(n)) for n, key in enumerate(keys)]


def lists_by_key(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def drain(exchange, context, *sides):
    reducer = exchange.reducer(context)
    for side, pairs in enumerate(sides):
        for start in range(0, len(pairs), 500):
            reducer.add(Batch(Vector.from_list(pairs[start : start + 500]), side=side))
    return list(reducer.drain())


def flatten(batches):
    return [record for batch in batches for record in batch.objects()]


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize(
    "value_of",
    [
        lambda n: (n, f"page {n}"),
        lambda n: {"total": Decimal(n), "tags": ["a"] * (n % 3)},
        lambda n: [n, None, str(n), n / 2][n // 700 % 4],
    ],
)
def test_groups_are_vectors_with_values_in_the_order_of_arrival(value_of, options):
    pairs, context = skewed_pairs(9000, value_of), context_of(**options)
    batches = drain(GroupByKey(LABEL), context, pairs)
    assert all(isinstance(batch.records, Vector) for batch in batches)
    assert bag(flatten(batches)) == bag(lists_by_key(pairs).items())
    assert bool(context.counters.spilled_bytes) <= (options["memory"] < 1 << 20)


@pytest.mark.parametrize("options", SETTINGS)
def test_each_side_of_a_cogroup_keeps_its_typed_columns(options):
    lefts, rights = skewed_pairs(6000, lambda n: {"n": n}), skewed_pairs(5000, str, seed=1)
    batches = drain(Cogroup(LABEL), context_of(**options), lefts, rights)
    left, right = lists_by_key(lefts), lists_by_key(rights)
    assert bag(flatten(batches)) == bag((key, (left[key], right[key])) for key in {*left, *right})
    sides = (side for batch in batches for side in batch.records.children[1].children)
    assert {side.flatten().kind for side in sides} <= {"dict", "str", "none"}


def test_a_batch_is_bounded_where_large_values_come_together():
    pairs = [(n % 3000, "x" * 9000 if n % 3000 < 200 else "") for n in range(9000)]
    batches = drain(GroupByKey(LABEL), context_of(), pairs)
    assert max(batch.records.nbytes for batch in batches) <= BATCH_BYTES


def first_and_rest(key, values):
    first = next(values)
    yield key, first, sum(1 for _ in values), list(values)


def positive_gaps(key, values):
    last = None
    for value in values:
        if last is not None and value > last:
            yield key, value - last
        last = value


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("function", [first_and_rest, positive_gaps, lambda k, v: [max(v)]])
@pytest.mark.parametrize("sort_by", [None, lambda n: n % 7])
def test_map_groups_runs_natively_and_sorts_stably(function, sort_by, options):
    pairs, context = skewed_pairs(9000, int), context_of(**options)
    exchange = MapGroups(LABEL, bind(function), sort_by and bind(sort_by))
    groups = lists_by_key(pairs)
    expected = [
        record
        for key, values in groups.items()
        for record in function(key, iter(sorted(values, key=sort_by)))
    ]
    assert bag(flatten(drain(exchange, context, pairs))) == bag(expected)
    assert context.counters.python_calls == 0


def test_a_group_too_large_streams_through_python_and_says_so():
    context = context_of(memory=100_000)
    pairs = [("hot", n) for n in range(9000)] + [("cold", 1)]
    exchange = MapGroups(LABEL, bind(lambda key, values: [(key, sum(values))]))
    assert dict(flatten(drain(exchange, context, pairs))) == {"hot": sum(range(9000)), "cold": 1}
    assert (context.counters.native_calls, context.counters.python_calls) == (1, 1)
    assert "too large" in str(context.counters.fallbacks)


@pytest.mark.parametrize("function", [lambda k, v: [len(v)], lambda k, v: [v[0]]])
def test_values_are_an_iterator_natively_too(function):
    with pytest.raises(StepError) as raised:
        shuffle(MapGroups(LABEL, bind(function)), [("a", 1)] * 30)
    assert raised.value.record == "a"
    assert isinstance(raised.value.__cause__, TypeError)


def test_a_group_that_falls_back_runs_and_counts_once():
    def total(key, values):
        fm.increment("groups")
        yield key, sum(values) << (70 if key == 3 else 0)
        if key == 4:
            print(end="")

    pairs = [(n % 6, 1) for n in range(60)]
    with fm.options(engine="inline"):
        results = fm.from_iterable(pairs).map_groups(total).collect()
    assert dict(results) == {key: 10 << (70 if key == 3 else 0) for key in range(6)}
    assert fm.last_run().counters == {"groups": 6}


def test_a_million_values_in_one_group_run_natively():
    context = context_of(memory=4 << 30)
    exchange = MapGroups(LABEL, bind(lambda key, rows: [sum(row["n"] for row in rows)]))
    reducer, rows = exchange.reducer(context), Vector.from_list([(0, {"n": 1})] * 10_000)
    for _ in range(100):
        reducer.add(Batch(rows))
    assert flatten(reducer.drain()) == [1_000_000]
    assert context.counters.python_calls == 0


def test_explain_says_how_the_function_runs():
    def explain(function):
        return MapGroups(LABEL, bind(function)).explain(Options())

    assert "[native; a group too large" in explain(positive_gaps)
    assert "[Python: line " in explain(lambda key, values: [print(key)])


def test_reducers_that_take_turns_do_not_share_a_generators_state():
    class Tagger:
        def tag(self, key, values):
            self.key = key
            for value in values:
                yield self.key, value

    pairs = [(number % 40, number) for number in range(400)]
    with fm.options(engine="inline", reducers=4):
        assert sorted(fm.from_iterable(pairs).map_groups(Tagger().tag).collect()) == sorted(pairs)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    ("function", "phrase"),
    [
        (lambda key, values: {"key": key, "total": sum(values)}, "a dict, so each of its keys"),
        (lambda key, values: f"{key}!", "a str, so each of its characters"),
        (lambda key, values: (key, sum(values)), "a tuple, so each of its items"),
    ],
)
def test_a_record_that_is_returned_brings_advice_to_yield_it(function, phrase, native):
    pairs = fm.from_iterable([("ann", 1), ("ann", 2)])
    with fm.options(engine="inline", native=native):
        with pytest.warns(RuntimeWarning, match=f"map_groups.* returned {phrase}.*`yield` it"):
            assert pairs.map_groups(function).collect() == list(function("ann", [1, 2]))
        with warnings.catch_warnings(action="error"):
            assert pairs.map_groups(lambda key, values: tuple(sorted(values))).collect() == [1, 2]
            assert pairs.map_groups(lambda *group: [function(*group)]).count() == 1
