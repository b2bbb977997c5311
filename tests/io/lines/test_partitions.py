"""`partitions=True` gives CSV and JSON the columns that Parquet gets from its directories."""

import json
from datetime import date

import pytest
from support.sources import batches

import flowmr as fm
from flowmr.formats.json.reader import JsonSource
from flowmr.kernels._native import Vector

TEXTS = {"csv": "x\na\nb\n", "jsonl": '{"x": "a"}\n{"x": "b"}\n', "json": '[{"x":"a"},{"x":"b"}]'}


@pytest.fixture(autouse=True)
def inline(put):
    with fm.options(engine="inline"):
        yield


def read(suffix, **arguments):
    return getattr(fm, f"read_{suffix}")(f"t/**/*.{suffix}", partitions=True, **arguments)


@pytest.mark.parametrize("suffix", TEXTS)
def test_columns_are_those_of_parquet(put, suffix):
    null = "__HIVE_DEFAULT_PARTITION__"
    for directory in "n=1/zip=007/x=z", "n=-2/zip=12", f"n={null}/zip=a%2Fb", "n=3/plain", ".":
        put(f"t/{directory}/f.{suffix}", TEXTS[suffix])
        fm.from_iterable([{"x": "a"}, {"x": "b"}]).write_parquet(f"t/{directory}/f.parquet")
    rows = fm.read_parquet("t/**/*.parquet").collect()
    assert {"x": "a", "n": 1, "zip": "007"} in rows
    for native in True, False:
        with fm.options(native=native, chunk_size=4):
            assert repr(read(suffix).collect()) == repr(rows)
            cells = read(suffix).map(lambda row: (row.get("n"), row["x"])).collect()
            assert cells == [(row.get("n"), row["x"]) for row in rows]
    pairs = read(suffix, with_path=True).collect()
    assert (f"t/n=-2/zip=12/f.{suffix}", {"x": "b", "n": -2, "zip": "12"}) in pairs
    assert getattr(fm, f"read_{suffix}")(f"t/n=1/*/*/f.{suffix}").take(1) == [{"x": "a"}]


@pytest.mark.parametrize("suffix", TEXTS)
def test_a_filter_passes_over_other_partitions_unparsed(put, suffix):
    put(f"t/day=1/f.{suffix}", TEXTS[suffix] + "{,}\n")
    put(f"t/day=2/f.{suffix}", TEXTS[suffix])
    assert read(suffix).filter(lambda row: row["day"] > 1).count() == 2
    assert read(suffix, with_path=True).filter(lambda pair: pair[1]["day"] == 2).count() == 2
    with pytest.raises(fm.InputError):
        read(suffix).filter(lambda row: row["day"] < 2).count()


@pytest.mark.parametrize("key", ["day", r"d\u0061y"])
def test_a_record_keeps_its_own_value_even_under_a_filter(put, key):
    name = put("t/day=1/f.jsonl", f'{{"x": 1}}\n{{"{key}": 2}}\n{{"{key}": null, "y": []}}\n')
    rows = [{"x": 1, "day": 1}, {"day": 2}, {"day": None, "y": []}]
    assert read("jsonl").collect() == rows
    assert read("jsonl").map(lambda row: row.get("day")).collect() == [1, 2, None]
    assert read("jsonl").filter(lambda row: row["day"] == 2).collect() == [rows[1]]
    (batch,) = batches(JsonSource(name, partitions=True))
    assert isinstance(batch.records, Vector)


def test_types_convert_a_partition_column(put):
    put("t/day=2024-02-29/n=7/f.csv", "x\n1\n")
    put("t/day=__HIVE_DEFAULT_PARTITION__/n=8/f.csv", "x\n2\n")
    rows = read("csv", types={"day": date, "n": str, "x": int}).collect()
    assert rows == [{"x": 1, "day": date(2024, 2, 29), "n": "7"}, {"x": 2, "day": None, "n": "8"}]
    with pytest.raises(fm.InputError, match=r"directory's name, int cannot read '2024-02-29'"):
        read("csv", types={"day": int}).collect()
    with pytest.raises(fm.InputError, match="types names 'day'"):
        fm.read_csv("t", types={"day": date}).collect()


@pytest.mark.filterwarnings("ignore:.*skipped 2 records")
def test_a_value_that_is_no_object_is_a_bad_record(put):
    put("t/day=1/f.jsonl", '{"x": 1}\n[2]\nnull\n{"x": 3}\n')
    with pytest.raises(fm.InputError, match="line 2: this value is no object"):
        read("jsonl").count()
    rows = read("jsonl", on_error=fm.dead_letter("bad")).collect()
    assert rows == [{"x": 1, "day": 1}, {"x": 3, "day": 1}]
    with open("bad") as letters:
        assert [json.loads(line)["line"] for line in letters] == [2, 3]


def test_what_the_writers_partition_is_read_back():
    values = [("007", True), ("a/b=c%", False), ("12", None)]
    rows = [{"_k": key, "n": n, "flag": flag} for n, (key, flag) in enumerate(values)]
    fm.from_iterable(rows).write_jsonl("t", partition_by=["_k", "flag"])
    assert repr(read("jsonl").sort_by(lambda row: row["n"]).collect()) == repr(rows)
    fm.from_iterable(rows).write_csv("t", partition_by=["_k", "flag"])
    found = read("csv", types={"n": int, "flag": lambda cell: cell == "True"})
    assert repr(found.sort_by(lambda row: row["n"]).collect()) == repr(rows)
