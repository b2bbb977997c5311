"""A Job's actors, with any numbers of them, on the same channels as the verbs."""

from collections import Counter
from contextlib import suppress

import pytest
from conformance.choices import any_options, examples
from hypothesis import given

import flowmr as fm

pytestmark = pytest.mark.usefixtures("engine")

LINES = [" ".join("w" * (n * k % 13 + 1) for k in range(n % 6)) for n in range(150)]
WORDS = Counter(word for line in LINES for word in line.split())


def word_count():
    class WordCount(fm.Job):
        async def map(self, inbox, out):
            async for line in inbox:
                for word in line.split():
                    await out.send((word, 1))

        async def partition(self, inbox, outs):
            async for pair in inbox:
                await outs[len(pair[0]) % len(outs)].send(pair)

        async def reduce(self, inbox, out):
            totals = Counter()
            async for pairs in inbox.batches():
                totals.update(word for word, _ in pairs)
            await out.send_all(totals.items())

    return WordCount()


@examples(8)
@given(options=any_options())
def test_chained_jobs_equal_plain_python(options):
    class Histogram(fm.Job):
        async def map(self, inbox, out):
            async for word, count in inbox:
                await out.send((count, word))

        async def reduce(self, inbox, out):
            await out.send_all(Counter([count async for count, _ in inbox]).items())

    words = fm.from_iterable(LINES).through(word_count())
    with fm.options(**options):
        assert sorted(words) == sorted(WORDS.items())
        assert sorted(words.through(Histogram())) == sorted(Counter(WORDS.values()).items())


@examples(4)
@given(options=any_options())
def test_every_actor_runs_with_its_own_copy_even_without_input(engine, options):
    class Roll(fm.Job):
        def __init__(self):
            self.roles = []

        async def map(self, inbox, out):
            self.roles.append("map")
            await out.send(tuple(self.roles))

        async def reduce(self, inbox, out):
            self.roles.append("reduce")
            await out.send_all([tuple(self.roles), *[roles async for roles in inbox]])

    job = Roll()
    with fm.options(**options):
        roles = Counter(fm.from_iterable([]).through(job))
    # On a cluster, there is a map actor for each task.
    mappers = roles["map",] if engine == "ray" else options["mappers"]
    assert roles == Counter({("map",): mappers, ("reduce",): options["reducers"]})
    assert job.roles == []


@pytest.mark.parametrize("method", ["map", "partition", "reduce"])
@examples(3)
@given(options=any_options())
def test_an_actor_may_return_before_its_input_ends(method, options):
    async def first_only(self, inbox, out):
        async for record in inbox:
            fm.increment("sent")
            await (out[0] if method == "partition" else out).send(record)
            return

    job = type("FirstOnly", (fm.Job,), {method: first_only})()
    with fm.options(**options):
        result = fm.from_iterable([(n, n) for n in range(600)]).through(job).collect()
    assert 0 < len(result) == len(set(result)) == fm.last_run().counters["sent"] < 600


def test_no_batch_is_longer_than_the_buffer():
    class Lengths(fm.Job):
        async def map(self, inbox, out):
            await out.send_all([(len(batch), 0) async for batch in inbox.batches()])

    with fm.options(buffer=16):
        lengths = fm.from_iterable(range(1000)).through(Lengths()).keys().collect()
    assert sum(lengths) == 1000
    assert max(lengths) <= 16


@pytest.mark.parametrize("method", ["map", "partition", "reduce"])
def test_an_actor_that_raises_is_a_step_error(method):
    async def fail(self, inbox, out):
        async for key, _ in inbox:
            1 / (key - 70)

    job = type("Failing", (fm.Job,), {method: fail})()
    with pytest.raises(fm.StepError, match=rf"Failing\.{method}") as caught:
        fm.from_iterable([(n, n) for n in range(100)]).through(job).collect()
    assert caught.value.record == (70, 70)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_job_that_catches_everything_cannot_hide_a_fault_in_its_input():
    class Forgiving(fm.Job):
        async def map(self, inbox, out):
            with suppress(Exception):
                await super().map(inbox, out)

    flow = fm.from_iterable(range(9)).map(lambda n: (n, 1 // (n - 4))).through(Forgiving())
    with pytest.raises(fm.StepError, match="ZeroDivisionError"):
        flow.collect()


def test_a_class_in_place_of_a_job_is_refused_with_the_corrected_call():
    with pytest.raises(fm.PlanError, match=r"through\(Job\(\)\)"):
        fm.from_iterable([]).through(fm.Job)
