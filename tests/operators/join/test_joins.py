import datetime as dt
import itertools
import math
import random

import pytest
from support.exchanges import LABEL, bag, batches_of, context_of, shuffle

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.errors import StepError
from flowmr.operators.join.broadcast import BroadcastJoin, SharedSide, can_broadcast
from flowmr.operators.join.exchange import Join
from flowmr.operators.records import BATCH_ROWS

HOWS = ["inner", "left", "right", "outer", "semi", "anti"]


def joined(how, left, right):
    lefts, rights = {key for key, _ in left}, {}
    for key, value in right:
        rights.setdefault(key, []).append(value)
    if how in ("semi", "anti"):
        return [(key, value) for key, value in left if (key in rights) == (how == "semi")]
    results = [(key, (a, b)) for key, a in left for b in rights.get(key, ())]
    if how in ("left", "outer"):
        results += [(key, (a, None)) for key, a in left if key not in rights]
    if how in ("right", "outer"):
        results += [(key, (None, b)) for key, b in right if key not in lefts]
    return results


def examples():
    rng = random.Random(0)
    keys = [int, float, str, lambda n: (n, n), lambda n: n or None, dt.timedelta]
    values = [int, lambda n: {"n": n}, lambda n: {n}, lambda n: n if n % 9 else [n]]

    def side(size, key):
        value = rng.choice(values)
        return [(key(rng.randrange(25)), value(n)) for n in range(size)]

    for key, sizes in itertools.product(keys, [(40, 15), (15, 40)]):
        yield side(sizes[0], key), side(sizes[1], key)
    yield side(30, int), side(30, float)
    yield side(30, int), side(9, str) + side(9, int)
    yield from [([], side(9, int)), (side(9, int), []), ([], [])]


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("options", [{}, {"native": False}, {"memory": 1}])
def test_a_join_equals_plain_python(how, options):
    for number, (left, right) in enumerate(examples()):
        context = context_of(**options)
        results = shuffle(Join(LABEL, how), left, right, context=context, restart=number % 2)
        assert bag(results) == bag(joined(how, left, right))


@pytest.mark.parametrize(
    ("how", "small"), [(how, side) for how in HOWS for side in (0, 1) if can_broadcast(how, side)]
)
@pytest.mark.parametrize("is_shared", [False, True])
async def test_a_broadcast_join_equals_plain_python(how, small, is_shared):
    async def stream(records):
        for batch in batches_of(records, 7):
            yield batch

    for sides in examples():
        batches = list(batches_of(sides[small], 7))
        side = SharedSide(list(map(Block.of, batches))) if is_shared else batches
        step = BroadcastJoin(LABEL, how, side, small)
        transform, large = step.open(context_of()), sides[1 - small]
        results = [
            record
            for split in (large[:10], large[10:])
            async for batch in transform(stream(split))
            for record in batch.objects()
        ]
        assert bag(results) == bag(joined(how, *sides))


@pytest.mark.parametrize("how", HOWS)
@pytest.mark.parametrize("extra", [(0, 300), (300, 0)])
def test_sides_past_the_budget_with_a_hot_key_are_joined_exactly(how, extra):
    def side(start, more):
        hot = [("hot", f"{n:30000}") for n in range(12)]
        cold = [(f"cold {n}", str(n)) for n in range(start, start + 3000 + more * 10)]
        return random.Random(start).sample(hot + cold, len(hot + cold))

    left, right, context = side(0, extra[0]), side(1500, extra[1]), context_of(memory=100_000)
    results = shuffle(Join(LABEL, how), left, right, context=context, size=300, partitions=1)
    assert sorted(map(hash, results)) == sorted(map(hash, joined(how, left, right)))
    assert context.counters.spilled_bytes


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("sizes", [(2, 3), (3, 2), (1, 5)])
def test_repeated_values_are_separate_copies(native, sizes):
    left, right = ([("k", {"seen": []}) for _ in range(size)] for size in sizes)
    results = shuffle(Join(LABEL, "inner"), left, right, context=context_of(native=native))
    lists = [value["seen"] for _, both in results for value in both]
    assert len(set(map(id, lists))) == 2 * math.prod(sizes)


def test_a_large_product_comes_in_bounded_batches():
    reducer = Join(LABEL, "inner").reducer(context_of())
    for side in (0, 1):
        reducer.add(Batch([(1, n) for n in range(300)], side=side))
    sizes = list(map(len, reducer.drain()))
    assert sum(sizes) == 300 * 300
    assert max(sizes) <= BATCH_ROWS


def test_nan_joins_nan():
    [(key, values)] = shuffle(Join(LABEL, "outer"), [(float("nan"), 1)], [(float("nan"), 2)])
    assert math.isnan(key)
    assert values == (1, 2)


@pytest.mark.parametrize(("record", "message"), [("US", "pair"), (([1], 2), "tuple")])
def test_a_bad_record_is_named(record, message):
    with pytest.raises(StepError, match=message) as caught:
        shuffle(Join(LABEL, "semi"), [(1, 1)], [(1, 1), record])
    assert caught.value.record == record
