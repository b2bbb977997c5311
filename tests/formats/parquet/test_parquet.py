"""Parquet and Arrow, written and read."""

import datetime
import gzip
import itertools
import operator
import os
import pickle
import random
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sinks import parquet_sink, write

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError, OutputError
from flowmr.formats.arrow.reader import ArrowSource
from flowmr.formats.arrow.writer import ArrowSink
from flowmr.formats.parquet import pages, reader
from flowmr.formats.parquet.reader import ParquetSource
from flowmr.operators.context import Context
from flowmr.pushdown import Condition, Pushdown

NAN = float("nan")
DAY, MOMENT = datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4, 5, 6)
EVERYTHING = Pushdown()
OPERATORS = dict(
    zip(
        ["==", "!=", "<", "<=", ">", ">="],
        [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge],
        strict=True,
    )
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(source, pushdown=EVERYTHING, size=1 << 30, resume=False):
    cursor, context, rows = source.open(Options()), Context(Options()), []
    while split := cursor.take(size):
        for batch in pickle.loads(pickle.dumps(split)).batches(context, pushdown):
            rows += batch.objects()
        if resume:
            position, cursor = cursor.position(), source.open(Options())
            cursor.seek(position)
    return rows


def through_parquet(*splits, schema=None, **settings):
    write(parquet_sink("out", schema=schema), *splits, **settings)
    return read(ParquetSource("out"))


def through_arrow(*splits, **settings):
    return read(ArrowSource(write(ArrowSink(), *splits, **settings)))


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


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12", None],
        ["a/b", "", "é =%"],
        [-1, 2],
        [True, False],
        [DAY],
        [MOMENT],
        [0.5],
        [None],
    ],
)
def test_partition_columns_come_back_in_place_with_their_types(values):
    rows = [{"n": n, "k": value, "m": n, "_j": "1"} for n, value in enumerate(values)]
    write(parquet_sink("run=1/out/", partition_by=["_j", "k"]), rows)
    found = read(ParquetSource("run=1/out"))
    assert repr(sorted(found, key=lambda row: row["n"])) == repr(rows)


def test_partitions_are_exchanged_with_other_programs():
    rows = [{"n": 1, "year": 2024, "zip": "007"}, {"n": 2, "year": None, "zip": "a/b c"}]
    write(parquet_sink("ours/", partition_by=["year", "zip"]), rows)
    query = "from read_parquet('ours/*/*/*.parquet', hive_partitioning=true) order by n"
    with duckdb.connect() as database:
        assert database.sql(query).to_arrow_table().to_pylist() == rows
        database.sql(f"copy ({query}) to 'theirs' (format parquet, partition_by (year, zip))")
    assert read(ParquetSource("theirs")) == rows


def test_parquet_goes_to_standard_output_and_to_stores(capfdbinary):
    write(parquet_sink("-"), [{"a": None}], [{"a": 1}])
    assert pq.read_table(pa.py_buffer(capfdbinary.readouterr().out))["a"].to_pylist() == [None, 1]
    for url in ("memory://tables/out/", f"file://{os.getcwd()}/out/"):
        write(parquet_sink(url, partition_by="k"), [{"k": 1, "a": 2}])
        assert read(ParquetSource(url), size=100) == [{"k": 1, "a": 2}]


@pytest.mark.parametrize("small", [0, 1 << 20])
@pytest.mark.parametrize("size", [50, 999, 1 << 20])
def test_rows_do_not_depend_on_where_splits_end(monkeypatch, small, size):
    monkeypatch.setattr(reader, "SMALL_INPUT", small)
    rows = [{"n": n} for n in range(300)]
    for name, part in [("2", rows[:1]), ("3", []), ("10", rows[1:])]:
        pq.write_table(pa.Table.from_pylist(part), name, row_group_size=70)
    Path("4").touch()
    assert read(ParquetSource("."), size=size, resume=True) == rows
    assert read(ParquetSource("."), Pushdown(frozenset()), size=size) == [{}] * 300


def test_only_the_columns_in_use_are_read():
    pq.write_table(pa.table({"a": [1], "b": [{"c": 2}], "b.c": [3]}), "t")
    assert repr(read(ParquetSource("t", columns=["b.c", "a"]))) == "[{'b.c': 3, 'a': 1}]"
    assert read(ParquetSource("t"), Pushdown(frozenset({"b", "absent"}))) == [{"b": {"c": 2}}]
    with pytest.raises(InputError, match=r"'A'.*\['a', 'b'"):
        read(ParquetSource("t", columns=["A"]))


