"""Records with dates, Decimals and odd fields cross every keyed verb as vectors."""

import heapq
import operator
import random
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from types import SimpleNamespace

import pytest
from support import values as make
from support.exchanges import LABEL, bag, context_of

import flowmr as fm
from flowmr import pickling
from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.kernels._native import Vector
from flowmr.operators.context import Context
from flowmr.operators.group.group_by_key import GroupByKey
from flowmr.operators.join.broadcast import BroadcastJoin
from flowmr.operators.join.exchange import Join
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.records import vectorise_flat
from flowmr.operators.window.assign import Timestamps, WindowAssigner
from flowmr.operators.window.grid import Grid, Window

DAYS = [date(2024, 1, day) for day in range(1, 7)]
ORDERS = [
    (DAYS[n % 6], {"id": n, "price": Decimal(n) / 4, "at": datetime(2024, 1, 1, n), "odd": odd})
    for n, odd in enumerate([1, 2.5, make.Colour.RED, {"a": 1}] * 3)
]
RATES = [(DAYS[0], {"rate": Decimal("1.10")}), (DAYS[1], {"rate": 1, "note": b"x"})]


def as_batches(records, side=0):
    return [Batch(Vector.from_list([record]), side=side) for record in records]


async def join_by_broadcast(how):
    async def orders():
        yield Batch(Vector.from_list(ORDERS))

    step = BroadcastJoin(LABEL, how, as_batches(RATES), 1)
    return [batch async for batch in step.open(context_of())(orders())]


async def join_by_shuffle(how):
    join, context = Join(LABEL, how), context_of()
    reducer = join.reducer(context)
    for batch in as_batches(ORDERS) + as_batches(RATES, side=1):
        for checked in join.combiner(context, batch.side).add(batch):
            for _, part in join.route(context)(checked, 2):
                reducer.add(pickling.loads(pickling.dumps(part)))
    return list(reducer.drain())


@pytest.mark.parametrize("how", ["inner", "left"])
@pytest.mark.parametrize("join", [join_by_broadcast, join_by_shuffle])
async def test_a_join_of_wide_records_makes_no_objects(join, how):
    batches, rates = await join(how), dict(RATES)
    assert all(isinstance(batch.records, Vector) for batch in batches)
    assert bag(record for batch in batches for record in batch.objects()) == bag(
        (day, (order, rates.get(day))) for day, order in ORDERS if how == "left" or day in rates
    )


def test_a_join_copies_an_opaque_object_for_each_match():
    right = [(1, {"tags": SimpleNamespace(seen=[])})]
    pairs = fm.from_iterable([(1, "a"), (1, "b")]).join(fm.from_iterable(right))
    counted = pairs.map(lambda p: p[1][1]["tags"].seen.append(1) or len(p[1][1]["tags"].seen))
    assert counted.collect() == [1, 1]


def test_opaque_objects_count_against_the_memory_budget():
    records = Vector.from_list([(number, [bytearray(10_000)]) for number in range(10)])
    assert 50_000 < estimate_bytes(records.slice(0, 5)) < 55_000


def test_keyed_verbs_equal_plain_python():
    rng = random.Random(0)
    keys = [make.either(make.aware, make.decimal, make.integer)(rng) for _ in range(20)]
    keys += [make.Sku("a", 1), frozenset([1, 2.5]), make.Colour.RED, make.ambiguous(rng)]
    keys = list(dict.fromkeys(keys))
    pairs = [(rng.choice(keys[: 4 + n // 20]), make.money(rng)) for n in range(600)]
    groups = defaultdict(list)
    for key, price in pairs:
        groups[key].append(price)
    flow, prices = fm.from_iterable(pairs), [price for _, price in pairs]
    assert bag(flow.reduce_by_key(operator.add).collect()) == bag(
        (key, reduce(operator.add, group)) for key, group in groups.items()
    )
    assert dict(flow.reduce_by_key(max).collect()) == {k: max(v) for k, v in groups.items()}
    assert bag(flow.keys().distinct().collect()) == bag(groups)
    price = operator.itemgetter(1)
    assert repr(flow.sort_by(price).collect()) == repr(sorted(pairs, key=price))
    assert repr(flow.top(5, key=price)) == repr(heapq.nlargest(5, pairs, key=price))
    assert repr(flow.values().sum()) == repr(sum(prices))


def test_a_key_that_holds_a_list_still_says_what_to_use():
    with pytest.raises(fm.StepError, match="a key cannot be of type list"):
        fm.from_iterable([(1, 1), (make.Sku(1, [2]), 1)]).reduce_by_key(operator.add).collect()


@pytest.mark.parametrize("moment", [make.naive, make.aware, make.ambiguous])
def test_datetimes_are_windowed_without_objects(moment):
    rng, hour = random.Random(0), timedelta(hours=1)
    grid, times = Grid.of(LABEL, hour, None, 0), [moment(rng) for _ in range(30)]
    timed = Timestamps(LABEL, None, grid=grid).make_output(
        Batch(Vector.from_list([("key", time) for time in times])), Vector.from_list(times)
    )
    (batch,) = WindowAssigner(grid).assign(timed, None, context_of())
    utc = (time.astimezone(UTC) if time.tzinfo else time for time in times)
    starts = (time.replace(minute=0, second=0, microsecond=0) for time in utc)
    assert repr([key for key, _ in batch.records.to_list()]) == repr(
        [("key", Window(start, start + hour)) for start in starts]
    )


@pytest.mark.parametrize("value", [1, ("a", DAYS[0]), [1, 2], RATES[0][1], (1, {"a": b"x"})])
def test_flat_records_become_a_vector(value):
    assert vectorise_flat([(1, value)] * 3).to_list() == [(1, value)] * 3


@pytest.mark.parametrize("first", [[], [(0, None)]])
@pytest.mark.parametrize(
    "hold_twice", [lambda x: (x, x), lambda x: [x, x], lambda x: {"a": x, "b": x}]
)
def test_a_shuffle_in_python_keeps_an_object_that_a_record_holds_twice(first, hold_twice):
    pairs = [*first, (1, hold_twice([1]))]
    for exchange in (GroupByKey(LABEL), Join(LABEL, "inner")):
        (batch,) = exchange.combiner(Context(Options(native=False)), 0).add(Batch(pairs))
        value = pickling.loads(pickling.dumps(batch)).objects()[-1][1]
        one, other = value.values() if isinstance(value, dict) else value
        assert one is other
