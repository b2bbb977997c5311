"""The rules that hold for every verb."""

import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import math
import uuid
from pathlib import Path

import numpy as np
import pytest
from conformance.choices import any_options, exactly, examples
from conformance.verbs import groups
from hypothesis import given

import flowmr as fm

pytestmark = pytest.mark.usefixtures("engine")

# Each gives `(key, the number of its values)`, by way of one keyed verb.
COUNTS = {
    "reduce_by_key": lambda f: f.reduce_by_key(lambda a, b: a + b),
    "aggregate_by_key": lambda f: f.aggregate_by_key(int, lambda n, _: n + 1, lambda a, b: a + b),
    "count_by_key": lambda f: f.count_by_key(),
    "group_by_key": lambda f: f.group_by_key().map_values(len),
    "map_groups": lambda f: f.map_groups(lambda key, values: [(key, sum(values))]),
    "cogroup": lambda f: f.cogroup(fm.from_iterable([])).map_values(lambda sides: len(sides[0])),
    "join": lambda f: f.join(f).count_by_key().map_values(math.isqrt),
}
keyed_verbs = pytest.mark.parametrize("count", COUNTS.values(), ids=COUNTS)


def counted(flow):
    return flow.map(lambda record: fm.increment("calls") or record)


def calls():
    return fm.last_run().counters.get("calls", 0)


def test_a_flow_is_lazy_immutable_and_run_by_each_action():
    fm.from_iterable([0]).map(lambda n: 1 / n).frequencies()
    flow = counted(fm.from_iterable(range(20)))
    flow.filter(lambda n: n > 5)
    for _ in range(2):
        assert flow.collect() == list(range(20))
        assert calls() == 20


def test_a_flow_is_its_own_copy():
    flow = fm.from_iterable([1])
    assert copy.copy(flow) is flow and copy.deepcopy([flow])[0] is flow


def test_a_flow_used_twice_in_one_action_runs_once():
    flow = counted(fm.from_iterable(iter(range(20)))).key_by(lambda n: n)
    assert flow.join(flow.map_values(str)).union(flow).count() == 40
    assert calls() == 20


def test_a_cache_is_filled_by_its_first_complete_pass():
    flow = counted(fm.from_iterable(range(3000))).cache()
    assert flow.take(1) == [0]
    assert flow.count() == 3000
    assert flow.map(abs).collect() == list(range(3000))
    assert calls() == 0


def test_a_second_run_over_a_spent_iterator_is_an_error():
    flow = fm.from_iterable(iter(range(5)))
    assert flow.count() == 5
    with pytest.raises(fm.FlowError, match="iterator"):
        flow.count()


@examples(5)
@given(options=any_options())
def test_files_come_in_natural_order_and_a_list_as_given(options):
    lines = {f"day{day}.log": [f"{day} {n}" for n in range(40)] for day in (1, 2, 10)}
    for name, some in lines.items():
        Path(name).write_text("\n".join(some))
    with fm.options(**options):
        assert fm.read_text("*.log").collect() == [x for some in lines.values() for x in some]
        given_order = fm.read_text(["day10.log", "day1.log"], with_path=True).collect()
    assert given_order == [(name, x) for name in ["day10.log", "day1.log"] for x in lines[name]]


@pytest.mark.parametrize("native", [True, False])
def test_records_arrive_with_the_type_that_they_left_with(native):
    class Name(str):
        pass

    kinds = [
        *[True, 1, 1.0, -0.0, math.inf, 2**64 + 1, -(10**40), 1j, None, decimal.Decimal("1.10")],
        *["", "\ud800", "\0", Name("ann"), b"a", bytearray(b"a"), uuid.UUID(int=1)],
        *[np.int8(1), np.float64(1), np.str_("a"), np.bool_(True), np.arange(6).reshape(2, 3).T],
        *[(), (1, "a"), [1, "a"], {1}, frozenset([1]), range(3), {"b": 1, "a": None}, {1: 2}],
        *[collections.Counter("aab"), collections.OrderedDict(a=1), datetime.date(2020, 2, 29)],
    ]
    # Kernels handle a run of keys of one type, and must leave a mixed run to Python.
    records = [kind for kind in kinds for _ in range(40)] + kinds
    flow = fm.from_iterable(enumerate(records)).map(lambda pair: (pair[0], pair[1]))
    with fm.options(native=native, buffer=40):
        shuffled = flow.reduce_by_key(lambda a, b: a).sort_by(lambda pair: pair[0])
        result = shuffled.values().collect()
    assert exactly(result) == exactly(records)
    assert list(map(type, result)) == list(map(type, records))


