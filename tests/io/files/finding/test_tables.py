import json
import os
import shutil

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
        (1, {"add": {"path": "Xy/a.parquet", "partitionValues": {"day": "1"}}}, "partition"),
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
