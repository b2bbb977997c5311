"""Text, JSON Lines and CSV hold exactly what they were given, or refuse it."""

import csv
import dataclasses
import datetime
import enum
import io
import json
import os
from collections import namedtuple
from decimal import Decimal
from pathlib import Path

import numpy
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.sinks import csv_sink, jsonl_sink, parts_of, text_sink, write

from flowmr.errors import OutputError

NAN = float("nan")
Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", {"RED": "red"})


class Moment(datetime.datetime):
    pass


@dataclasses.dataclass
class Account:
    _id: int
    balance: float


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(writer, *splits, size=1000, native=False, **arguments):
    assert write(writer("out", **arguments), *splits, size=size, native=native) == sum(
        map(len, splits)
    )
    return Path("out").read_bytes().decode(errors="surrogateescape")


def test_text_is_the_str_of_each_record():
    records = ["é", "", "a\rb", 1, None, ("a", 1.5), "\udcff"]
    assert written(text_sink, records) == "".join(f"{record}\n" for record in records)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    ("record", "cause"),
    [("a\nb", "line end"), ("a\n", "line end"), (b"a", "bytes"), ("\ud800", "surrogate")],
)
def test_text_that_would_not_read_back_is_refused(record, cause, native):
    with pytest.raises(OutputError, match=cause) as caught:
        written(text_sink, ["x"] * 9 + [record, "y"], native=native)
    assert f"record: {record!r}" in str(caught.value)
    assert os.listdir() == []


def test_parts_stay_near_a_megabyte():
    parts = parts_of(text_sink("out"), ["x" * 99] * 50_000)
    assert [sum(len(piece.data) for piece in part.fragments) >> 20 for part in parts] == [1] * 4 + [
        0
    ]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ([2**53 + 1, 2**64 + 1, -(2**80)], [2**53 + 1, 2**64 + 1, -(2**80)]),
        ({"a": None, "b": (1, "null\n")}, {"a": None, "b": [1, "null\n"]}),
        ({1: 2, None: 3, 2**70: 4}, {"1": 2, "null": 3, str(2**70): 4}),
        (Point(1, Colour.RED), [1, "red"]),
        (Account(7, 0.5), {"_id": 7, "balance": Decimal("0.5")}),
        ([Decimal("0.10000000000000000001")], [Decimal("0.10000000000000000001")]),
        ([numpy.int64(3), numpy.float64(0.5), numpy.arange(2)], [3, Decimal("0.5"), [0, 1]]),
        (Moment(2020, 1, 2, 3), "2020-01-02T03:00:00"),
        ([datetime.date(2020, 1, 2), None], ["2020-01-02", None]),
    ],
)
def test_json_keeps_values_exactly(record, expected):
    assert json.loads(written(jsonl_sink, [record]), parse_float=Decimal) == expected


def test_json_refuses_what_it_cannot_spell():
    loop = []
    loop.append(loop)
    numbers = [
        NAN,
        {"a": [None, float("inf")]},
        Account(1, NAN),
        numpy.array([NAN]),
        Decimal("NaN"),
    ]
    for record in [*numbers, {NAN: 1}, {1}, b"a", {1: 0, "1": 0}, {(1,): 0}, "\ud800", loop]:
        with pytest.raises(OutputError, match="JSON"):
            written(jsonl_sink, [1, record])


cells = st.none() | st.integers() | st.floats() | st.text('a,;"\r\n é', max_size=4)


@settings(
    max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    rows=st.lists(st.dictionaries(st.sampled_from("abc"), cells), max_size=8),
    cut=st.integers(0, 8),
    size=st.integers(1, 4),
    delimiter=st.sampled_from(",;\t]1"),
)
def test_csv_reads_back_the_same_wherever_splits_end(rows, cut, size, delimiter):
    rows = [{"c": 1, "a": 2, "b": 3}, *rows]
    text = written(csv_sink, rows[:cut], rows[cut:], size=size, delimiter=delimiter)
    assert text == written(csv_sink, rows, names=list("cab"), delimiter=delimiter)
    assert list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter)) == [
        {name: "" if row.get(name) is None else str(row[name]) for name in "abc"} for row in rows
    ]


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    ("rows", "names", "expected"),
    [
        ([("a", 1), ("b", 2)], None, "a,1\nb,2\n"),
        ([("a", 1), ["b", 2]], ["word", "n"], "word,n\na,1\nb,2\n"),
        ([Point(1, 2), Point(3, 4)], ["y", "x"], "y,x\n2,1\n4,3\n"),
        ([Account(1, 2.0)], None, "_id,balance\n1,2.0\n"),
        ([{"a": ""}, {"a": None}], None, 'a\n""\n""\n'),
    ],
)
def test_csv_takes_rows_of_each_kind(rows, names, expected, native):
    assert written(csv_sink, rows, names=names, native=native) == expected


@pytest.mark.parametrize("cut", [0, 1])
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"a": 1}, {"a": 2, "b": 3}], "the key 'b'.*names="),
        ([(1, 2), (1, 2, 3)], "3 unnamed values"),
        ([{"a": 1}, (1,)], "same columns"),
        ([{"a": 1}, {"a": [1]}], "cannot hold a list"),
        ([{"a": 1}, {1: 1}], "must be a str"),
        (["ab"], "Map each record to a dict"),
        ([{}], "no keys"),
    ],
)
def test_csv_drops_nothing_silently(rows, cause, cut):
    with pytest.raises(OutputError, match=cause):
        written(csv_sink, rows[:cut], rows[cut:])


@pytest.mark.parametrize("native", [False, True])
def test_escaped_formulas_stay_text_and_numbers_stay_numbers(native):
    rows = [{"=h": text, "n": -1} for text in ("=1+1", "@a,b", "-2", "a=b")]
    expected = "'=h,n\n'=1+1,-1\n\"'@a,b\",-1\n'-2,-1\na=b,-1\n"
    assert written(csv_sink, rows, escape_formulas=True, native=native) == expected
