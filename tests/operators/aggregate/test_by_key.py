import datetime as dt
import math
import operator
import random
from collections import Counter, namedtuple
from decimal import Decimal

import pytest
from support.exchanges import LABEL, bag, bind, context_of, shuffle

from flowmr.batch import Batch
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.config.options import Options
from flowmr.errors import PlanError, StepError
from flowmr.kernels._native import Vector
from flowmr.operators.aggregate.by_key import AggregateByKey, CountByKey, Frequencies, ReduceByKey
from flowmr.operators.aggregate.fold_plans import plan_fold

Stats = namedtuple("Stats", "low high")
SUM = ReduceByKey(LABEL, bind(lambda a, b: a + b))
MEAN = AggregateByKey(
    LABEL,
    bind(lambda: (0, 0)),
    bind(lambda acc, value: (acc[0] + value, acc[1] + 1)),
    bind(lambda a, b: (a[0] + b[0], a[1] + b[1])),
)
SETTINGS = [{}, {"native": False}, {"memory": 1}, {"memory": 1, "native": False}]


def reduced(function, pairs):
    values = {}
    for key, value in pairs:
        values[key] = function(values[key], value) if key in values else value
    return list(values.items())


def unpacking(a, b):
    total, (low, name) = a
    more, (other_low, other_name) = b
    return total + more, (min(low, other_low), max(name, other_name))


NATIVE = [
    (operator.add, int),
    (lambda a, b: b + a, lambda n: n / 4),
    (min, str),
    (max, lambda n: "é" * (n % 30)),
    (lambda a, b: a if a > b else b, int),
    (lambda a, b: b if a >= b else a, float),
    (lambda a, b: (a[0] + b[0], max(a[1], b[-1])), lambda n: (1, n)),
    (lambda a, b: Stats(min(a.low, b.low), max(a.high, b[1])), lambda n: Stats(n, n)),
    (max, lambda n: (n % 5, str(n), n / 2)),
    (lambda a, b: a if a[-1] < b[-1] else b, lambda n: (str(n), n)),
    (lambda a, b: b if b.high > a.high else a, lambda n: Stats(-n, n)),
    (lambda a, b: (a[0] + b[0], min(a[1], b[1])), lambda n: (1, (n % 3, n))),
    (unpacking, lambda n: (n, (n / 2, str(n)))),
    (operator.add, lambda n: n * 2**56),
    (lambda a, b: (a[0] + b[0], a[1] + b[1]), lambda n: (-n * 2**56, n)),
]
PYTHON = [
    (operator.add, lambda n: n % 2 == 0),
    (operator.add, lambda n: n * 2**57),
    (operator.add, Decimal),
    (operator.add, lambda n: n if n % 10 else n / 2),
    (operator.add, lambda n: "a"),
    (operator.add, lambda n: (1, 1)),
    (max, lambda n: (n % 5, (n,))),
    (min, lambda n: ()),
    (lambda a, b: a if a[0] > b[0] else b, lambda n: str(n % 10)),
    (lambda a, b: a * b % 1009, int),
    (lambda a, b: (a[0] + b[0],), lambda n: (n, n)),
    (lambda a, b: (min(a[0], b[0]), max(a[1], b[1])), lambda n: Stats(n, n)),
]


@pytest.mark.parametrize("options", SETTINGS)
def test_a_fold_gives_the_values_and_types_of_plain_python(options):
    rng = random.Random(0)
    for function, value_of in NATIVE + PYTHON:
        pairs = [(int(rng.expovariate(0.1)), value_of(rng.randrange(-99, 99))) for _ in range(150)]
        results = shuffle(ReduceByKey(LABEL, bind(function)), pairs, context=context_of(**options))
        assert bag(results) == bag(reduced(function, pairs))


@pytest.mark.parametrize(("function", "value_of"), NATIVE[:-2])
def test_sums_minima_and_maxima_run_natively(function, value_of):
    context = context_of()
    pairs = [(n % 10, value_of(n)) for n in range(100)]
    shuffle(ReduceByKey(LABEL, bind(function)), pairs, context=context)
    assert (context.counters.native_calls, context.counters.python_calls) == (90, 0)


def test_an_async_reducer_is_refused():
    async def add(a, b):
        return a + b

    with pytest.raises(PlanError, match="async"):
        ReduceByKey(LABEL, bind(add))


