"""A batch is bounded in bytes, wherever it is made."""

import asyncio
import operator
import os
import pickle
import time
from collections import deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import flowmr as fm
from flowmr.batch import Batch
from flowmr.batch_limits import MAX_BATCH_BYTES, extra_bytes, split_batch
from flowmr.config.options import Options
from flowmr.io.iterables import IterableSource
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Label
from flowmr.operators.calls.python_loop.loop import Loop, LoopStep
from flowmr.operators.calls.python_loop.loop_source import StepShape, Verb
from flowmr.operators.context import Context, Counters
from flowmr.operators.memory.budget import MemoryReservation
from flowmr.operators.sort.exchange import SortBy

KB, MB = 1 << 10, 1 << 20


@dataclass(slots=True)
class Holder:
    data: object


@pytest.mark.parametrize(
    "make",
    [
        lambda: "x" * MB,
        lambda: bytearray(MB),
        lambda: 1 << (8 * MB),
        lambda: pickle.loads(pickle.dumps(np.zeros(MB // 8), 5)),
        lambda: np.zeros(MB // 8, "M8[s]"),
        lambda: Holder(np.zeros(MB // 8)),
        lambda: {**dict.fromkeys(range(40)), "last": bytes(MB)},
        lambda: deque(bytes(KB) for _ in range(KB)),
        lambda: {f"{n:1024}" for n in range(KB)},
        lambda: [[bytes(16 * KB)] * 8 for _ in range(8)],
    ],
)
def test_a_large_value_is_weighed_whatever_holds_it(make):
    records = [(n, make()) for n in range(3)]
    for form in (records, Vector.from_list(records)):
        assert 1.8 * MB < extra_bytes(form) < 2.6 * MB


def test_what_records_share_does_not_make_their_batch_large():
    shared = Holder(list(range(100_000)))
    shared.data.append(shared)
    assert extra_bytes([(n, shared) for n in range(1000)]) < 200 * KB


def test_a_large_batch_is_cut_in_order_and_keeps_its_ranks():
    text = "x" * (100 * KB)
    rows = Vector.tuple_of([Vector.from_list(list(range(1000))), Vector.constant(text, 1000)])
    parts = list(split_batch(Batch(rows, rank=7)))
    assert max(map(len, parts)) * len(text) <= MAX_BATCH_BYTES
    assert [part.rank for part in parts] == [7 + part.records[0][0] for part in parts]
    assert [n for part in parts for n in part.records.children[0].to_list()] == list(range(1000))


def batch_sizes(flow):
    return flow.map_batches(lambda records: [len(records)]).collect()


async def yield_large(n):
    for _ in range(100):
        yield np.zeros(MB // 8)


async def return_large(n):
    return np.zeros(MB // 8)


def zeros(n):
    return np.zeros(MB // 8)


NUMBERS = fm.from_iterable(range(100))
ONE = fm.from_iterable([0])
PAIRS = fm.from_iterable(range(40)).map(lambda n: (n, np.zeros(MB // 8)))


@pytest.mark.parametrize(
    ("flow", "count"),
    [
        (NUMBERS.map(lambda n: np.zeros(MB // 8)), 100),
        (NUMBERS.map(return_large), 100),
        (ONE.flat_map(lambda n: map(zeros, range(100))), 100),
        (ONE.flat_map(lambda n: [np.zeros(MB // 8) for _ in range(100)]), 100),
        (ONE.flat_map(yield_large), 100),
        (ONE.map_batches(lambda rows: map(zeros, range(100))), 100),
        (ONE.key_by(abs).map_groups(lambda key, values: map(zeros, range(100))), 100),
        (PAIRS.reduce_by_key(operator.add), 40),
        (PAIRS.group_by_key(), 40),
        (PAIRS.distinct(key=operator.itemgetter(0)), 40),
        (PAIRS.sort_by(operator.itemgetter(0)), 40),
        (NUMBERS.key_by(lambda n: 0).limit(40).join(PAIRS.limit(1)), 40),
    ],
)
def test_no_verb_gives_a_batch_of_many_large_records(flow, count):
    with fm.options(engine="inline"):
        sizes = batch_sizes(flow)
    assert sum(sizes) == count
    assert max(sizes) <= 1 + MAX_BATCH_BYTES // MB


def repeat_in_a_loop(line):
    for _ in range(14):
        line += line
    return line


PAD = "x" * (100 * KB)


@pytest.mark.parametrize("function", [lambda s: s + PAD, lambda s: (s, PAD), repeat_in_a_loop])
def test_native_code_makes_large_values_from_a_few_rows_at_a_time(put, function):
    lines = [f"{n:06}" for n in range(2000)]
    flow = fm.read_text(put("in.txt", "\n".join(lines))).map(function)
    with fm.options(engine="inline", parallelism=1):
        batches = flow.map_batches(lambda rows: [[row[0][:6] for row in rows]]).collect()
    assert [each for batch in batches for each in batch] == [function(s)[0][:6] for s in lines]
    assert max(map(len, batches)) * 96 * KB <= MAX_BATCH_BYTES
    assert fm.last_run().native_fraction > 0


def test_a_row_that_is_too_large_for_a_kernel_runs_in_python():
    flow = fm.from_iterable(["a" * 20, "b" * 20]).map(lambda s: len(s.replace("a", PAD * 10)))
    assert flow.collect() == [200 * len(PAD), 20]


def test_keys_and_groups_survive_a_batch_that_is_too_large():
    pairs = fm.from_iterable(["\n".join(map(str, range(400)))]).flat_map(lambda s: s.split())
    sized = pairs.key_by(lambda s: s).map_groups(lambda key, values: [key + PAD]).map(len)
    assert sized.sum() == sum(len(str(n)) + len(PAD) for n in range(400))
    assert pairs.top(1, key=lambda s: (len(s + PAD), s)) == ["399"]


def split_sizes(items, **options):
    cursor, sizes = IterableSource(items).open(Options(**options)), []
    while split := cursor.take(cursor.max_split_size if sizes else 1):
        sizes.append(split.size)
    cursor.close()
    return sizes


def test_a_class_that_fills_a_chunk_does_not_make_splits_of_one_record():
    point = namedtuple("Point", "x y")
    assert len(split_sizes([point(n, n) for n in range(3000)], chunk_size=2 * KB)) < 40


@pytest.mark.parametrize("kind", [list, iter])
def test_a_split_ends_early_when_records_become_large(kind):
    sizes = split_sizes(kind([b"", b""] + [os.urandom(MB)] * 200))
    assert sum(sizes) == 202
    assert max(sizes) <= 40


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("native", [False, True])
def test_long_keys_are_sorted_although_only_their_starts_are_sampled(native, reverse):
    lines = [f"{n % 3}".ljust(32 * KB) + "x" * (n * 7 % 5) for n in range(60)]
    with fm.options(engine="inline", reducers=4, native=native):
        found = fm.from_iterable(lines).sort_by(reverse=reverse).collect()
    assert found == sorted(lines, reverse=reverse)


def test_a_sorts_sample_of_large_keys_is_small():
    context = Context(Options())
    for make_key in (lambda n: bytes([n]) * MB, lambda n: (n, bytes(MB))):
        store = SortBy(Label("sort_by")).materialize().reducer(context)
        for rank in range(30):
            store.add(Batch([(rank, make_key(rank))]))
        assert 0 < len(pickle.dumps(store.summary().sample)) <= MAX_BATCH_BYTES + MB


def test_a_reservation_counts_the_columns_of_wide_rows():
    row = Vector.from_list([dict.fromkeys(map(str, range(1000)), 1)])
    reservation = MemoryReservation(Context(Options()))
    nbytes = reservation.grow(row)
    assert reservation.native > 20 * nbytes
    reservation.shrink(row, nbytes)
    assert reservation.native == 0


def test_a_record_that_is_repeated_is_a_copy_each_time():
    row = {"seen": []}
    flow = fm.from_iterable([row, 1, row, 1, row]).filter(lambda each: each != 1)
    with fm.options(native=False):
        assert flow.map(lambda r: r["seen"].append(0) or len(r["seen"])).collect() == [1, 1, 1]


def test_few_large_results_wait_behind_a_slow_call():
    started = []

    async def fetch(n):
        started.append(n)
        for _ in range(0 if n else 200):
            await asyncio.sleep(0)
        return len(started), np.zeros(MB // 8)

    with fm.options(engine="inline", parallelism=1):
        rows = ONE.flat_map(lambda _: list(range(100))).map(fetch, concurrency=4).keys().collect()
    assert len(rows) == 100
    assert 4 < rows[0] <= 24


def test_a_slice_is_cut_short_when_its_rows_turn_slow():
    def slow_at_the_end(n):
        return time.sleep(0.002) or n if n >= 10_000 else n

    step = LoopStep("map", StepShape(Verb.MAP, skipping=False), slow_at_the_end)
    slices = [part.records for part in Loop([step], Counters()).run(list(range(10_200)))]
    assert [n for records in slices for n in records] == list(range(10_200))
    assert max(sum(n >= 10_000 for n in records) for records in slices) <= 32
