import datetime
import gc
import math
import random
import sys
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowmr.kernels._native import (
    Accumulator,
    BuildRows,
    FirstRows,
    KeyTable,
    Vector,
    keep_extremes,
    partition_keys,
    rows_by_partition,
    use_simd,
)
from flowmr.operators.keys.encoding import encode, encode_value
from flowmr.operators.keys.key_columns import key_vector
from flowmr.operators.keys.partitioner import ByKey
from flowmr.operators.records import objects

SEED = bytes(range(16))
texts = st.builds(
    lambda size, end: "x" * size + end,
    st.sampled_from([0, 7, 15, 16, 31, 253, 254]),
    st.text("a\0é", max_size=2),
)
ints = st.integers(-2, 2) | st.sampled_from([2**63 - 1, -(2**63)])
floats = ints.map(float) | st.sampled_from([-0.0, 0.5, math.nan, -math.nan, math.inf, 1e300])


def shapes(by_value):
    """Strategies, each for values that fit one vector."""

    def extend(inner):
        nested = [
            inner.map(lambda shape: shape | st.none()),
            st.lists(inner, min_size=1, max_size=3).map(lambda fields: st.tuples(*fields)),
        ]
        if by_value:
            names = st.sampled_from(["b", "a", "aa", "é"])
            nested.append(st.dictionaries(names, inner, min_size=1).map(st.fixed_dictionaries))
            nested.append(inner.map(lambda shape: st.lists(shape, max_size=2)))
        return st.one_of(nested)

    leaves = [texts, ints, floats, st.booleans(), st.tuples(ints, ints), st.tuples(floats, ints)]
    return st.recursive(st.sampled_from(leaves), extend, max_leaves=4)


def columns(by_value):
    return shapes(by_value).flatmap(lambda shape: st.lists(shape, min_size=1, max_size=8))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(keys=columns(by_value=True), seed=st.integers(0, 3))
def test_native_partitioning_agrees_with_mmh3(keys, seed):
    route, count = ByKey(seed, by_value=True), 2**32 - 1
    if vector := key_vector(keys, by_value=True):
        expected = route.partition_in_python(keys, count)
        assert partition_keys(vector, count, seed).to_list() == expected


@pytest.mark.parametrize("simd", [False, True])
def test_ints_and_their_pairs_are_partitioned_as_their_encodings_are(simd):
    rng, route = random.Random(0), ByKey(seed=5)
    numbers = [rng.randrange(-(2**63), 2**63) >> rng.randrange(64) for _ in range(201)]
    use_simd(simd)
    try:
        for keys in (numbers, list(zip(numbers, reversed(numbers), strict=True))):
            expected = route.partition_in_python(keys, 1000)
            assert partition_keys(Vector.from_list(keys), 1000, 5).to_list() == expected
    finally:
        use_simd(True)


def test_strs_of_any_size_are_partitioned_as_their_encodings_are():
    keys = [("abcdefg" * 10_000)[:size] for size in (*range(300), 2**16 - 1, 2**16, 2**16 + 1)]
    expected = ByKey(seed=5).partition_in_python(keys, 2**32 - 1)
    assert partition_keys(Vector.from_list(keys), 2**32 - 1, 5).to_list() == expected


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(columns(by_value=False), min_size=1, max_size=4))
def test_equal_keys_match_whatever_form_they_come_in(batches):
    table, numbers = KeyTable(SEED), {}
    for keys in batches:
        encodings = list(map(encode_value, keys))
        assert table.find(encodings).to_list() == [numbers.get(each, -1) for each in encodings]
        expected = [numbers.setdefault(each, len(numbers)) for each in encodings]
        assert table.insert(Vector.from_list(keys) or encodings)[0].to_list() == expected
        assert table.find(encodings).to_list() == expected
        if constant := Vector.constant(keys[0], 3):
            assert table.find(constant).to_list() == expected[:1] * 3


@pytest.mark.parametrize("key_of", [int, str, lambda n: (n % 7, n), lambda n: f"{n:40}"])
def test_a_table_keeps_its_groups_as_it_grows(key_of):
    keys = list(map(key_of, random.Random(0).choices(range(400_000), k=200_000)))
    table, numbers = KeyTable(SEED), {}
    groups, fresh = table.insert(Vector.from_list(keys))
    assert groups.to_list() == [numbers.setdefault(key, len(numbers)) for key in keys]
    assert [keys[row] for row in fresh.to_list()] == list(numbers)
    assert table.find([encode(key_of(-1)), encode(keys[0])]).to_list() == [-1, 0]


