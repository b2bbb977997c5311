import json
import os
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import deltalake
import fsspec
import pyarrow
import pyarrow.parquet
import pytest

import flowmr as fm
from flowmr.cli.sql import main as sql_main
from flowmr.io.files.finding import table_logs

pytestmark = pytest.mark.usefixtures("put")


@pytest.fixture(autouse=True)
def inline():
    with fm.options(engine="inline"):
        yield


def numbers(paths):
    return sorted(row["n"] for row in fm.read_parquet(paths))


def write(*values, day="a b:%", **settings):
    rows = pyarrow.table({"day": [day] * len(values), "n": values})
    deltalake.write_deltalake("t", rows, partition_by="day", **({"mode": "append"} | settings))


def put_parquet(path, *values):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table({"n": values}), path)


def test_a_delta_table_gives_its_live_rows_by_every_route(tmp_path, capfd):
    write(0)
    write(1, 2, mode="overwrite", configuration={"delta.enableChangeDataFeed": "true"})
    write(3, 4, day="x")
    deltalake.DeltaTable("t").create_checkpoint()
    deltalake.DeltaTable("t").delete("n = 3")
    put_parquet("t/day=x/part-uncommitted.parquet", 9)
    os.unlink(f"t/_delta_log/{0:020}.json")
    fsspec.filesystem("memory").put(f"{tmp_path}/t", "/delta", recursive=True)
    for root in "t", f"file://{tmp_path}/t", "memory://delta":
        for below in "", "/", "/*", "/**", "/*/*.parquet", "/**/part-*", "/day=*":
            assert numbers(root + below) == [1, 2, 4], root + below
        assert numbers(f"{root}/day=x") == numbers(f"{root}/day=x/*.parquet") == [4]
    assert numbers(".") == numbers("*/day=*") == [1, 2, 4]
    assert fm.read_parquet("t").take(1) == [{"day": "a b:%", "n": 1}]
    sql_main(["select sum(n) as total from t", "--table", "t=t"])
    assert capfd.readouterr().out.split() == ["total", "7"]

    assert numbers("t/day=x/part-uncommitted.parquet") == [9]
    assert fm.read_files("t/day=x").count() == 3
    assert fm.read_parquet("t/_delta_log/*.parquet").count() > 0
    os.chdir("t/day=x")
    assert numbers("*.parquet") == [4]
    deltalake.DeltaTable("..").delete()
    assert numbers("..") == []


def check_like_deltalake(is_scanned, columns=None):
    def ordered(rows):
        # The class of a zone depends on the version of pyarrow.
        text = repr(sorted(rows, key=lambda row: row["n"]))
        return text.replace("<UTC>", "zoneinfo.ZoneInfo(key='UTC')")

    rows = pyarrow.table(deltalake.DeltaTable("t").scan()).to_pylist()
    rows = [{name: row[name] for name in columns or row} for row in rows]
    flow = fm.read_parquet("t", columns=columns)
    assert ordered(flow.collect()) == ordered(rows)
    scanned, stored = (fm.sql("from t", {"t": each}) for each in (flow, flow.map(dict)))
    assert ("scanned" in scanned.explain()) == is_scanned
    assert ordered(scanned.collect()) == ordered(stored.collect())
    assert sorted(scanned.collect(), key=lambda r: r["n"]) == sorted(rows, key=lambda r: r["n"])


def edit_log(old, new):
    for path in Path("t/_delta_log").glob("*.json"):
        path.write_text(path.read_text().replace(old, new))


def test_delta_partitions_have_the_types_of_the_schema():
    moment = datetime(2026, 12, 1, 2, 3, 4, 5)
    partitions = {
        "store": ["1", "", None],
        "paid": [False, True, None],
        "day": [date(2026, 12, 1), date(1, 1, 1), None],
        "at": [moment.replace(tzinfo=UTC), None, None],
        "local": [moment, None, None],
        "price": [Decimal("1.50"), Decimal("-2"), None],
        "share": pyarrow.array([0.1, 1e30, None], pyarrow.float32()),
        "size": [-1, 2**62, None],
    }
    rows = pyarrow.table(partitions | {"n": [1, 2, 3]})
    deltalake.write_deltalake("t", rows, partition_by=list(partitions))
    check_like_deltalake(True)
    deltalake.DeltaTable("t").create_checkpoint()
    flow = fm.read_parquet("t").filter(lambda row: row["day"] == date(2026, 12, 1))
    with fm.options(engine="local", parallelism=1):
        assert flow.map(lambda row: (row["store"], row["paid"])).collect() == [("1", False)]


def test_delta_partitions_come_from_the_log_and_not_the_path():
    write(1, day="x")
    os.rename("t/day=x", "t/Xy")
    edit_log("day=x/", "Xy/")
    check_like_deltalake(True)
    edit_log('\\"string', '\\"date')
    with pytest.raises(fm.InputError, match="'x' of 'day' is no date"):
        numbers("t")


def test_a_directory_of_delta_tables_gives_its_own_partitions_too():
    write(1, day="1")
    os.renames("t", "lake/region=eu")
    assert fm.read_parquet("lake").collect() == [{"day": "1", "n": 1, "region": "eu"}]
    assert fm.read_parquet("lake/region=eu").collect() == [{"day": "1", "n": 1}]


