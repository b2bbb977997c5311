"""Operators run with no event loop, and the async wrapper adds only what needs one."""

import asyncio
import time

import pytest
from support.exchanges import LABEL, bind, context_of

from flowmr.batch import Batch
from flowmr.errors import StepError
from flowmr.operators.aggregate.top import Top
from flowmr.operators.aggregate.totals import Count, Reduce, Sum
from flowmr.operators.collect import Gather
from flowmr.operators.elementwise.function_operator import MustAwait
from flowmr.operators.elementwise.map_batches import MapBatches
from flowmr.operators.elementwise.steps import Filter, FlatMap, KeyBy, Map, MapValues, Values
from flowmr.operators.join.broadcast import BroadcastJoin


def drive(operator, batches):
    for batch in batches:
        yield from operator.process(batch)
    yield from operator.flush()


def batches_of(records):
    return [Batch(list(records[start : start + 7])) for start in range(0, len(records), 7)]


def test_steps_run_with_no_event_loop(worker):
    steps = [
        worker.step(FlatMap, lambda n: [n, -n]),
        worker.step(Filter, lambda n: n % 3),
        worker.step(MapBatches, lambda chunk: chunk, 5),
        worker.step(KeyBy, lambda n: n % 2),
        worker.step(MapValues, lambda n: n * 10),
        BroadcastJoin(LABEL, "semi", [Batch([(1, None)])], 1),
        Values(LABEL),
    ]
    batches = batches_of(range(50))
    for operator in (each for step in steps for each in step.operators(worker.context)):
        batches = filter(None, drive(operator.for_split(), batches))
    expected = [m * 10 for n in range(50) for m in (n, -n) if m % 3 and m % 2]
    assert [record for batch in batches for record in batch.objects()] == expected


@pytest.mark.parametrize(
    ("sink", "result"),
    [(Count(), 20), (Sum(LABEL), 190), (Reduce(LABEL, bind(max)), 19), (Top(LABEL, 2), [19, 18])],
)
def test_collectors_run_with_no_event_loop(sink, result):
    context = context_of()
    sink.open(context.options, None, False)
    for part in drive(sink.collector.operator(context, None), batches_of(range(20))):
        sink.accept(part)
    assert sink.finish() == result


def test_a_function_that_must_be_awaited_is_not_called_by_the_core(worker):
    async def fetch(n):
        return n

    [operator] = worker.step(Map, fetch).operators(worker.context)
    with pytest.raises(MustAwait):
        list(operator.process(Batch([1, 2])))
    assert worker.counters.python_calls == 0


async def test_a_step_that_gives_nothing_still_yields_to_the_loop(worker):
    slow = worker.step(Filter, lambda n: time.sleep(0.021))
    task, turns = asyncio.create_task(worker.run(range(4), slow)), 0
    while not task.done():
        await asyncio.sleep(0)
        turns += 1
    assert task.result() == [] and turns >= 4


async def test_rows_that_are_held_back_come_before_an_earlier_steps_error(worker):
    steps = worker.step(Map, lambda n: 6 // (3 - n)), worker.step(MapBatches, list, 100)
    with pytest.raises(StepError, match="line 4"):
        await worker.run(range(9), *steps)
    assert worker.seen == [2, 3, 6]


async def test_splits_that_run_at_once_keep_their_own_rows(worker):
    async def double(chunk):
        await asyncio.sleep(0)
        return [2 * n for n in chunk]

    async def run(records):
        batches = transform(worker.source(records, size=3))
        return [n async for batch in batches for n in batch.objects()]

    transform = worker.step(MapBatches, double, 2).open(worker.context)
    first, second = await asyncio.gather(run(range(5000)), run(range(5000, 9001)))
    assert first + second == list(range(0, 18002, 2))


async def test_gather_reads_no_further_than_its_limit(worker):
    source = worker.source(range(100), size=4)
    parts = [part.objects() async for part in Gather(6)(source, worker.context, None)]
    assert parts == [[0, 1, 2, 3], [4, 5]]
    assert (await anext(source)).objects() == [8, 9, 10, 11]
    await source.aclose()