def test_keys_with_nearly_the_same_bytes_have_groups_of_their_own():
    day, edges = datetime.date(2000, 1, 1), [0, -1, 2**55, -(2**55), 1 - 2**55, 2**56, 2**56 - 1]
    columns = [
        [filler * size for filler in "\0aÿ" for size in range(1, 19)] + [""],
        [filler * size for filler in (b"\0", b"a", b"\xff") for size in range(1, 19)],
        [*edges, day.toordinal()],
        [day],
        *([(0, edge)] for edge in edges),
    ]
    table, keys = KeyTable(SEED), [key for column in columns for key in column]
    for column in columns:
        table.insert(Vector.from_list(column))
    assert table.find(list(map(encode, keys))).to_list() == list(range(len(keys)))


@pytest.mark.parametrize("repeats", [1, 2, 3])
def test_keys_with_one_hash_have_groups_of_their_own(repeats):
    # The hash multiplies by the XOR of a key's first word and the seed's, which here is zero.
    table = KeyTable(b"samehash" * 2)
    keys = Vector.from_list([f"samehash{n:8}" * repeats for n in range(1200)])
    assert table.insert(keys.slice(0, 1000))[0].to_list() == list(range(1000))
    assert table.find(keys).to_list() == [*range(1000), *[-1] * 200]


@pytest.mark.parametrize("term", [1, 0, -3, 2**63 - 1, -(2**63)])
def test_sums_of_a_constant_are_exact(term):
    numbers, sums = [n % 7 for n in range(1000)], Accumulator(sums=True)
    sums.add(Vector.from_list(numbers), Vector.constant(term, len(numbers)))
    assert objects(sums.values(0, 7)) == [numbers.count(group) * term for group in range(7)]


@pytest.mark.parametrize("terms", [(1, -5, 2**62), (-0.0,), (0.0, -0.0, 0.1, 1e300)])
@pytest.mark.parametrize("distinct", [3, 300, 30_000])
def test_sums_do_not_depend_on_where_new_groups_appear(terms, distinct):
    rng, sums, numbers, expected = random.Random(1), Accumulator(sums=True), {}, {}
    for length in (1, 69, 70, 71, 76, 1000, 5):
        groups = [numbers.setdefault(rng.randrange(distinct), len(numbers)) for _ in range(length)]
        values = rng.choices(terms, k=length)
        sums.add(Vector.from_list(groups), Vector.from_list(values))
        for group, value in zip(groups, values, strict=True):
            expected[group] = expected[group] + value if group in expected else value
    assert repr(objects(sums.values(0, len(numbers)))) == repr(list(expected.values()))


def test_matches_resume_where_the_limit_stopped_them():
    built, probes = [0, 1, 0, 0, 2, 1], [1, -1, 0, 0, 2]
    build_rows = BuildRows(Vector.from_list(built), 3)
    expected = [(p, b) for p, one in enumerate(probes) for b, it in enumerate(built) if one == it]
    for limit in range(1, 11):
        found, position = [], (0, 0)
        while position[0] < len(probes):
            probed, rows, position = build_rows.matches(Vector.from_list(probes), position, limit)
            assert len(probed) <= limit
            found += zip(probed.to_list(), rows.to_list(), strict=True)
        assert found == expected


def test_numbers_that_are_out_of_range_are_refused():
    wild = Vector.from_list([0, 5])
    for call in (
        lambda: Accumulator(sums=True).add(wild, wild),
        lambda: keep_extremes((Accumulator(sums=False),), wild, (wild,), 1, True, False),
        lambda: FirstRows().offer(wild, wild),
        lambda: BuildRows(wild, 2),
        lambda: rows_by_partition(wild, 2),
    ):
        with pytest.raises(IndexError):
            call()


def test_the_kernels_leak_nothing():
    keys = Vector.from_list([("long text " * 3, n % 50) for n in range(300)])

    def work():
        table, longest, first_rows = KeyTable(SEED), Accumulator(sums=False), FirstRows()
        groups, _ = table.insert(keys)
        keep_extremes((longest,), groups, keys.children[:1], 1, True, True)
        longest.values(0, 50)
        first_rows.offer(groups, groups)
        first_rows.still_first(0, 50)
        build_rows = BuildRows(groups, len(table))
        build_rows.matches(table.find(keys), (0, 0), 100)
        build_rows.mark_matched(groups)
        build_rows.matched_rows(True)
        rows_by_partition(partition_keys(keys, 3, 0), 3)

    work()
    references = sys.getrefcount(keys)
    tracemalloc.start()
    try:
        for _ in range(500):
            work()
        gc.collect()
        grown, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert grown < 10_000
    assert sys.getrefcount(keys) == references