def test_skipping_row_groups_changes_no_result_and_hides_no_error():
    def outcome(rows, conditions):
        kept = []
        for row in rows:
            try:
                if all(OPERATORS[test](row[name], value) for name, test, value in conditions):
                    kept.append(row)
            except (TypeError, KeyError) as error:
                kept.append((row, type(error)))
        return repr(kept)

    chance = random.Random(1)
    pools = {
        "i": [1, 1, 2, 2**53 + 1, None],
        "f": [1.0, 1.0, -0.0, NAN, None],
        "s": ["a", "é", None],
    }
    pools["u"] = [1, 2**63]
    columns = {name: chance.choices(pool, k=40) for name, pool in pools.items()}
    columns["u"] = pa.array(columns["u"], pa.uint64())
    pq.write_table(pa.table(columns), "t", row_group_size=2)
    everything, skipped = read(ParquetSource("t")), 0
    values = [0, 1, 1.5, 2.0**53, NAN, "a", "z"]
    tests = list(itertools.starmap(Condition, itertools.product("ifsuz", OPERATORS, values)))
    for test in tests:
        conditions = (test, chance.choice(tests))[: chance.randint(1, 2)]
        rows = read(ParquetSource("t"), Pushdown(None, conditions))
        assert outcome(rows, conditions) == outcome(everything, conditions), conditions
        skipped += len(rows) < len(everything)
    assert skipped > 50


def test_explain_says_what_is_left_out():
    for year in (1, 2):
        os.makedirs(f"t/year={year}")
        pq.write_table(pa.table({"n": range(50)}), f"t/year={year}/x", row_group_size=10)
    pushdown = Pushdown(
        frozenset({"n", "year"}), (Condition("year", "==", 2), Condition("n", ">", 39))
    )
    assert ParquetSource("t").explain(Options(), pushdown) == (
        "read_parquet('t'), building columns: n, year; "
        "skipping 9 of 10 row groups by year == 2 and n > 39"
    )
    assert len(read(ParquetSource("t"), pushdown)) == 10


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-9],
        lambda data: b"a,b\n",
        lambda data: data[:4] + b"\xff" * 30 + data[34:],
    ],
)
def test_a_damaged_file_is_named(damage):
    pq.write_table(pa.table({"n": range(50)}), "t")
    Path("t").write_bytes(damage(Path("t").read_bytes()))
    with pytest.raises(InputError) as caught:
        read(ParquetSource("t"))
    assert caught.value.path == "t"


def test_a_bug_in_the_page_decoder_is_not_hidden_by_pyarrow(monkeypatch):
    pq.write_table(pa.table({"n": range(50)}), "t")
    monkeypatch.setattr(pages.PageDecoder, "_decode_values", lambda *_: {}["mistake"])
    with pytest.raises(InputError, match="KeyError: 'mistake'"):
        read(ParquetSource("t"))


def test_a_suffix_may_name_the_codec_but_not_a_wrapper():
    pq.write_table(pa.table({"n": [1]}), "t.parquet.gz", compression="gzip")
    assert read(ParquetSource("t.parquet.gz")) == [{"n": 1}]
    Path("t.parquet.gz").write_bytes(gzip.compress(Path("t.parquet.gz").read_bytes()))
    with pytest.raises(InputError, match=r"decompress a whole \.gz file first"):
        read(ParquetSource("t.parquet.gz"))


def test_planning_a_read_does_not_import_pyarrow():
    pq.write_table(pa.table({"n": [1]}), "t")
    script = (
        "import sys; from flowmr.formats.parquet.reader import *;"
        "from flowmr.formats import sinks;"
        "ParquetSource('t').open(Options()).take(9); sys.exit('pyarrow' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0


def test_tables_are_read_from_any_position():
    rows = [{"n": n, "s": f"text that is not inline {n % 3}"} for n in range(50)]
    for kind in (pa.string_view(), pa.dictionary(pa.int8(), pa.string())):
        table = pa.Table.from_pylist(rows, pa.schema({"n": pa.int8(), "s": kind}))
        source = ArrowSource(pa.Table.from_batches(table.to_batches(7)))
        assert read(source, size=99, resume=True) == rows
        assert read(source, Pushdown(frozenset())) == [{}] * 50
    other = ArrowSource(table.slice(1))
    assert source.open(Options()).identity() != other.open(Options()).identity()


def test_a_query_runs_again_but_a_spent_reader_is_an_error():
    with duckdb.connect() as database:
        query = ArrowSource(database.sql("select 1 as a"))
        assert read(query) == read(query) == [{"a": 1}]
    once = ArrowSource(pa.table({"a": [1]}).to_reader())
    assert read(once) == [{"a": 1}]
    with pytest.raises(InputError, match="only once"):
        read(once)
    with pytest.raises(ConfigError, match="from_iterable"):
        ArrowSource([{"a": 1}])
