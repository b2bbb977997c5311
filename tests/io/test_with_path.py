"""`with_path` gives `(path, record)` from every reader, natively and with pushdown."""

import json

import pytest
from support.sources import batches

import flowmr as fm
from flowmr.formats.csv.reader import CsvSource
from flowmr.formats.json.array_reader import JsonArraySource
from flowmr.formats.json.reader import JsonSource
from flowmr.formats.parquet.reader import ParquetSource

ROWS = {name: [{"n": n, "city": f"{name}{n}"} for n in range(40)] for name in "ab"}


@pytest.fixture(autouse=True)
def files(put):
    with fm.options(engine="inline"):
        for name, rows in ROWS.items():
            put(f"{name}.json", json.dumps(rows))
            for suffix in "csv", "jsonl", "parquet":
                getattr(fm.from_iterable(rows), f"write_{suffix}")(f"{name}.{suffix}")
        yield


def unpack(pair):
    path, row = pair
    return path, row["n"]


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet"])
def test_pairs_are_as_in_python_whatever_is_pushed_down(suffix):
    types = {"types": {"n": int}} if suffix == "csv" else {}
    flow = getattr(fm, f"read_{suffix}")(f"*.{suffix}", with_path=True, **types)
    pairs = [(f"{name}.{suffix}", row) for name, rows in ROWS.items() for row in rows]
    for native in True, False:
        with fm.options(native=native, chunk_size=200):
            assert flow.collect() == pairs
    assert flow.count() == len(pairs)
    assert flow.map(unpack).collect() == list(map(unpack, pairs))
    assert "building columns: n\n" in flow.map(unpack).explain()
    late = flow.filter(lambda pair: pair[1]["n"] > 38)
    assert late.collect() == [pairs[39], pairs[79]]
    assert late.map(lambda pair: pair[1]).map(lambda row: row["city"]).collect() == ["a39", "b39"]
    assert late.map(lambda pair: [*pair]).map(lambda pair: len(pair[1])).collect() == [2, 2]
    # This filter would skip every row group if it were taken to test the rows.
    with pytest.raises(fm.StepError, match="tuple indices"):
        flow.filter(lambda pair: pair["n"] > 99).collect()


def test_a_filter_on_the_row_skips_row_groups():
    flow = fm.read_parquet("*.parquet", with_path=True).filter(lambda p: p[1]["city"] == "b7")
    assert "skipping 1 of 2 row groups" in flow.explain()
    assert flow.collect() == [("b.parquet", ROWS["b"][7])]


def test_pairs_are_vectors():
    sources = {"csv": CsvSource, "json": JsonArraySource, "jsonl": JsonSource}
    for suffix, source in (sources | {"parquet": ParquetSource}).items():
        found = batches(source(f"a.{suffix}", with_path=True))
        assert {batch.records.kind for batch in found} == {"tuple"}


def test_a_query_does_not_take_pairs_for_rows():
    with pytest.raises(fm.FlowError, match="column names"):
        fm.sql("FROM t", {"t": fm.read_parquet("a.parquet", with_path=True)}).collect()


def test_followed_lines_have_their_paths(put):
    put("a.log", "1\n2\n")
    put("b.log", "3\n")
    found = fm.follow("*.log", with_path=True).take(3)
    assert sorted(found) == [("a.log", "1"), ("a.log", "2"), ("b.log", "3")]
