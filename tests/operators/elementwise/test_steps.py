import asyncio
import itertools
import json
import sys
import time

import pytest

from flowmr.batch import Batch
from flowmr.errors import ConfigError, StepError
from flowmr.operators.calls.caller import Caller
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.on_error import dead_letter
from flowmr.operators.calls.resources import increment
from flowmr.operators.elementwise.map_batches import MapBatches
from flowmr.operators.elementwise.sample import SampleByKey, SampleByPosition, Sampler
from flowmr.operators.elementwise.steps import Filter, FlatMap, KeyBy, Keys, Map, MapValues, Values


def awaited(function):
    async def call(record):
        await asyncio.sleep(0)
        return function(record)

    return call


def awaited_now_and_then(function):
    return lambda record: (function if hash(record) % 7 < 6 else awaited(function))(record)


@pytest.fixture(params=["plain", "async", "sometimes async", "threads"])
def step(request, worker):
    """Builds a step whose function is called in each of the ways that there are."""
    wrap = {"async": awaited, "sometimes async": awaited_now_and_then}.get(request.param)
    extra = {"concurrency": 3} if request.param == "threads" else {}
    return lambda kind, function, **options: worker.step(
        kind, wrap(function) if wrap else function, **options, **extra
    )


def breaks_half_way(n):
    yield from range(n)
    if n % 2:
        raise ValueError(n)


class Undecided:
    def __bool__(self):
        raise ValueError("ambiguous")


@pytest.mark.parametrize("size", [1, 7, 1000])
async def test_verbs_equal_plain_python(worker, step, size):
    steps = [
        step(FlatMap, lambda n: range(n % 5)),
        step(Filter, lambda n: n % 3),
        step(FlatMap, lambda n: [n, -n]),
        step(KeyBy, lambda n: n % 2),
        step(MapValues, str),
        step(Map, lambda pair: list(pair)),
    ]
    kept = [m for n in range(150) for m in range(n % 5) if m % 3]
    assert await worker.run(range(150), *steps, size=size) == [
        [n % 2, str(n)] for m in kept for n in (m, -m)
    ]


