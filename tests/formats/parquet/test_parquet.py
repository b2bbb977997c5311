"""Parquet, written and read."""

import datetime
import gzip
import itertools
import operator
import os
import random
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sinks import parquet_sink, write
from support.sources import scan

from flowmr.config.options import Options
from flowmr.errors import InputError
from flowmr.formats.parquet import pages, reader
from flowmr.formats.parquet.reader import ParquetSource
from flowmr.pushdown import Condition, Pushdown

pytestmark = pytest.mark.usefixtures("put")
NAN = float("nan")
DAY, MOMENT = datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4, 5, 6)
OPERATORS = dict(
    zip(
        ["==", "!=", "<", "<=", ">", ">="],
        [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge],
        strict=True,
    )
)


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
    found = scan(ParquetSource("run=1/out"))
    assert repr(sorted(found, key=lambda row: row["n"])) == repr(rows)


def test_partitions_are_exchanged_with_other_programs():
    rows = [{"n": 1, "year": 2024, "zip": "007"}, {"n": 2, "year": None, "zip": "a/b c"}]
    write(parquet_sink("ours/", partition_by=["year", "zip"]), rows)
    query = "from read_parquet('ours/*/*/*.parquet', hive_partitioning=true) order by n"
    with duckdb.connect() as database:
        assert database.sql(query).to_arrow_table().to_pylist() == rows
        database.sql(f"copy ({query}) to 'theirs' (format parquet, partition_by (year, zip))")
    assert scan(ParquetSource("theirs")) == rows


def test_parquet_goes_to_standard_output_and_to_stores(capfdbinary):
    write(parquet_sink("-"), [{"a": None}], [{"a": 1}])
    assert pq.read_table(pa.py_buffer(capfdbinary.readouterr().out))["a"].to_pylist() == [None, 1]
    for url in ("memory://tables/out/", f"file://{os.getcwd()}/out/"):
        write(parquet_sink(url, partition_by="k"), [{"k": 1, "a": 2}])
        assert scan(ParquetSource(url), size=100) == [{"k": 1, "a": 2}]


@pytest.mark.parametrize("small", [0, 1 << 20])
@pytest.mark.parametrize("size", [50, 999, 1 << 20])
def test_rows_do_not_depend_on_where_splits_end(monkeypatch, small, size):
    monkeypatch.setattr(reader, "SMALL_INPUT", small)
    rows = [{"n": n} for n in range(300)]
    for name, part in [("2", rows[:1]), ("3", []), ("10", rows[1:])]:
        pq.write_table(pa.Table.from_pylist(part), name, row_group_size=70)
    Path("4").touch()
    assert scan(ParquetSource("."), size=size, resume=True) == rows
    assert scan(ParquetSource("."), Pushdown(frozenset()), size=size) == [{}] * 300


def test_only_the_columns_in_use_are_read():
    pq.write_table(pa.table({"a": [1], "b": [{"c": 2}], "b.c": [3]}), "t")
    assert repr(scan(ParquetSource("t", columns=["b.c", "a"]))) == "[{'b.c': 3, 'a': 1}]"
    assert scan(ParquetSource("t"), Pushdown(frozenset({"b", "absent"}))) == [{"b": {"c": 2}}]
    with pytest.raises(InputError, match=r"'A'.*\['a', 'b'"):
        scan(ParquetSource("t", columns=["A"]))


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
    everything, skipped = scan(ParquetSource("t")), 0
    values = [0, 1, 1.5, 2.0**53, NAN, "a", "z"]
    tests = list(itertools.starmap(Condition, itertools.product("ifsuz", OPERATORS, values)))
    for test in tests:
        conditions = (test, chance.choice(tests))[: chance.randint(1, 2)]
        rows = scan(ParquetSource("t"), Pushdown(None, conditions))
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
    assert len(scan(ParquetSource("t"), pushdown)) == 10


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
        scan(ParquetSource("t"))
    assert caught.value.path == "t"


def test_a_bug_in_the_page_decoder_is_not_hidden_by_pyarrow(monkeypatch):
    pq.write_table(pa.table({"n": range(50)}), "t")
    monkeypatch.setattr(pages.PageDecoder, "_decode_values", lambda *_: {}["mistake"])
    with pytest.raises(InputError, match="KeyError: 'mistake'"):
        scan(ParquetSource("t"))


def test_a_suffix_may_name_the_codec_but_not_a_wrapper():
    pq.write_table(pa.table({"n": [1]}), "t.parquet.gz", compression="gzip")
    assert scan(ParquetSource("t.parquet.gz")) == [{"n": 1}]
    Path("t.parquet.gz").write_bytes(gzip.compress(Path("t.parquet.gz").read_bytes()))
    with pytest.raises(InputError, match=r"decompress a whole \.gz file first"):
        scan(ParquetSource("t.parquet.gz"))


def test_planning_a_read_does_not_import_pyarrow():
    pq.write_table(pa.table({"n": [1]}), "t")
    script = (
        "import sys; from flowmr.formats.parquet.reader import *;"
        "from flowmr.formats import sinks;"
        "ParquetSource('t').open(Options()).take(9); sys.exit('pyarrow' in sys.modules)"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 0