@keyed_verbs
def test_a_pair_is_a_tuple_or_a_list_of_two(count):
    assert count(fm.from_iterable([("a", 1), ["a", 1]])).collect() == [("a", 2)]
    for record in ["US", ("a", 1, 2), {"a": 1, "b": 2}, None]:
        with pytest.raises(fm.StepError, match="pair") as caught:
            count(fm.from_iterable([record])).collect()
        assert caught.value.record == record


@keyed_verbs
@examples(3)
@given(options=any_options())
def test_keys_are_equal_when_a_dict_says_so(count, options):
    point = collections.namedtuple("point", "x y")
    colour = enum.Enum("colour", "red green")
    cell = dataclasses.make_dataclass("cell", ["row"], frozen=True)
    # A dict itself raises if it has to compare a Decimal with a NumPy integer, so those differ.
    keys = [1, 1.0, True, decimal.Decimal(1), 0, np.int64(0), -0.0, 2**53 + 1, 2.0**53, "a", b"a"]
    keys += [None, ("x", None), (1, 2), point(1.0, 2), frozenset("abc"), frozenset("cba")]
    keys += [datetime.date(2020, 1, 1), decimal.Decimal("0.5"), 0.5, *colour, cell(1), cell(1.0)]
    records = [(key, 1) for key in keys for _ in range(5)]
    expected = {key: len(values) for key, values in groups(records).items()}
    with fm.options(**options):
        result = count(fm.from_iterable(records)).collect()
    assert len(result) == len(expected)
    assert dict(result) == expected


@keyed_verbs
@pytest.mark.parametrize("memory", ["1GB", "64KB"])
def test_all_nans_are_one_key(count, memory):
    records = [(float("nan") if n % 100 == 0 else n / 2, 1) for n in range(2000)]
    with fm.options(memory=memory):
        repeated = count(fm.from_iterable(records)).filter(lambda pair: pair[1] > 1).collect()
    assert exactly(repeated) == exactly([(math.nan, 20)])


@keyed_verbs
def test_a_key_with_no_stable_hash_is_refused(count):
    with pytest.raises(fm.StepError, match="tuple"):
        count(fm.from_iterable([([1], 1)])).collect()
    with pytest.raises(fm.StepError, match="key"):
        count(fm.from_iterable([1, 1]).map(lambda n: (object(), n))).collect()


def test_what_a_function_captures_is_bound_when_the_verb_is_called():
    flow, table = fm.from_iterable([1]), {"factor": 2}
    for digit in range(3):
        flow = flow.map(lambda n: n * 10 + digit)  # noqa: B023
    flow = flow.map(lambda n: n * table["factor"])
    table["factor"] = 0
    assert flow.collect() == [2024]


def test_a_function_reaches_each_worker_once_and_afresh_for_each_run(engine):
    seen = []
    flow = fm.from_iterable(range(500)).map(lambda n: seen.append(n) or len(seen))
    for _ in range(2):
        with fm.options(mappers=5, buffer=8):
            firsts = flow.collect().count(1)
        # On a cluster, a worker is a task.
        assert 1 <= firsts <= (2 if engine != "ray" else 100)
    assert seen == []


@pytest.mark.parametrize("native", [True, False])
def test_repeated_records_are_separate_copies(native):
    def mark(record):
        record.append("seen")
        return len(record)

    given_list = [["a"], ["b"]]
    flow = fm.from_iterable(given_list)
    cached = flow.map(list).cache()
    repeats = flow.key_by(len).join(fm.from_iterable([(1, n) for n in range(3)]))
    with fm.options(native=native):
        for _ in range(2):
            assert flow.map(mark).collect() == cached.map(mark).collect() == [2, 2]
        assert flow.map(mark).union(flow.map(mark)).collect() == [2] * 4
        assert repeats.map(lambda pair: mark(pair[1][0])).collect() == [2] * 6
        cached.collect()[0].append("changed by the caller")
        assert cached.collect() == given_list == [["a"], ["b"]]


def test_one_object_given_many_times_is_many_records():
    flow = fm.from_iterable([[]] * 200).map(lambda record: record.append(1) or len(record))
    assert flow.collect() == [1] * 200
