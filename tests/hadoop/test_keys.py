"""Keys, their reducers and their order, against plain Python."""

import re
from decimal import Decimal
from functools import cmp_to_key

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from flowmr.hadoop.key_fields import KeyComparator, KeyPartitioner
from flowmr.hadoop.lines import KeyRule, split_at_lines, to_bytes, vector_of
from flowmr.hadoop.properties import Properties

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
pieces = st.sampled_from(
    [b"a", b"\0", b"\xff", b"\xc3\xa9", b"\t", b"::", b":", b"-", b".", b"0", b"7", b"12"]
)
lines = st.lists(st.lists(pieces, max_size=8).map(b"".join), min_size=1, max_size=25)
separators = st.sampled_from([b"\t", b"::", b"\xc3\xa9"])
modifiers = st.sampled_from(["", "n", "r", "nr"])
small = st.integers(0, 3)
spans = st.lists(
    st.tuples(st.integers(1, 3), st.integers(1, 3), small, small, modifiers), min_size=1, max_size=2
)


def raw(data):
    return data.decode("latin-1")


def byte_hash(data, total):
    for byte in data:
        total = (31 * total + byte - 256 * (byte > 127)) % 2**32
    return total % 2**31


def picked(key, separator, span):
    first, first_byte, last, last_byte, _ = span
    fields = key.split(separator)

    def offset(field):
        return sum(len(each + separator) for each in fields[: field - 1])

    start, end = offset(first) + first_byte - 1, len(key)
    if 0 < last <= len(fields):
        end = offset(last) + (last_byte or len(fields[last - 1]))
    return key[start:end] if start < len(key) else None


def number(text):
    sign, whole, fraction = re.match(rb"(-?)(\d*)\.?(\d*)", text).groups()
    return Decimal(f"{raw(sign)}0{raw(whole)}.{raw(fraction)}0")


def properties(separator, chosen, options, spans):
    text = " ".join("-k{}.{},{}.{}{}".format(*span) for span in spans)
    field_separator = f"map.output.key.field.separator={separator.decode()}"
    return Properties([field_separator, chosen, f"{options}={text}"])


@quick
@given(lines, separators, st.integers(1, 3), st.sampled_from([b"\t", b"", b"\xff"]))
def test_a_key_runs_to_the_nth_separator(lines, separator, count, value_separator):
    pairs = KeyRule(raw(separator), count).cut(b"\n".join(lines) + b"\n", raw(value_separator))
    rows = [line.split(separator, count) for line in lines]
    keys = [separator.join(row[:count]) for row in rows]
    assert pairs.keys.to_list() == list(map(raw, keys))
    values = [b"".join(row[count:]) + b"\n" for row in rows]
    assert to_bytes(pairs.lines) == b"".join(
        map(value_separator.join, zip(keys, values, strict=True))
    )


@quick
@given(lines, st.integers(1, 99))
def test_the_default_hash_is_over_signed_bytes_from_one(keys, count):
    partitions = KeyPartitioner.of(Properties([]), count).partitions(
        vector_of(list(map(raw, keys)))
    )
    assert partitions.to_list() == [byte_hash(key, 1) % count for key in keys]


@quick
@given(lines, separators, spans, st.integers(1, 99))
def test_the_key_field_hash_is_over_the_fields_from_zero(keys, separator, spans, count):
    chosen = "mapred.partitioner.class=KeyFieldBasedPartitioner"
    given = properties(separator, chosen, "mapred.text.key.partitioner.options", spans)
    partitions = KeyPartitioner.of(given, count).partitions(vector_of(list(map(raw, keys))))
    fields = [b"".join(picked(key, separator, span) or b"" for span in spans) for key in keys]
    assert partitions.to_list() == [byte_hash(each, 0) % count for each in fields]


def test_with_no_fields_it_is_javas_hash_of_a_string():
    given = Properties(["mapred.partitioner.class=KeyFieldBasedPartitioner"])
    keys = vector_of([raw(key.encode()) for key in ("hello", "é", "😀")])
    partitions = KeyPartitioner.of(given, 9973).partitions(keys).to_list()
    assert partitions == [99162322 % 9973, 233, (31 * 0xD83D + 0xDE00) % 9973]


@quick
@given(lines, separators, spans)
@example([b"a\t\0\tz", b"a\t\tz", b"a"], b"\t", [(2, 1, 2, 0, "")])
def test_the_comparator_goes_by_its_fields_alone(keys, separator, spans):
    def compare(*both):
        for span in spans:
            read = number if "n" in span[-1] else bytes
            fields = (picked(key, separator, span) for key in both)
            a, b = (() if field is None else (read(field),) for field in fields)
            if a != b:
                return -1 if (a < b) != ("r" in span[-1]) else 1
        return 0

    chosen = "mapred.output.key.comparator.class=KeyFieldBasedComparator"
    given = properties(separator, chosen, "mapred.text.key.comparator.options", spans)
    places = KeyComparator.of(given).sort_keys(vector_of(list(map(raw, keys)))).to_list()
    alone = [KeyComparator.of(given).sort_keys(vector_of([raw(key)])).to_list()[0] for key in keys]
    assert alone == places, "a key's place must not depend on the rest of its batch"
    order = sorted(range(len(keys)), key=places.__getitem__)
    assert [keys[row] for row in order] == sorted(keys, key=cmp_to_key(compare))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-n", ["-10", "-9.5", "x", "1e9", "9.25", "9.3", "010", f"{10**20}", f"{10**20 + 1}"]),
        ("-nr", [f"{10**20 + 1}", f"{10**20}", "10", "9", "-0.5", "-1"]),
        ("-r", ["é", "ab", "a", "9", "10"]),
        ("-r -k 2,2 -k1,1n", ["9\tb", "10\tb", "1\ta"]),
    ],
)
def test_options_order_a_reducers_input(hadoop, options, expected):
    hadoop.write("in", "\n".join(reversed(expected)))
    lines = hadoop.lines(
        "-D mapreduce.job.output.key.comparator.class="
        "org.apache.hadoop.mapreduce.lib.partition.KeyFieldBasedComparator "
        f"-D 'mapreduce.partition.keycomparator.options={options}' "
        "-D stream.num.map.output.key.fields=2"
    )
    assert lines == [f"{key}\t" for key in expected]


@quick
@given(lines)
def test_a_bundle_holds_a_keys_lines_in_order(lines):
    pairs = KeyRule().cut(b"\n".join(lines) + b"\n", "\t")
    expected = {}
    for key, line in zip(pairs.keys.to_list(), pairs.lines.to_list(), strict=True):
        expected.setdefault(key, []).append(line)
    keys, bundles = pairs.bundle_by_key()
    assert keys.to_list() == list(expected)
    assert [bundle.split("\n") for bundle in bundles.to_list()] == list(expected.values())


def test_a_large_read_is_cut_into_batches_of_whole_lines():
    data = b"ab\n" * 5 + b"a long line\n" + b"c\n"
    assert list(split_at_lines(data, 6)) == [b"ab\nab\n", b"ab\nab\n", b"ab\na long line\n", b"c\n"]
