"""`sort_by`'s two exchanges, run by hand, against `sorted`."""

import math
import pickle
import random
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from flowmr.batch import POSITION_BITS, Batch
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.memory.materialize import Materialize
from flowmr.operators.sort.exchange import SortBy

LABEL = Label("sort_by")
SETTINGS = [{}, {"native": False}, {"memory": 60_000}, {"memory": 60_000, "native": False}]


def batches_of(records, size):
    """Vectors and lists by turns, each from a split of its own, out of order."""
    batches = []
    for split, start in enumerate(range(0, len(records), size)):
        part = records[start : start + size]
        vector = Vector.from_list(part) if split % 2 else None
        batches.append(Batch(vector or part, rank=split << POSITION_BITS))
    random.Random(0).shuffle(batches)
    return batches


def restored(exchange, reducer, context):
    fresh = exchange.reducer(context)
    for batch in reducer.save():
        fresh.add(pickle.loads(pickle.dumps(batch)))
    return fresh


def sort_in_ranges(records, key=None, *, reverse=False, size=100, restore=False, **options):
    context = Context(Options(**options))
    sort = SortBy(LABEL, key and Function.bind(key, LABEL), reverse)
    materialize = sort.materialize()
    combiner, stores = (
        materialize.combiner(context, 0),
        [materialize.reducer(context) for _ in range(2)],
    )
    for turn, batch in enumerate(batches_of(records, size)):
        for prepared in combiner.add(batch):
            stores[turn % 3 == 0].add(prepared)

    ranges = pickle.loads(pickle.dumps(sort.ranges([each.summary() for each in stores])))
    route, reducers = ranges.route(context), [ranges.reducer(context) for _ in range(3)]
    for store in stores:
        for batch in store.drain():
            for partition, part in route(Batch(batch.records), len(reducers)):
                reducers[partition].add(part)
    if restore:
        reducers = [restored(ranges, each, context) for each in reducers]
    return [[record for batch in each.drain() for record in batch.objects()] for each in reducers]


def sort(*arguments, **options):
    return [record for partition in sort_in_ranges(*arguments, **options) for record in partition]


@dataclass
class Parcel:
    """Equal by both fields, but ordered by one."""

    weight: int
    serial: int

    def __lt__(self, other):
        return self.weight < other.weight


KEYS = {
    "int": lambda rng: rng.randint(-50, 50),
    "huge int": lambda rng: rng.choice([1, 1, 1, 2**70]) * rng.randint(-5, 5),
    "mixed numbers": lambda rng: rng.choice([0, 0.0, -0.0, False, 1, 1.0, True, 2.5, -math.inf]),
    "str": lambda rng: "".join(rng.choices("a\0é😀\uffff", k=rng.randint(0, 4))),
    "surrogate": lambda rng: "\ud800" if rng.random() < 0.004 else rng.choice("aé\uffff😀"),
    "rare float": lambda rng: 2.5 if rng.random() < 0.004 else rng.randint(0, 5),
    "tuple": lambda rng: (rng.choice("abc"), rng.randint(0, 3) / 2),
    "ragged": lambda rng: tuple(rng.choices(range(3), k=rng.randint(0, 3))),
    "missing last": lambda rng: rng.choice([(True, None), (False, 1), (False, 2)]),
    "date": lambda rng: date(2020, 1, rng.randint(1, 31)),
    "only less than": lambda rng: Parcel(rng.randint(0, 5), rng.randint(0, 5)),
}


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("kind", KEYS)
def test_the_order_is_that_of_sorted(kind, reverse, options):
    rng = random.Random(kind)
    pairs = [(KEYS[kind](rng), serial) for serial in range(1500)]
    by_key = sort(pairs, lambda pair: pair[0], reverse=reverse, **options)
    assert repr(by_key) == repr(sorted(pairs, key=lambda pair: pair[0], reverse=reverse))
    keys = [key for key, _ in pairs]
    assert repr(sort(keys, reverse=reverse, **options)) == repr(sorted(keys, reverse=reverse))


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("number", [float, Decimal])
@pytest.mark.parametrize("key", [lambda pair: pair[0], lambda pair: ("same", pair[0])])
def test_nan_is_last_in_both_directions(key, number, reverse, options):
    rng = random.Random(1)
    pairs = [(number(rng.choice(["nan", "inf", "-inf", "1", "2"])), n) for n in range(900)]
    numbers = sorted((pair for pair in pairs if pair[0] == pair[0]), key=key, reverse=reverse)
    nans = [pair for pair in pairs if pair[0] != pair[0]]
    assert repr(sort(pairs, key, reverse=reverse, **options)) == repr(numbers + nans)


