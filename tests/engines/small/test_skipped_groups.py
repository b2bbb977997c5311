"""A large Parquet file needs no workers if a filter skips most of it."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flowmr as fm

ROWS = 600_000


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path, draw = tmp_path_factory.mktemp("groups") / "t.parquet", random.Random(1).random
    values = [draw() for _ in range(ROWS)]
    pq.write_table(pa.table({"n": range(ROWS), "x": values}), path, row_group_size=20_000)
    return path, values


def test_a_filter_that_skips_most_row_groups_needs_no_workers(table, worker_runs):
    path, values = table
    rows = fm.read_parquet(path).filter(lambda row: 110_000 <= row["n"] < 150_000)
    assert rows.map(lambda row: row["x"]).collect() == values[110_000:150_000]
    assert not worker_runs


def test_a_filter_that_skips_few_row_groups_gets_workers(table, worker_runs):
    path, values = table
    rows = fm.read_parquet(path).filter(lambda row: row["x"] < 0.01)
    assert rows.map(lambda row: row["x"] + row["n"]).count() == sum(x < 0.01 for x in values)
    assert worker_runs


def test_a_source_that_is_used_twice_skips_nothing_and_gets_workers(table, worker_runs):
    rows = fm.read_parquet(table[0])
    first, last = rows.filter(lambda r: r["n"] < 5), rows.filter(lambda r: r["n"] >= ROWS - 5)
    assert first.union(last).count() == 10
    assert worker_runs


def test_a_damaged_file_is_reported_by_the_run():
    Path("bad.parquet").write_bytes(b"x" * (2 << 20))
    with pytest.raises(fm.InputError, match="no Parquet file"):
        fm.read_parquet("bad.parquet").filter(lambda row: row["n"] < 5).count()