def test_a_lookalike_is_not_taken_for_a_fold():
    def may_raise(a, b):
        _ = 1 / b
        return a + b

    lookalikes = [may_raise, lambda a, b: a + a, lambda a, b: (a[0] + b[1], a[1] + b[0])]
    lookalikes += [lambda a, b: a if a[0] < b[1] else b]
    lookalikes += [lambda a, b: a if a < b else a, lambda a, b: a if a == b else b]  # noqa: RUF034
    assert all(isinstance(plan_fold(each, Options()), NotCompilable) for each in lookalikes)


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("restart", [False, True])
def test_keys_of_every_kind_make_the_groups_of_a_dict(options, restart):
    kinds = [
        int,
        float,
        Decimal,
        bool,
        str,
        lambda n: None,
        lambda n: (n, n),
        lambda n: Stats(n, n),
    ]
    kinds += [lambda n: ("x", n or None), lambda n: frozenset({n}), lambda n: dt.timedelta(n)]
    keys = [kind(n % 9) for kind in kinds for n in range(21)]
    pairs, counts = [(key, 1) for key in keys], Counter(keys)

    def run(exchange, records):
        results = shuffle(exchange, records, context=context_of(**options), restart=restart)
        assert len(results) == len(counts)
        return dict(results)

    assert run(SUM, pairs) == run(CountByKey(LABEL), pairs) == counts
    assert run(Frequencies(LABEL), keys) == counts
    assert run(MEAN, pairs) == {key: (count, count) for key, count in counts.items()}


@pytest.mark.parametrize("options", SETTINGS)
def test_all_nans_are_one_key(options):
    keys = [math.nan] * 10 + [Decimal("NaN"), "a"] + [(1, math.nan)] * 20 + [math.nan] * 9
    for exchange in (SUM, CountByKey(LABEL)):
        results = shuffle(exchange, [(key, 1) for key in keys], context=context_of(**options))
        assert sorted(count for _, count in results) == [1, 20, 20]


@pytest.mark.parametrize("options", SETTINGS)
def test_each_key_has_an_accumulator_of_its_own(options):
    def add(seen, value):
        seen.add(value)
        return seen

    exchange = AggregateByKey(LABEL, bind(set), bind(add), bind(operator.or_))
    results = shuffle(exchange, [(n % 30, n) for n in range(90)], context=context_of(**options))
    assert dict(results) == {key: {key, key + 30, key + 60} for key in range(30)}


@pytest.mark.parametrize("native", [True, False])
def test_a_reducer_past_its_budget_spills_and_is_still_exact(native):
    context = context_of(memory=200_000, native=native)
    pairs = [(f"key {n * 7919 % 30_000}", n) for n in range(60_000)]
    results = shuffle(SUM, pairs, context=context, size=2000, partitions=1, restart=True)
    assert sorted(results) == sorted(reduced(operator.add, pairs))
    assert context.counters.spilled_bytes


@pytest.mark.parametrize(("distinct", "passes"), [(100_000, True), (1000, False)])
def test_a_combiner_steps_aside_only_if_keys_do_not_repeat(distinct, passes):
    combiner = SUM.combiner(context_of(), 0)
    list(combiner.add(Batch(Vector.from_list([(n % distinct, 1) for n in range(100_000)]))))
    given = [pair for batch in combiner.add(Batch([(1, 1), (1, 2)])) for pair in batch.objects()]
    assert given == ([(1, 1), (1, 2)] if passes else [])


@pytest.mark.parametrize("exchange", [SUM, MEAN, CountByKey(LABEL)])
@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("US", "pair, got str"),
        (None, "pair, got NoneType"),
        ((1, 2, 3), "pair, got tuple of length 3"),
        (([1], 2), r"Use a tuple"),
        ((Ellipsis, 2), "same in every process"),
    ],
)
def test_a_bad_record_is_named(exchange, record, message):
    with pytest.raises(StepError, match=message) as caught:
        shuffle(exchange, [("a", 1), record, ["b", 2]])
    assert caught.value.record == record


@pytest.mark.parametrize(
    ("function", "cause"),
    [(operator.add, TypeError), (lambda a, b: next(iter([a] if b else [])), StopIteration)],
)
def test_a_failing_reducer_names_its_record(function, cause):
    with pytest.raises(StepError) as caught:
        shuffle(ReduceByKey(LABEL, bind(function)), [("a", 1), ("a", 2), ("a", None), ("b", 1)])
    assert caught.value.record == ("a", None)
    assert isinstance(caught.value.__cause__, cause)
