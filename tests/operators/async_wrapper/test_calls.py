import asyncio
import gc
import itertools
import threading
import time

import pytest

from flowmr.errors import StepError
from flowmr.operators.async_wrapper.limits import CallLimits
from flowmr.operators.calls.resources import increment, resource
from flowmr.operators.context import current
from flowmr.operators.elementwise.steps import FlatMap, Map

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def worker(new_worker):
    return new_worker()


async def watched(seconds):
    counters = current.get().counters.user
    increment("flying")
    counters["most"] = max(counters["most"], counters["flying"])
    try:
        await asyncio.sleep(seconds)
    finally:
        increment("flying", -1)
    return seconds


async def gathered(batches):
    return [record async for batch in batches for record in batch.objects()]


async def test_splits_share_one_cap_which_spans_batches(worker):
    current.set(worker.context)
    transform = worker.step(Map, watched, concurrency=20).open(worker.context)
    delays = [n % 4 / 1000 for n in range(100)]
    splits = [gathered(transform(worker.source(delays, size=3))) for _ in range(3)]
    assert await asyncio.gather(*splits) == [delays] * 3
    assert worker.counters.user["most"] == 20


@pytest.mark.parametrize(("concurrency", "workers"), [(7, 3), (2, 5), (64, 2)])
def test_the_workers_limits_add_up_to_the_cap(new_worker, concurrency, workers):
    places = [new_worker(worker=n, workers=workers) for n in range(min(workers, concurrency))]
    assert (
        sum(CallLimits(each.context, concurrency, None).concurrency for each in places)
        == concurrency
    )


async def test_calls_are_no_closer_than_the_rate_allows(new_worker):
    worker = new_worker(workers=2)
    times = await worker.run(range(11), worker.step(Map, lambda n: time.monotonic(), rate=200))
    assert times[-1] - times[0] >= 0.09


async def test_blocking_calls_overlap_in_threads_and_share_a_resource(worker):
    barrier = resource(lambda: (time.sleep(0.01), threading.Barrier(4, timeout=10))[1])
    step = worker.step(Map, lambda n: (barrier.get().wait(), increment("n"), n)[2], concurrency=4)
    assert await worker.run(range(40), step, size=3) == list(range(40))
    assert worker.counters.user["n"] == 40


@pytest.mark.parametrize("function", [watched, lambda seconds: watched(seconds)])
@pytest.mark.parametrize("concurrency", [None, 5])
async def test_leaving_cancels_the_calls_in_flight(worker, function, concurrency):
    steps = worker.step(Map, function, concurrency=concurrency), worker.step(Map, str)
    assert await worker.take(2, [0, 0] + [99] * 500, *steps) == ["0", "0"]
    gc.collect()
    assert worker.counters.user["flying"] == 0
    assert len(asyncio.all_tasks()) == 1


async def test_awaitables_that_were_made_ahead_are_closed(worker):
    step = worker.step(Map, lambda n: n if n < 600 else watched(99))
    task = asyncio.create_task(worker.run(range(2000), step, size=2000))
    while not worker.counters.user["flying"]:
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    gc.collect()
    assert task.cancelled() and worker.counters.user["flying"] == 0


async def test_a_functions_own_cancellation_is_a_failure(worker):
    async def cancelled(n):
        raise asyncio.CancelledError

    with pytest.raises(StepError, match="CancelledError"):
        await worker.run([1], worker.step(Map, cancelled))


async def test_async_generators_keep_order_and_may_be_endless(worker):
    async def count(stop):
        for n in itertools.islice(itertools.count(), stop):
            yield n

    for function in count, lambda stop: count(stop):
        step = worker.step(FlatMap, function, concurrency=2 if function is count else None)
        taken = await worker.take(9003, [3, 0, 3000, None, None], step)
        assert taken == [*range(3), *range(3000), *range(6000)]
