import math
import random

import pytest
from support.exchanges import LABEL, bag, bind, context_of, shuffle

from flowmr.errors import StepError
from flowmr.operators.aggregate.distinct import Distinct

SETTINGS = [{}, {"native": False}, {"memory": 1}]


def firsts(records, key):
    seen, kept = [], []
    for record in records:
        if key(record) not in seen:
            seen.append(key(record))
            kept.append(record)
    return kept


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("restart", [False, True])
def test_the_first_of_equal_records_is_kept(options, restart):
    kinds = [int, float, str, lambda n: [n, n], lambda n: (n, n), lambda n: {n}, lambda n: None]
    kinds += [lambda n: {"a": n, "b": [1]}, lambda n: {"b": [1.0], "a": n}, lambda n: {n: n}]
    rng = random.Random(0)
    records = [kind(rng.randrange(12)) for kind in kinds * 2 for _ in range(10)]
    context = context_of(**options)
    results = shuffle(Distinct(LABEL, None), records, context=context, restart=restart)
    assert bag(results) == bag(firsts(records, lambda record: record))


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("key", [lambda row: row["user"], lambda row: [row["user"] % 5]])
def test_the_first_record_of_each_key_is_kept(options, key):
    records = [{"user": n * n % 37, "visit": n if n % 20 else {n}} for n in range(200)]
    results = shuffle(Distinct(LABEL, bind(key)), records, context=context_of(**options))
    assert bag(results) == bag(firsts(records, key))


def test_spilling_keeps_the_first():
    context, records = context_of(memory=200_000), [(n % 20_000, n) for n in range(50_000)]
    exchange = Distinct(LABEL, bind(lambda record: record[0]))
    assert sorted(shuffle(exchange, records, context=context, size=2000)) == records[:20_000]
    assert context.counters.spilled_bytes


def test_nans_are_one_record():
    assert len(shuffle(Distinct(LABEL, None), [[math.nan], [float("nan")], {1}] * 9)) == 2


def test_a_record_that_cannot_be_compared_is_named():
    with pytest.raises(StepError, match="same in every process") as caught:
        shuffle(Distinct(LABEL, None), [1, [Ellipsis]])
    assert caught.value.record == [Ellipsis]