def test_older_delta_files_have_none_for_what_was_added_since():
    for row in {"n": 1, "s": [{"a": 1}]}, {"n": 2, "s": [{"a": 2, "b": "x"}], "new": 0.5}:
        rows = pyarrow.Table.from_pylist([row])
        deltalake.write_deltalake("t", rows, mode="append", schema_mode="merge")
    deltalake.DeltaTable("t").alter.add_columns(deltalake.Field("unused", "date"))
    check_like_deltalake(False)
    check_like_deltalake(True, ["unused", "new", "n"])
    assert fm.read_parquet("t").filter(lambda row: row["new"] == None).count() == 1  # noqa: E711


def test_delta_columns_that_are_stored_otherwise_have_the_types_of_the_schema():
    end = datetime(9999, 12, 31, tzinfo=UTC)
    rows = pyarrow.table({"n": [1], "x": pyarrow.array([1], "int32"), "at": [end]})
    deltalake.write_deltalake("t", rows)
    edit_log('\\"integer', '\\"double')
    [path] = Path("t").glob("*.parquet")
    old_size = path.stat().st_size
    pyarrow.parquet.write_table(
        rows, path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    edit_log(f'"size":{old_size}', f'"size":{path.stat().st_size}')
    [row] = fm.read_parquet("t").collect()
    assert (repr(row["x"]), row["at"]) == ("1.0", end)
    check_like_deltalake(False, ["n", "x"])
    assert fm.sql("select t.at from t", {"t": fm.read_parquet("t")}).collect() == [{"at": end}]


def test_a_delta_commit_during_the_listing_is_read_whole(monkeypatch):
    write(1)
    list_files = table_logs.list_delta_files

    def commit_first(*arguments):
        write(2, day="later", mode="overwrite")
        return list_files(*arguments)

    monkeypatch.setattr(table_logs, "list_delta_files", commit_first)
    assert numbers("t") == [2]


def test_a_live_delta_file_that_is_gone_is_an_error():
    write(1)
    write(2, day="x")
    shutil.rmtree("t/day=x")
    with pytest.raises(fm.InputError, match=r"t/day=x/part.*not there"):
        numbers("t")


def test_a_delta_table_that_needs_more_than_its_files_is_refused_with_advice_that_works():
    write(1, configuration={"delta.columnMapping.mode": "name"})
    with pytest.raises(fm.InputError, match="names of the columns") as caught:
        numbers("t")
    advice = str(caught.value).rpartition(": ")[2].rstrip(".")
    flow = eval(advice, {"fm": fm, "deltalake": deltalake, "path": "t"})
    assert flow.collect() == [{"day": "a b:%", "n": 1}]


@pytest.mark.parametrize(
    ("version", "action", "reason"),
    [
        (1, {"add": {"path": "a.parquet", "deletionVector": {"offset": 1}}}, "deletion vectors"),
        (1, {"add": {"path": "s3://other/a.parquet"}}, "elsewhere"),
        (1, {"protocol": {"readerFeatures": ["catalogManaged"]}}, "catalogManaged"),
        (2, {}, "gap"),
    ],
)
def test_a_delta_log_that_cannot_be_followed_is_refused(put, version, action, reason):
    write(1)
    put(f"t/_delta_log/{version:020}.json", json.dumps(action))
    with pytest.raises(fm.InputError, match=reason):
        numbers("t")


def test_a_spark_stream_gives_its_committed_files(put):
    def batch(*numbers):
        files = ({"path": f"file:/moved/k=1/part-{n}.txt", "action": "add"} for n in numbers)
        return "\n".join(["v1", *map(json.dumps, files)])

    for n in range(4):
        put(f"out/k=1/part-{n}.txt", str(n))
    put("out/_spark_metadata/9.compact", batch(0, 1))
    put("out/_spark_metadata/10", batch(3))
    for pattern in "out", "out/*", "out/k=1", "out/k=1/*.txt":
        assert fm.read_text(pattern).collect() == ["0", "1", "3"]


@pytest.mark.parametrize(
    ("kind", "marker", "directory"),
    [
        ("Iceberg", "t/metadata/00001-a.metadata.json", "t/data/day=1"),
        ("Hudi", "t/.hoodie/hoodie.properties", "t/day=1"),
        ("Hudi", "t/2024/01/.hoodie_partition_metadata", "t/2024/01"),
        ("Hive ACID", "t/_orc_acid_version", "t/day=1/delta_0000002_0000002_0000"),
    ],
)
def test_other_table_formats_are_refused_but_a_named_file_is_read(put, kind, marker, directory):
    put(marker, "")
    put_parquet(f"{directory}/a.parquet", 1)
    inside = [] if kind == "Hive ACID" else [directory, f"{directory}/*.parquet"]
    for pattern in "t", "t/**/*.parquet", *inside:
        with pytest.raises(fm.InputError, match=f"{kind} table"):
            numbers(pattern)
    assert numbers(f"{directory}/a.parquet") == [1]


def test_directories_that_only_resemble_a_table_are_read(put):
    put("t/metadata/schema.json", "{}")
    put_parquet("t/data/delta_20240101_20240102/a.parquet", 1)
    assert numbers("t/data") == [1]
    put("runs/base_0000100/log.txt", "one")
    assert fm.read_text("runs").collect() == ["one"]
