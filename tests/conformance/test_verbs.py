"""Each verb equals a piece of plain Python, and no option changes that."""

import math

import pytest
from conformance.choices import any_options, exactly, examples, pairs, sources
from conformance.verbs import VERBS, chain, groups, joined
from hypothesis import given
from hypothesis import strategies as st

import flowmr as fm

pytestmark = pytest.mark.usefixtures("engine")
# With so little memory, the default engine would only repeat "local".
past_memory = pytest.mark.parametrize(
    "engine", ["inline", "local", pytest.param("ray", marks=pytest.mark.services)], indirect=True
)


@pytest.mark.parametrize("name", VERBS)
@examples(4)
@given(records=pairs(), source=sources(), options=any_options())
def test_a_verb_equals_plain_python(name, records, source, options):
    flow, expected, ordered = chain([name], source(records), records)
    with fm.options(**options):
        assert exactly(flow.collect(), ordered) == exactly(expected, ordered)


@examples(40)
@given(
    names=st.lists(st.sampled_from(list(VERBS)), min_size=2, max_size=5),
    records=pairs(),
    source=sources(),
    options=any_options(),
)
def test_a_chain_of_verbs_equals_plain_python(names, records, source, options):
    flow, expected, ordered = chain(names, source(records), records)
    with fm.options(**options):
        assert exactly(flow, ordered) == exactly(expected, ordered)


@pytest.mark.parametrize("parallelism", [1, 3])
def test_the_number_of_workers_changes_nothing(parallelism):
    records = [(n % 11, n) for n in range(500)]
    names = ["flat_map", "join with itself", "through, passing on", "sort_by", "limit"]
    flow, expected, _ = chain(names, fm.from_iterable(records), records)
    with fm.options(parallelism=parallelism):
        assert flow.collect() == expected


@past_memory
@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("verb", ["reduce_by_key", "group_by_key", "distinct", "sort_by", "cache"])
def test_state_past_the_memory_limit_spills_and_is_still_exact(verb, native, tmp_path):
    records = [(f"key {n * 7919 % 20_000}", n) for n in range(30_000)]
    flow = fm.from_iterable(records)
    flow, expected = {
        "reduce_by_key": (
            flow.reduce_by_key(min),
            [(k, min(v)) for k, v in groups(records).items()],
        ),
        "group_by_key": (flow.group_by_key().map_values(sorted), groups(records).items()),
        "distinct": (flow.keys().distinct(), dict(records)),
        "sort_by": (flow.sort_by(), records),
        "cache": (flow.cache(), records),
    }[verb]
    with fm.options(memory="256KB", native=native, temp_dir=tmp_path):
        assert sorted(flow) == sorted(expected)
    assert fm.last_run().spilled_bytes > 0
    assert not list(tmp_path.iterdir())


@past_memory
@pytest.mark.parametrize("how", ["inner", "left", "right", "outer", "semi", "anti"])
@pytest.mark.parametrize(("left", "right"), [(6000, 5000), (30, 6000), (6000, 0)])
def test_a_join_is_the_same_whichever_side_fits_in_memory(how, left, right):
    lefts = [(n % 4000, f"left {n}") for n in range(left)]
    rights = [(n % 4500 + 10, n) for n in range(right)]
    with fm.options(memory="256KB"):
        result = fm.from_iterable(lefts).join(fm.from_iterable(rights), how=how).collect()
    assert exactly(result, ordered=False) == exactly(joined(lefts, rights, how), ordered=False)


@pytest.mark.parametrize("reverse", [False, True])
def test_sort_by_puts_nan_last(reverse):
    numbers = [math.nan if n % 10 == 0 else n * 37 % 101 / 2 for n in range(300)]
    real = sorted((n for n in numbers if n == n), reverse=reverse)
    result = fm.from_iterable(numbers).sort_by(reverse=reverse).collect()
    assert exactly(result) == exactly(real + [math.nan] * 30)


@pytest.mark.parametrize("key", [None, lambda pair: pair[0]], ids=["by position", "by key"])
@pytest.mark.parametrize("names", [[], ["flat_map"], ["count_by_key"]], ids=str)
@examples(3)
@given(source=sources(), options=any_options())
def test_a_sample_is_the_same_under_any_options(key, names, source, options):
    records = [(n % 150, n) for n in range(300)]
    reference, everything, ordered = chain(names, fm.from_iterable(records), records)
    with fm.options(engine="inline", parallelism=1):
        expected = reference.sample(0.4, seed=3, key=key).collect()
    assert set(expected) < set(everything)
    assert 0.25 < len(expected) / len(everything) < 0.55
    with fm.options(**options):
        sample = chain(names, source(records), records)[0].sample(0.4, seed=3, key=key)
        assert exactly(sample, ordered) == exactly(expected, ordered)


def test_a_sample_by_key_keeps_or_drops_a_key_whole():
    sample = fm.from_iterable([(n % 50, n) for n in range(500)]).sample(0.5, key=lambda p: p[0])
    assert set(sample.count_by_key().values()) == {10}


@pytest.mark.parametrize("size", [1, 7])
def test_map_batches_gives_lists_of_at_most_size(size):
    batches = fm.from_iterable(range(50)).map_batches(lambda ns: [ns], size=size).collect()
    assert all(type(batch) is list and 0 < len(batch) <= size for batch in batches)
    assert [n for batch in batches for n in batch] == list(range(50))


def test_map_batches_takes_and_gives_arrow():
    rows = [{"n": n, "word": f"w{n}"} for n in range(40)]
    flow = fm.from_iterable(rows).map_batches(lambda b: b.select(["n"]), format="arrow", size=16)
    assert flow.collect() == [{"n": n} for n in range(40)]


def test_distinct_compares_dicts_and_lists_by_value():
    records = [{"a": 1, "b": [2]}, [1, 2], {"b": [2], "a": 1}, [1, 2], [2, 1]] * 10
    result = fm.from_iterable(records).distinct().collect()
    assert exactly(result, ordered=False) == exactly([records[0], [1, 2], [2, 1]], ordered=False)