async def test_an_error_names_its_line_and_follows_the_good_rows(worker, step):
    steps = [
        step(Filter, lambda n: n % 2),
        step(FlatMap, lambda n: [n - 1, n]),
        step(Map, lambda n: 1 // (n - 151)),
    ]
    with pytest.raises(StepError) as caught:
        await worker.run(range(300), *steps)
    assert worker.seen == [1 // (n - 151) for n in range(151)]
    assert "failed on in.txt, line 152\n  record: 151\n  ZeroDivisionError" in str(caught.value)
    assert 'map(..., on_error="skip")' in str(caught.value)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


@pytest.mark.parametrize("kind", [Map, Filter, FlatMap, KeyBy])
@pytest.mark.parametrize("escape", [lambda n: next(iter(())), sys.exit])
async def test_stop_iteration_and_system_exit_are_step_errors(worker, step, kind, escape):
    with pytest.raises(StepError, match="line 21"):
        await worker.run(range(30), step(kind, lambda n: escape(n) if n == 20 else [n]))
    assert len(worker.seen) == 20


async def test_skipped_records_yield_nothing_even_from_half_a_generator(worker, step):
    sizes = [2, 3, 0, 3001, 3000, 1, 4]
    records = await worker.run(sizes, step(FlatMap, breaks_half_way, on_error="skip"))
    assert records == [i for n in sizes if n % 2 == 0 for i in range(n)]
    assert worker.counters.skipped.total() == 3


async def test_a_failing_generator_first_gives_what_it_had(worker, step):
    with pytest.raises(StepError, match="line 2"):
        await worker.run([2, 3, 4], step(FlatMap, breaks_half_way))
    assert worker.seen == [0, 1, 0, 1, 2]


async def test_dead_letters_say_where_and_why(worker, step, tmp_path):
    records = ["1", "x", "2", float("nan"), "\ud800", b"?"]
    parse = step(Map, int, on_error=dead_letter(tmp_path / "bad.jsonl"))
    assert await worker.run(records, parse) == [1, 2]
    paths, lines = zip(*worker.counters.dead_letters, strict=True)
    letters = [json.loads(line) for line in lines]
    assert set(paths) == {str(tmp_path / "bad.jsonl")}
    assert [(each["line"], each["record"]) for each in letters] == [
        (2, "x"),
        (4, "nan"),
        (5, "\ud800"),
        (6, "b'?'"),
    ]
    assert letters[0]["error"].startswith("ValueError: invalid literal")


async def test_a_verdict_with_no_truth_value_is_that_rows_failure(worker, step):
    def verdict(n):
        return Undecided() if n % 40 == 39 else True

    with pytest.raises(StepError, match="line 40"):
        await worker.run(range(99), step(Filter, verdict))
    kept = await worker.run(range(99), step(Filter, verdict, on_error="skip"))
    assert kept == [n for n in range(99) if n % 40 != 39]


async def test_an_endless_generator_is_streamed(worker, step):
    endless = step(FlatMap, lambda n: itertools.count(n))
    assert await worker.take(5000, [1, 2], endless) == list(range(1, 5001))


async def test_a_slow_function_is_not_called_far_ahead(worker):
    slow = worker.step(Map, lambda n: (increment("calls"), time.sleep(0.021), n)[2])
    assert await worker.take(3, range(100), slow) == [0, 1, 2]
    assert worker.counters.user["calls"] == worker.counters.python_calls == 3


async def test_a_function_may_refill_the_list_that_it_returns(worker):
    buffer = []

    def twice(n):
        buffer[:] = n, n
        return buffer

    assert await worker.run(range(9), worker.step(FlatMap, twice)) == sorted([*range(9)] * 2)


@pytest.mark.parametrize("intruder", ["US", (1, 2, 3), {0: 1, 1: 2}, None])
async def test_pair_verbs_refuse_anything_else(worker, intruder):
    label = Label("verb")
    for step, first in (Keys(label), 1), (Values(label), 2), (worker.step(MapValues, abs), (1, 2)):
        with pytest.raises(StepError, match=r"(?s)line 2.*pair"):
            await worker.run([[1, 2], intruder], step)
        assert worker.seen == [first]


@pytest.mark.parametrize(
    "option",
    [{"on_error": "ignore"}, {"concurrency": 0}, {"concurrency": 1.5}, {"rate": 0}, {"rate": "9"}],
)
def test_bad_arguments_are_refused_at_once(worker, option):
    with pytest.raises(ConfigError, match=next(iter(option))):
        worker.step(Map, abs, **option)


async def test_map_batches_fills_its_chunks(worker):
    def twice(chunk):
        yield from (chunk, chunk)

    lengths = worker.step(MapBatches, awaited(lambda chunk: [len(chunk)]), 64)
    assert await worker.run(range(200), lengths, size=30) == [64, 64, 64, 8]
    assert await worker.run(range(3), worker.step(MapBatches, twice, 2, "list", 2)) == [
        *([0, 1], [0, 1], [2], [2])
    ]
    with pytest.raises(StepError, match="must return a list"):
        await worker.run(range(3), worker.step(MapBatches, lambda chunk: {"a": chunk}))


async def test_samples_depend_only_on_the_seed(worker):
    async def sample(seed, size):
        by_key = worker.step(SampleByKey, lambda n: n // 2, sampler=Sampler(0.25, seed))
        steps = by_key, SampleByPosition(Sampler(0.25, seed))
        return [await worker.run(range(4000), step, size=size) for step in steps]

    by_key, by_position = await sample(1, 7)
    assert [by_key, by_position] == await sample(1, 999) != await sample(2, 999)
    assert 850 < len(by_key) < 1150 and 850 < len(by_position) < 1150
    assert all(n ^ 1 in by_key for n in by_key)


def test_a_key_function_cannot_be_async(worker):
    label = Label("sort_by")
    caller = Caller(label, Function.bind(awaited(abs), label), worker.context)
    with pytest.raises(StepError, match="cannot await"):
        caller.call_on_all(Batch([1, 2]))
