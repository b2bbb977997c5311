"""Values keep their types through Arrow and Parquet, or are refused."""

import datetime
import os
from decimal import Decimal
from pathlib import Path

import numpy
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sinks import parquet_sink, write
from support.sources import scan

from flowmr.errors import OutputError
from flowmr.formats.arrow.reader import ArrowSource
from flowmr.formats.arrow.writer import ArrowSink
from flowmr.formats.parquet.reader import ParquetSource

pytestmark = pytest.mark.usefixtures("put")
NAN = float("nan")
DAY, MOMENT = datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4, 5, 6)


def through_parquet(*splits, schema=None, **settings):
    write(parquet_sink("out", schema=schema), *splits, **settings)
    return scan(ParquetSource("out"))


def through_arrow(*splits, **settings):
    return scan(ArrowSource(write(ArrowSink(), *splits, **settings)))


@pytest.mark.parametrize("through", [through_parquet, through_arrow])
@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize(
    "values",
    [
        [None, 2**63 - 1, None],
        [None, NAN, -0.0],
        [None, "", "é"],
        [None, b"\xff"],
        [None, DAY],
        [MOMENT, None],
        [None, [], [None], [1, 2]],
        [None, {"a": None, "b": []}, {"a": DAY, "b": ["x"]}],
        [Decimal("1.50"), Decimal("12345.25")],
    ],
)
def test_nulls_widen_and_values_come_back_as_they_went(through, size, values):
    rows = [{"n": n, "x": value} for n, value in enumerate(values)]
    assert repr(through(rows[:1], rows[1:], size=size)) == repr(rows)


def test_missing_keys_are_null_and_order_is_the_first_record_s():
    rows = through_parquet(
        [{"a": 1, "b": {"x": 1}}], [{"b": {"y": 2}, "a": numpy.int32(2)}, {}], size=1
    )
    expected = [{"a": 1, "b": {"x": 1, "y": None}}, {"a": 2, "b": {"x": None, "y": 2}}]
    assert repr(rows) == repr([*expected, {"a": None, "b": None}])


@pytest.mark.parametrize("through", [through_parquet, through_arrow])
@pytest.mark.parametrize("size", [1, 10])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (1, 1.5),
        (1.5, 1),
        (1, True),
        (1, "1"),
        ("a", b"a"),
        (DAY, MOMENT),
        ([1], [1.5]),
        (1, 2**64),
        ([1], {1}),
        (MOMENT, MOMENT.replace(tzinfo=datetime.UTC)),
        (None, object()),
        (None, ("a", 1)),
    ],
)
def test_another_type_is_an_error_wherever_batches_end(through, size, first, second):
    with pytest.raises(OutputError, match="column 'x'"):
        through([{"x": None}, {"x": first}, {"x": second}], size=size)
    assert os.listdir() == []


def test_another_key_is_an_error():
    with pytest.raises(OutputError, match="the key 'b'"):
        through_parquet([{"a": 1}, {"a": 2, "b": 3}])
    with pytest.raises(OutputError, match="the key 'b'"):
        through_parquet([{"a": 2, "b": 3}], schema={"a": "int64"})
    with pytest.raises(OutputError, match="Map each record to a dict"):
        through_arrow([("a", 1)])


def test_a_schema_sets_names_and_types():
    schema = pa.schema({"a": pa.float32(), "b": pa.uint64(), "c": pa.map_(pa.string(), pa.int8())})
    rows = through_parquet([(1, 2**63, {"k": 1}), {"a": 0.5}], schema=schema)
    assert rows == [{"a": 1.0, "b": 2**63, "c": [("k", 1)]}, {"a": 0.5, "b": None, "c": None}]
    assert pq.read_schema("out").types[:2] == schema.types[:2]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("int64", 1.5),
        ("int8", 300),
        ("string", 1),
        ("date32", MOMENT),
        ("timestamp[s]", MOMENT),
        ("float32", 1e300),
        ("float64", 2**53 + 1),
        (pa.struct({"a": pa.int8()}), {"a": 1, "b": 2}),
    ],
)
def test_a_schema_never_truncates(kind, value):
    with pytest.raises(OutputError, match="The schema says"):
        through_parquet([{"x": value}], schema={"x": kind})


def test_no_records_make_an_empty_table():
    assert through_parquet() == through_arrow() == []
    assert through_parquet(schema={"a": "int8"}) == []
    assert pq.read_schema("out").names == ["a"]


def test_all_parts_share_one_schema():
    write(parquet_sink("out/"), [{"a": None}], [{"a": 1}], shares=True)
    assert [pq.read_schema(path).types for path in Path("out").glob("part*")] == [[pa.int64()]] * 2
