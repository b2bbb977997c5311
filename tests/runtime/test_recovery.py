"""Every shape of plan gives the undisturbed result and counters, wherever it is cut short."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

import flowmr as fm
from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.operators.calls.function import Label
from flowmr.operators.context import Context
from flowmr.operators.sort.exchange import SortBy

COUNT = 48
pytestmark = pytest.mark.filterwarnings("ignore:.*(skipped|late)")


def counted(x):
    fm.increment("seen")
    return x


def keyed(flow, keys=7):
    return flow.map(lambda x: (x % keys, x))


def sums(flow):
    return keyed(flow).reduce_by_key(lambda a, b: a + b)


def windows(flow):
    return keyed(flow, 3).window(10, time=lambda x: x - 20 * (x % 13 == 0))


def in_order(group):
    return sorted(group)


class Tally(fm.Job):
    async def reduce(self, inbox, out):
        totals = Counter()
        async for key, value in inbox:
            fm.increment("reduced")
            totals[key] += value
        await out.send_all(totals.items())


class Deaf(fm.Job):
    async def map(self, inbox, out):
        pass


def twice(flow, use):
    return use(flow, flow)


# Each takes a function that makes a new source.
ORDERED = {
    "map": lambda new: new().flat_map(lambda x: [x, -x]),
    "union": lambda new: new().union(new().map(str), new()),
    "shared": lambda new: twice(new(), lambda a, b: a.map(str).union(b)),
    "cache": lambda new: new().cache().map(str),
    "sample": lambda new: new().sample(0.5),
    "sort": lambda new: new().sort_by(lambda x: x % 5).map(counted),
    "sort, limit": lambda new: new().sort_by(lambda x: -x).limit(30).union(new()),
    "fold, sort": lambda new: sums(new()).sort_by().map(counted),
    "dead letters": lambda new: new().map(lambda x: 1 // (x % 5), on_error=fm.dead_letter("bad")),
    "pipe": lambda new: new().sort_by().map(str).pipe(["cat"]).union(new()),
}
UNORDERED = {
    "fold": lambda new: sums(new()).map(counted),
    "two folds": lambda new: sums(sums(new()).values().union(new())),
    "aggregate": lambda new: (
        keyed(new())
        .aggregate_by_key(frozenset, lambda seen, x: seen | {x}, lambda a, b: a | b)
        .map_values(in_order)
    ),
    "frequencies": lambda new: new().map(lambda x: str(x % 9)).frequencies(),
    "distinct": lambda new: new().distinct(lambda x: x % 11),
    "groups": lambda new: keyed(new()).group_by_key().map_values(in_order),
    "map_groups": lambda new: keyed(new()).map_groups(
        lambda key, values: [list(values)], sort_by=lambda x: -x
    ),
    "cogroup": lambda new: (
        keyed(new()).cogroup(keyed(new(), 9)).map_values(lambda sides: [*map(in_order, sides)])
    ),
    "broadcast join": lambda new: keyed(new()).join(sums(new())),
    "shuffle join": lambda new: keyed(new(), 20).join(keyed(new(), 30), how="outer"),
    "self join": lambda new: twice(keyed(new(), 20), fm.Flow.join),
    "job": lambda new: sums(new()).union(keyed(new())).through(Tally()).union(keyed(new())),
    "job that reads nothing": lambda new: twice(new(), lambda a, b: a.through(Deaf()).union(b)),
}
# Over an iterator these keep their state as records arrive, so checkpoints try them that way.
LIVE = {
    "windows": lambda new: windows(new()).reduce_by_key(lambda a, b: a + b),
    "window join": lambda new: windows(new()).join(windows(new()).count_by_key()),
    "state": lambda new: keyed(new()).map_with_state(lambda s, x: ((s or 0) + x, s)),
}
PLANS = ORDERED | UNORDERED | LIVE
MOMENTS = [1, pytest.param(40, marks=[pytest.mark.services, pytest.mark.timeout(600)])]


def listed():
    return fm.from_iterable(range(COUNT)).map(counted)


def pulled():
    return fm.from_iterable(iter(range(COUNT))).map(counted)


def outcome(name, source):
    records = PLANS[name](source).collect()
    stats = fm.last_run()
    letters = Path("bad").read_text().splitlines() if Path("bad").exists() else []
    return (
        records if name in ORDERED else sorted(map(repr, records)),
        (stats.counters, stats.skipped, stats.late),
        sorted(json.loads(line)["record"] for line in letters),
    )


def moments(name, deaths, count):
    """A seeded choice among the calls of the run that has just ended."""
    calls = range(1, deaths.calls + 1)
    return random.Random(name).sample(calls, min(count, len(calls)))


@pytest.mark.parametrize("count", MOMENTS)
@pytest.mark.parametrize("name", PLANS)
def test_two_deaths_over_input_that_cannot_rewind(deaths, name, count):
    expected = outcome(name, pulled)
    for moment in moments(name, deaths, count):
        deaths.plan(moment, moment + moment % 17 + 1)
        assert outcome(name, pulled) == expected, moment


@pytest.mark.parametrize("count", MOMENTS)
@pytest.mark.parametrize("name", PLANS)
def test_a_checkpoint_is_taken_up_under_other_options(deaths, name, count):
    source = pulled if name in LIVE else listed
    with fm.options(checkpoint="undisturbed"):
        expected = outcome(name, source)
    for moment in moments(name, deaths, count):
        deaths.plan(moment // 2, moment)
        with fm.options(checkpoint=f"at-{moment}", worker_retries=1):
            try:
                result = outcome(name, source)
            except fm.WorkerError:
                with fm.options(mappers=2, reducers=3, native=moment % 2):
                    result = outcome(name, source)
        assert result == expected, moment
        assert not list(Path(f"at-{moment}").iterdir())


@pytest.mark.parametrize("count", MOMENTS)
def test_a_join_that_proves_too_large_to_broadcast(deaths, count):
    def join():
        wide = keyed(pulled(), 20).map_values(lambda x: f"{x:5000}")
        return sorted(wide.join(keyed(pulled(), 30), how="right").collect(), key=repr)

    with fm.options(memory="2MB"):
        expected = join()
        for moment in moments("join", deaths, 3 * count):
            deaths.plan(moment)
            assert join() == expected, moment


def test_a_sort_samples_the_same_rows_after_they_were_saved():
    hold, context = SortBy(Label("sort_by")).materialize(), Context(Options())
    (batch,) = hold.combiner(context, 0).add(Batch(["b", "a"], rank=100))
    holder = hold.reducer(context)
    holder.add(Batch(batch.records, rank=7))
    assert holder.summary().sample == [(100, "b"), (101, "a")]


def test_a_retry_starts_from_the_last_epoch(deaths, capsys):
    deaths.plan(6)
    assert pulled().map(print).count() == COUNT
    assert fm.last_run().retries == 1
    assert capsys.readouterr().out.split().count("0") == 1


def test_a_cache_is_filled_by_a_run_that_was_retried(deaths):
    cached = pulled().cache()
    deaths.plan(6)
    assert cached.count() == COUNT
    assert fm.last_run().retries == 1
    assert cached.collect() == list(range(COUNT))


def test_an_iterating_caller_gets_each_record_once(deaths):
    expected = list(ORDERED["union"](listed))
    for moment in moments("iterate", deaths, 6):
        deaths.plan(moment)
        assert list(ORDERED["union"](listed)) == expected, moment


@pytest.mark.parametrize("finish", [lambda flow: flow, lambda flow: flow.pipe(["cat"])])
def test_ties_keep_the_order_that_the_caller_has_begun_to_see(deaths, finish):
    def shuffled(key, values):
        return random.sample(list(values), COUNT)

    flow = finish(keyed(listed(), 1).map_groups(shuffled).sort_by(lambda x: 0).map(str))
    assert len(list(flow)) == COUNT
    for moment in range(deaths.calls - 4, deaths.calls + 1):
        deaths.plan(moment)
        assert sorted(map(int, flow)) == list(range(COUNT)), moment


def test_part_of_an_unordered_result_is_never_followed_by_a_repeat(deaths):
    flow = sums(listed()).union(listed(), listed(), listed())
    assert len(list(flow)) == 7 + 3 * COUNT
    deaths.plan(deaths.calls)
    with pytest.raises(fm.WorkerError, match="unordered"):
        list(flow)


def test_a_retry_reads_a_file_that_has_grown_as_far_as_it_was_planned(deaths):
    def append(line):
        with open("in", "a") as file:
            file.write("more\n")
        return line

    Path("in").write_text("line\n" * 100)
    deaths.plan(5)
    assert fm.read_text("in").map(append).collect() == ["line"] * 100
