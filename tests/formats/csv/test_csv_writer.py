"""CSV holds exactly what it was given, or refuses it."""

import csv
import dataclasses
import io
from collections import namedtuple

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.sinks import csv_sink, written

import flowmr as fm
from flowmr.errors import OutputError

pytestmark = pytest.mark.usefixtures("put")
Point = namedtuple("Point", "x y")


@dataclasses.dataclass
class Account:
    _id: int
    balance: float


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


@pytest.mark.parametrize("delimiter", [",", "\t", "|"])
def test_a_csv_row_of_empty_cells_is_read_back(tmp_path, delimiter):
    lookalike = f'"\n{delimiter}\n'
    rows = [{"a": "", "b": ""}, {"a": lookalike, "b": ""}, {"b": None}, {"a": None, "b": None}]
    with fm.options(engine="inline"):
        fm.from_iterable(rows).write_csv(tmp_path / "rows.csv", delimiter=delimiter)
        read = fm.read_csv(tmp_path / "rows.csv").collect()
    assert read == [{"a": row.get("a") or "", "b": ""} for row in rows]