@pytest.mark.parametrize("records", [[], [None], [(2, {"a": 1}), (1, Exception)], [{"a": 1}]])
def test_what_sorted_never_compares_need_not_be_comparable(records):
    assert sort(records, size=1) == sorted(records)


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("records", [[1] * 300 + ["a"] * 300, [1, None, 2], [{"a": 1}, {"a": 2}]])
def test_incomparable_keys_are_a_step_error(records, options):
    with pytest.raises(StepError, match="comparable") as raised:
        sort(records, **options)
    assert isinstance(raised.value.__cause__, TypeError)


@pytest.mark.parametrize("key", [lambda n: 0, lambda n: n, lambda n: n % 2])
def test_reducers_get_like_shares_even_when_keys_tie(key):
    partitions = sort_in_ranges(list(range(30_000)), key, size=1000)
    assert [len(partition) for partition in partitions] == pytest.approx([10_000] * 3, rel=0.1)


def test_records_of_many_shapes_and_sizes_are_sorted_together():
    records = [{"n": -n % 97, f"field {n // 50}": "x" * (n % 97 == 0) * 50_000} for n in range(999)]
    for memory in (1 << 30, 300_000):
        result = sort(records, lambda record: record["n"], size=50, memory=memory)
        assert result == sorted(records, key=lambda record: record["n"])


@pytest.mark.parametrize("options", SETTINGS)
def test_a_saved_range_is_rebuilt(options):
    numbers = random.Random(2).choices(range(1000), k=3000)
    expected = sorted(numbers, key=lambda n: n % 10)
    assert sort(numbers, lambda n: n % 10, restore=True, **options) == expected


def test_a_saved_hold_gives_the_same_bounded_sample():
    context = Context(Options(memory=200_000))
    materialize = SortBy(LABEL).materialize()
    store, combiner = materialize.reducer(context), materialize.combiner(context, 0)
    for batch in batches_of(list(range(50_000)), 999):
        store.add(*combiner.add(batch))
    summary = store.summary()
    assert 500 < len(summary.sample) <= 4096
    assert len(summary.sample) * summary.weight == pytest.approx(50_000, rel=0.1)
    assert restored(materialize, store, context).summary().sample == summary.sample


def test_a_hold_measures_its_batches_and_gives_them_back():
    context = Context(Options(memory=50_000))
    store, lines = Materialize(LABEL).reducer(context), [f"{n:100}" for n in range(2000)]
    batches = batches_of(lines, 100)
    for batch in batches:
        store.add(batch)
    assert store.summary().records == 2000
    assert 200_000 < store.summary().nbytes < 400_000
    drained = [(batch.rank, batch.objects()) for batch in store.drain()]
    assert drained == [(batch.rank, batch.objects()) for batch in batches]
    assert context.counters.spilled_bytes > 0


THREE_HUNDRED_RUNS = """
import random, resource
from flowmr.operators.context import Context
from flowmr.operators.calls.function import Label
from flowmr.operators.sort.key_order import SortOrder
from flowmr.operators.sort.rows import SortRows
from flowmr.operators.sort.external_merge import Sorter
from flowmr.config.options import Options

resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
context = Context(Options(memory=1000))
sorter, numbers = Sorter(SortOrder(Label("sort_by")), context), random.sample(range(30_000), 30_000)
for start in range(0, len(numbers), 100):
    before = context.counters.spilled_bytes
    sorter.add(SortRows.ranked(start, numbers[start : start + 100]).vectorise())
    assert context.counters.spilled_bytes > before
print([n for rows in sorter.drain() for n in rows.records.to_list()] == sorted(numbers))
"""


def test_three_hundred_runs_merge_with_few_descriptors():
    command = [sys.executable, "-c", THREE_HUNDRED_RUNS]
    assert subprocess.check_output(command, cwd=Path(__file__).parents[3], text=True) == "True\n"
