import asyncio
import itertools
import os
import threading
import time
from contextlib import asynccontextmanager

import pytest

import flowmr as fm


@pytest.fixture(autouse=True, params=["inline", "local"])
def engine(request):
    with fm.options(engine=request.param, parallelism=2):
        yield


async def later(value):
    await asyncio.sleep(hash(value) % 3 / 1000)
    return value


async def span(n):
    started = time.monotonic()
    await asyncio.sleep(0.02)
    return started, time.monotonic()


def blocking_span(n):
    started = time.monotonic()
    time.sleep(0.02)
    return started, time.monotonic()


def most_at_once(spans):
    edges = sorted([*((started, 1) for started, _ in spans), *((ended, -1) for _, ended in spans)])
    return max(itertools.accumulate(change for _, change in edges))


async def eventually(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def test_every_element_wise_verb_awaits_and_keeps_order():
    async def twice(n):
        yield await later(n)
        yield -n

    async def same(batch):
        return batch

    flow = (
        fm.from_iterable(range(300))
        .map(later)
        .filter(lambda n: later(n % 3))
        .flat_map(twice)
        .flat_map(lambda n: later((n,)))
        .map_batches(same)
        .key_by(later)
        .map_values(lambda n: later(n + 1))
    )
    assert flow.collect() == [(m, m + 1) for n in range(300) if n % 3 for m in (n, -n)]


@pytest.mark.parametrize("function", [span, blocking_span, lambda n: span(n)])
@pytest.mark.parametrize("cap", [1, 5])
def test_concurrency_caps_the_whole_job(function, cap):
    spans = fm.from_iterable(range(6 * cap)).map(function, concurrency=cap).collect()
    assert min(cap, 2) <= most_at_once(spans) <= cap


def test_concurrency_holds_after_a_keyed_verb():
    flow = fm.from_iterable(range(8)).frequencies().map(span, concurrency=1)
    assert most_at_once(flow.collect()) == 1


@pytest.mark.parametrize("declared", [True, False], ids=["async def", "lambda"])
def test_all_the_slots_are_used(tmp_path, declared):
    async def meet(n):
        if n >= 8:  # The first calls show whether a plain function waits.
            (tmp_path / str(n)).touch()
            await eventually(lambda: len(os.listdir(tmp_path)) >= 32)
        return n

    flow = fm.from_iterable(range(600)).map(meet if declared else lambda n: meet(n))
    assert flow.collect() == list(range(600))


def test_rate_caps_the_whole_job():
    starts = sorted(fm.from_iterable(range(40)).map(lambda n: time.monotonic(), rate=200))
    assert starts[-1] - starts[0] >= 36 / 200


def test_an_async_resource_is_shared_and_closed_after_a_failure(tmp_path):
    @asynccontextmanager
    async def session():
        (tmp_path / f"{os.getpid()}-opened").touch(exist_ok=False)
        try:
            yield await later("session")
        finally:
            await asyncio.sleep(0)
            (tmp_path / f"{os.getpid()}-opened").rename(tmp_path / f"{os.getpid()}-closed")

    handle = fm.resource(session)

    async def call(n):
        return await handle.aget(), 1 / (n - 90)

    with pytest.raises(fm.StepError) as caught:
        fm.from_iterable(range(100)).map(call).collect()
    assert caught.value.record == 90
    assert {name.split("-")[1] for name in os.listdir(tmp_path)} == {"closed"}


async def test_an_async_iterable_is_pulled_on_the_callers_loop_as_needed():
    loop, pulled, closed = asyncio.get_running_loop(), 0, asyncio.Event()

    async def numbers():
        nonlocal pulled
        assert asyncio.get_running_loop() is loop
        try:
            for pulled in itertools.count():
                yield f"{pulled:1000}"
        finally:
            closed.set()

    with fm.options(chunk_size="16KB"):
        async for line in fm.from_iterable(numbers()):
            assert int(line) == 0
            await asyncio.sleep(0.2)
            break
    await asyncio.wait_for(closed.wait(), 60)
    assert pulled < 5000


async def test_each_record_comes_back_before_the_next_is_made():
    queue = asyncio.Queue()

    async def questions():
        while (n := await queue.get()) < 20:
            yield n

    queue.put_nowait(0)
    async for n in fm.from_iterable(questions()).map(later).map(lambda n: n + 1):
        queue.put_nowait(n)
    assert n == 20


async def test_cancelling_the_task_cancels_the_calls(tmp_path):
    async def forever(n):
        (tmp_path / "began").touch()
        try:
            await asyncio.sleep(3600)
        finally:
            (tmp_path / "ended").touch()

    task = asyncio.create_task(fm.from_iterable([0]).map(forever).aio.collect())
    await eventually((tmp_path / "began").exists)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await eventually((tmp_path / "ended").exists)


async def test_leaving_the_loop_stops_a_silent_job(tmp_path):
    (tmp_path / "a.log").write_text("only\n")
    before = set(threading.enumerate())
    async for line in fm.follow(tmp_path):
        assert line == "only"
        break
    await eventually(lambda: "flowmr" not in {t.name for t in set(threading.enumerate()) - before})


async def test_the_callers_loop_runs_while_a_function_blocks(tmp_path):
    def wait_for_caller(n):
        (tmp_path / "asked").touch()
        while not (tmp_path / "answered").exists():
            time.sleep(0.01)
        return n

    task = asyncio.create_task(fm.from_iterable([7]).map(wait_for_caller).aio.collect())
    await eventually((tmp_path / "asked").exists)
    (tmp_path / "answered").touch()
    assert await task == [7]


async def test_a_failing_source_gives_its_records_first():
    async def numbers():
        yield 1
        raise OSError("the socket closed")

    seen = []
    with pytest.raises(fm.InputError, match="the socket closed"):
        async for n in fm.from_iterable(numbers()):
            seen.append(n)
    assert seen == [1]
