import functools
import operator
from fractions import Fraction

import pytest
from support.exchanges import LABEL, batches_of, bind, context_of

from flowmr import pickling
from flowmr.errors import StepError
from flowmr.operators.aggregate.totals import Count, Reduce, Sum


async def total(sink, records, **options):
    """Run in splits of 20 records, going back to a checkpoint after each."""
    context = context_of(**options)
    collector = pickling.loads(pickling.dumps(sink.collector))

    async def split(start):
        for batch in batches_of(records[start : start + 20], 6):
            yield batch

    sink.open(context.options, None, False)
    for start in range(0, len(records) + 20, 20):
        async for part in collector(split(start), context, None):
            sink.accept(part)
        sink.open(context.options, pickling.loads(pickling.dumps(sink.prepare())), False)
    return sink.finish()


NUMBERS = [
    [],
    [True],
    list(range(50)),
    [n / 4 for n in range(50)],
    [n % 3 == 0 for n in range(50)],
    [2**62] * 50,
    [Fraction(1, 3), 1, 2] * 20,
]


@pytest.mark.parametrize("records", NUMBERS)
async def test_count_and_sum_are_pythons(records):
    assert await total(Count(), records) == len(records)
    assert repr(await total(Sum(LABEL), records)) == repr(sum(records))


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    ("function", "records"),
    [
        *((function, records) for function in (operator.add, max) for records in NUMBERS[1:]),
        (operator.add, list(map(str, range(50)))),
        (lambda a, b: b, [1] * 49 + [None]),
        (lambda a, b: (a[0] + b[0], min(a[1], b[1])), [(n, str(-n)) for n in range(50)]),
    ],
)
async def test_reduce_is_pythons_and_keeps_order(function, records, native):
    result = await total(Reduce(LABEL, bind(function)), records, native=native)
    assert repr(result) == repr(functools.reduce(function, records))


@pytest.mark.parametrize("test", ["<", "<=", ">", ">="])
@pytest.mark.parametrize("operands", ["abab", "abba", "baab", "baba"])
async def test_a_native_choice_breaks_ties_as_its_function_does(test, operands):
    then, otherwise, one, other = operands
    function = eval(f"lambda a, b: {then} if {one}[1] {test} {other}[1] else {otherwise}")
    records = [(n, (0, 1, 1, 2, 2, 0)[n % 6] if 6 <= n < 18 else 1) for n in range(20)]
    assert await total(Reduce(LABEL, bind(function)), records) == functools.reduce(
        function, records
    )


async def test_reduce_of_nothing_is_a_clear_error():
    with pytest.raises(StepError, match="nothing to reduce"):
        await total(Reduce(LABEL, bind(max)), [])


@pytest.mark.parametrize("bad", ["7", None])
async def test_a_record_that_cannot_be_added_is_named(bad):
    for sink in (Sum(LABEL), Reduce(LABEL, bind(operator.add))):
        with pytest.raises(StepError, match="TypeError") as caught:
            await total(sink, [1] * 8 + [bad, 2])
        assert caught.value.record == bad
