import itertools
import operator
import random
import threading
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

import flowmr as fm
from flowmr import Window

SETTINGS = [
    {"engine": "inline", "mappers": 3, "reducers": 2, "chunk_size": 300},
    {"engine": "inline", "native": False, "buffer": 7},
    {"parallelism": 2, "reducers": 3, "chunk_size": 2000},
]


@pytest.fixture(params=SETTINGS, ids=["small splits", "python", "workers"])
def any_options(request):
    with fm.options(**request.param):
        yield


@pytest.fixture
def inline():
    with fm.options(engine="inline", reducers=2):
        yield


def itself(value):
    return value


def events(count=600, seed=0):
    """Times that mostly rise, from below zero, with some far behind."""
    rng = random.Random(seed)
    return [
        (rng.choice("abc"), n // 3 - 40 - rng.choice([0, 0, 0, 3, 11, 45])) for n in range(count)
    ]


def plain(pairs, size, every=None, lateness=None):
    """The windowed records, and the number of late ones. With no `lateness`, none is late."""
    every, records, late, greatest = every or size, [], 0, float("-inf")
    for key, time in pairs:
        for start in range(int((time - size) // every + 1) * every, int(time // 1) + 1, every):
            if lateness is not None and start + size + lateness <= greatest:
                late += 1
            else:
                records.append(((key, Window(start, start + size)), time))
        greatest = max(greatest, time)
    return records, late


def groups_of(records):
    groups = defaultdict(list)
    for key, value in records:
        groups[key].append(value)
    return groups


def held_back(first, gate, rest=()):
    yield from first
    assert gate.wait(60)
    yield from rest


@pytest.mark.parametrize(("size", "every"), [(10, None), (10, 5), (10, 4), (3, 7)])
def test_over_a_list_no_record_is_late(any_options, size, every):
    flow = fm.from_iterable(events()).window(size, time=itself, every=every)
    assert flow.collect() == plain(events(), size, every)[0]
    assert fm.last_run().late == 0


@pytest.mark.parametrize(
    ("size", "every", "lateness"), [(10, None, 0), (10, None, 4), (10, 4, 2.5), (3, 7, 0)]
)
def test_lateness_goes_by_source_order_alone(any_options, size, every, lateness):
    pairs = [(key, time + 0.5 * (n % 2)) for n, (key, time) in enumerate(events())]
    records, late = plain(pairs, size, every, lateness)
    flow = fm.from_iterable(iter(pairs)).window(size, time=itself, every=every, lateness=lateness)
    assert flow.collect() == records
    assert fm.last_run().late == late > 0


VERBS = {
    "count": (lambda flow: flow.count_by_key(), len),
    "reduce": (lambda flow: flow.reduce_by_key(operator.add), sum),
    "aggregate": (lambda f: f.aggregate_by_key(set, lambda s, v: s | {v}, set.union), set),
    "group": (lambda flow: flow.group_by_key().map_values(sorted), sorted),
    "map_groups": (lambda f: f.map_groups(lambda k, vs: [(k, next(vs))], sort_by=itself), min),
    "distinct": (lambda flow: flow.distinct(lambda pair: pair[0]), lambda values: values[0]),
    "frequencies": (lambda flow: flow.keys().frequencies(), len),
}


@pytest.mark.parametrize("verb", VERBS)
def test_each_keyed_verb_gives_each_window_once_and_in_order(any_options, verb):
    build, meaning = VERBS[verb]
    pairs = [(key, time // 3) for key, time in events(2000)]
    found = build(fm.from_iterable(iter(pairs)).window(50, time=itself, lateness=2)).collect()
    groups = groups_of(plain(pairs, 50, lateness=2)[0])
    assert dict(found) == {key: meaning(values) for key, values in groups.items()}
    assert len(found) == len(groups)
    ends = [window.end for (_, window), _ in found]
    assert ends == sorted(ends)


def test_a_window_comes_out_when_it_closes_through_the_verbs_between(any_options):
    gate = threading.Event()
    source = held_back([("a", 1), ("b", 2), ("b", 3), ("skip", 10)], gate, [("a", 11), ("a", 4)])
    busiest = (
        fm.from_iterable(source)
        .window(10, time=itself)
        .filter(lambda pair: pair[0][0] != "skip")
        .count_by_key()
        .map(lambda pair: (pair[0][1], (pair[1], pair[0][0])))
        .reduce_by_key(max)
    )
    results = iter(busiest)
    assert next(results) == (Window(0, 10), (2, "b"))
    gate.set()
    assert list(results) == [(Window(10, 20), (1, "a"))]
    assert fm.last_run().late == 1


def test_silence_closes_the_open_windows_for_good(any_options):
    gate = threading.Event()
    source = held_back([("a", 1)], gate, [("a", 2), ("a", 10)])
    results = iter(fm.from_iterable(source).window(10, time=itself, idle=0.05).count_by_key())
    assert next(results) == (("a", Window(0, 10)), 1)
    gate.set()
    assert list(results) == [(("a", Window(10, 20)), 1)]
    assert fm.last_run().late == 1


def test_an_endless_generator_gives_its_first_windows(any_options):
    ticks = fm.from_iterable(("tick", n) for n in itertools.count())
    counts = ticks.window(100, time=itself).count_by_key().take(2)
    assert counts == [(("tick", Window(0, 100)), 100), (("tick", Window(100, 200)), 100)]


def test_windows_can_be_windowed_again(any_options):
    tens = fm.from_iterable(("n", n) for n in range(400)).window(10, time=itself).count_by_key()
    hundreds = (
        tens.map(lambda pair: (pair[0][0], (pair[0][1].start, pair[1])))
        .window(100, time=lambda value: value[0])
        .map_values(lambda value: value[1])
        .reduce_by_key(operator.add)
    )
    assert hundreds.collect() == [(("n", Window(n, n + 100)), 100) for n in range(0, 400, 100)]


@pytest.mark.parametrize("right_is", [list, iter])
def test_windowed_flows_join(any_options, right_is):
    left, right = events(90, seed=1), events(60, seed=2)
    lefts = fm.from_iterable(iter(left)).window(5, time=itself)
    rights = fm.from_iterable(right_is(right)).window(5, time=itself)
    groups = groups_of(plain(right, 5, lateness=0 if right_is is iter else None)[0])
    expected = [(k, (v, w)) for k, v in plain(left, 5, lateness=0)[0] for w in groups[k]]
    assert Counter(lefts.join(rights)) == Counter(expected)


@pytest.mark.parametrize("source", [list, iter])
def test_datetimes_give_windows_of_datetimes(inline, source):
    india = timezone(timedelta(hours=5, minutes=30))
    for zone, start in [
        (None, datetime(2026, 3, 1, 12)),
        (india, datetime(2026, 3, 1, 6, tzinfo=UTC)),
    ]:
        pairs = [("k", datetime(2026, 3, 1, 12, minute, tzinfo=zone)) for minute in (1, 29)]
        flow = fm.from_iterable(source(pairs)).window(timedelta(hours=1), time=itself)
        window = Window(start, start + timedelta(hours=1))
        assert flow.count_by_key().collect() == [(("k", window), 2)]


def test_every_time_lies_in_its_window_whatever_the_rounding(inline):
    times = [n / 10 for n in range(-30, 30)] + [Decimal("0.7"), 4]
    found = fm.from_iterable([("k", time) for time in times]).window(0.1, time=itself).collect()
    assert [time for _, time in found] == times
    assert all(window.start <= float(time) < window.end for (_, window), time in found)


def test_nanoseconds_are_exact(inline):
    edge = 1_800_000_000 * 10**9
    flow = fm.from_iterable([("k", edge - 1), ("k", edge)]).window(10**9, time=itself)
    assert [window.end for _, window in flow.keys().collect()] == [edge, edge + 10**9]


def test_sliding_windows_get_separate_copies(inline):
    def spend(value):
        return value["coins"].pop(), value.pop("tag")

    pairs = [("k", {"at": 5, "coins": [1], "tag": b""})]
    flow = fm.from_iterable(pairs).window(3, every=1, time=lambda value: value["at"])
    assert flow.values().map(spend).collect() == [(1, b"")] * 3


def test_counting_lines_makes_no_python_call(tmp_path):
    (tmp_path / "a.log").write_text("".join(f"k{n % 7} {n}\n" for n in range(5000)))
    with fm.options(engine="inline"):
        pairs = fm.follow(tmp_path, idle_timeout=0.05).map(lambda line: line.split(" "))
        flow = pairs.map(lambda f: (f[0], int(f[1]))).window(60, time=itself).count_by_key()
        assert flow.values().sum() == 5000
    assert fm.last_run().native_fraction == 1


@pytest.mark.parametrize(
    ("size", "time", "complaint"),
    [
        (60, "12:00", "number of seconds"),
        (60, None, "number of seconds"),
        (60, True, "number of seconds"),
        (60, float("nan"), "in no window"),
        (60, float("inf"), "in no window"),
        (1, 2**62, "in no window"),
        (60, datetime(2026, 1, 1), "give the size as a timedelta"),
        (timedelta(1), 5, "give the size as a number"),
    ],
)
def test_a_bad_time_names_its_record(inline, size, time, complaint):
    good = datetime(2026, 1, 1) if isinstance(size, timedelta) else 1
    flow = fm.from_iterable(iter([("good", good), ("bad", time)])).window(size, time=itself)
    with pytest.raises(fm.StepError, match=complaint) as caught:
        flow.collect()
    assert caught.value.record[0] == "bad"


@pytest.mark.parametrize(
    "arguments",
    [{"size": 0}, {"size": "1m"}, {"every": -1}, {"every": 1e-9}, {"lateness": -1}, {"idle": 0}],
)
def test_bad_lengths_are_refused(arguments):
    with pytest.raises(fm.ConfigError, match=next(iter(arguments))):
        fm.from_iterable([]).window(**{"size": 60, "time": itself} | arguments)


def test_a_key_that_has_lost_its_window_is_refused(inline):
    flow = fm.from_iterable(iter([("k", 1)])).window(10, time=itself)
    with pytest.raises(fm.StepError, match="holds no Window"):
        flow.map(lambda pair: (pair[0][0], 1)).count_by_key().collect()


def test_distinct_past_the_splits_that_ranks_can_number(inline, tmp_path, monkeypatch):
    monkeypatch.setattr("flowmr.operators.aggregate.distinct._MAX_SPLITS", 2)
    # A finished file, since the number of a live source's splits depends on timing.
    (log := tmp_path / "app.log").write_text("1\n2\n3\n" * 20)
    windows = fm.read_text(log).map(lambda line: ("k", int(line))).window(10, time=abs)
    with fm.options(chunk_size=8):
        assert sorted(windows.distinct().values().collect()) == [1, 2, 3]
        with pytest.raises(fm.StepError, match="after 2 splits"):
            windows.distinct(lambda pair: pair[0]).collect()
