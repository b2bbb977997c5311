"""The workers move the bytes, and the output is what one process would have written."""

import asyncio
import csv
import gzip
import io
import os
import pickle
import random
import signal
import threading
from collections import defaultdict
from http import HTTPMethod
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sinks import (
    csv_sink,
    feed,
    parquet_sink,
    parts_of,
    run_tasks,
    shrink_thresholds,
    text_sink,
    tree,
    write,
)
from support.sources import scan

import flowmr as fm
from flowmr.api.runner.results import compute
from flowmr.config.options import Options
from flowmr.errors import OutputError
from flowmr.formats.parquet import writer as parquet_writer
from flowmr.formats.parquet.reader import ParquetSource
from flowmr.formats.parquet.writer import ParquetOutput
from flowmr.formats.sinks import make_sink
from flowmr.io.commit import file_sink, staged_files, staging
from flowmr.io.commit.buckets import find_bucket
from flowmr.io.commit.file_sink import FileSink
from flowmr.runtime.driver.base import WorkerDied
from flowmr.runtime.driver.sink_tasks import SinkTaskRunner
from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.task_scope import TaskScope
from flowmr.runtime.threads import SideThread

pytestmark = pytest.mark.usefixtures("put")


def shared(sink):
    sink.shares_disk = True
    return sink


def make_splits(seed):
    """Some splits have few partitions and some many. Keys come in any order, or are missing."""
    chance, splits = random.Random(seed), []
    for keys in (2, 3, 12, 1, 12, 2):
        split = []
        for _ in range(30):
            text = chance.choice(["", "a,b", 'say "x"\nand y', "é"])
            items = [("k", chance.randrange(keys)), ("text", text), ("n", chance.randrange(99))]
            if splits:
                items = items[: 2 + len(splits) % 2]
                chance.shuffle(items)
            split.append(dict(items))
        splits.append(split)
    return splits


def by_partition(splits):
    partitions = defaultdict(list)
    for row in (row for split in splits for row in split):
        partitions[f"k={row['k']}"].append(row)
    return partitions


@pytest.mark.parametrize("shares_disk", [False, True])
@pytest.mark.parametrize("path", ["out/", "out.gz/", "file://{}/out/"])
def test_partitions_hold_their_rows_in_order_however_they_were_staged(
    monkeypatch, path, shares_disk
):
    shrink_thresholds(monkeypatch)
    splits, sink = make_splits(1), csv_sink(path.format(os.getcwd()), partition_by="k")
    sink.shares_disk, suffix = shares_disk, ".gz" * ("gz" in path)
    assert write(sink, *splits, size=7) == 180
    found = tree("out" + suffix)
    assert found.pop("_SUCCESS") == b""
    for directory, rows in by_partition(splits).items():
        expected = io.StringIO()
        writer = csv.DictWriter(expected, ["k", "text", "n"], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        data = found.pop(f"{directory}/part-00000.csv{suffix}")
        assert (gzip.decompress(data) if suffix else data).decode() == expected.getvalue()
    assert not found


@pytest.mark.parametrize(
    "schema", [None, {"k": "int64", "text": pa.dictionary(pa.int8(), pa.string()), "n": "int64"}]
)
def test_parquet_partitions_are_cut_into_parts_and_pieces(monkeypatch, schema):
    shrink_thresholds(monkeypatch)
    monkeypatch.setattr(staged_files, "FILE_BYTES", 3000)
    splits = make_splits(2)
    write(shared(parquet_sink("out/", "k", schema)), *splits, size=7)
    assert len(os.listdir("out/k=0")) > 1
    for directory, rows in by_partition(splits).items():
        assert scan(ParquetSource(f"out/{directory}")) == [{"n": None, **row} for row in rows]


def test_a_parquet_file_that_was_joined_from_pieces_is_read_by_every_reader(monkeypatch):
    shrink_thresholds(monkeypatch)
    monkeypatch.setattr(parquet_writer, "GROUP_ROWS", 10)
    monkeypatch.setattr(staged_files, "PIECE_BYTES", 5000)
    wide = {f"c{n}": n for n in range(16)}
    rows = [
        {"n": n, "word": "ab"[n % 2], "late": {"x": [n]} if n > 150 else None, **wide}
        for n in range(200)
    ]
    write(shared(parquet_sink("t")), *(rows[n : n + 20] for n in range(0, 200, 20)), size=10)
    assert pq.read_table("t").to_pylist() == scan(ParquetSource("t"), size=99) == rows
    with duckdb.connect() as database:
        query = "from read_parquet('t') where n >= 95"
        assert database.sql(query).to_arrow_table().to_pylist() == rows[95:]
    footer = pq.read_metadata("t")
    assert (footer.num_rows, footer.num_row_groups) == (200, 20)
    assert footer.row_group(19).column(0).statistics.min == 190


def test_names_that_a_disk_may_take_for_one_share_a_bucket():
    for n in range(20):
        assert find_bucket(f"k=É{n}/") == find_bucket(f"k=e\u0301{n}/")


def test_a_bucket_holds_any_names_and_values(monkeypatch):
    shrink_thresholds(monkeypatch)
    column = HTTPMethod.GET
    values = ["a\nb", "a\rb", "\u2028", "\x85", "é", "#", "", "None"] * 2
    write(shared(csv_sink("out/", partition_by="GET")), [{column: each} for each in values])
    assert sorted(row["GET"] or "" for row in fm.read_csv("out/")) == sorted(values)


def test_a_staged_file_can_name_no_function(monkeypatch):
    shrink_thresholds(monkeypatch)
    sink = shared(csv_sink("out/", partition_by="k"))
    sink.open(Options(), None, False)
    feed(sink, [{"k": n} for n in range(9)])
    bucket = sink.prepare()["files"][-1]
    [staged] = Path().glob(f".flowmr-staging-*/{bucket['staged']}")
    with open(staged, "r+b") as file:
        pickle.dump(len, file)
    with pytest.raises(OutputError, match=r"names builtins\.len"):
        sink.finish()
    sink.close(False)


def test_logs_are_removed_while_the_flow_runs(monkeypatch):
    shrink_thresholds(monkeypatch)
    sink = shared(text_sink("out"))
    sink.open(Options(), None, False)
    for _ in range(5):
        feed(sink, ["x" * 99] * 10)
    assert sum(map(len, tree(".").values())) == 5 * 1000 + len("\n")
    sink.close(False)


def test_a_worker_of_an_earlier_attempt_can_write_nothing(monkeypatch):
    shrink_thresholds(monkeypatch)
    sink = shared(text_sink("out"))
    sink.open(Options(), None, False)
    feed(sink, ["kept"])
    saved = sink.prepare()
    [part] = parts_of(sink, ["lost"])
    sink.accept(part)
    [late_task], permit = next(sink.tasks("accept")), sink.collector.store.permit
    with permit.held():
        rollback = threading.Thread(target=sink.open, args=(Options(), saved, False))
        rollback.start()
        rollback.join(0.05)
        assert rollback.is_alive()
        late_task()
    rollback.join()
    with pytest.raises(OutputError):
        late_task()
    feed(sink, ["new"])
    run_tasks(sink, "prepare")
    assert sink.finish() == 2
    sink.close(False)
    assert tree(".") == {"out": b"kept\nnew\n"}


@pytest.mark.parametrize("partition_by", [None, "k"])
def test_the_driver_is_sent_descriptions_and_not_records(monkeypatch, partition_by):
    accept, sent = FileSink.accept, []

    def note(self, part):
        sent.extend(len(data) for _, _, data in part.fragments if isinstance(data, bytes))
        accept(self, part)

    monkeypatch.setattr(FileSink, "accept", note)
    rows = fm.from_iterable(range(4)).flat_map(
        lambda n: [{"k": m % 100, "line": f"{n}{m:0199}"} for m in range(1000)]
    )
    with fm.options(parallelism=2):
        assert rows.write_jsonl("out/", partition_by=partition_by) == 4000
        assert sorted(fm.read_jsonl("out/"), key=lambda row: row["line"]) == rows.collect()
    assert not sent


def test_nothing_is_committed_after_a_task_has_failed_in_the_background():
    class Workers:
        size = 1

        async def call_function(self, worker, function):
            await asyncio.sleep(0)
            raise OutputError("the disk is full")

    class OneTask:
        accepts_quickly = False

        def __init__(self):
            self.left = [[print]]

        def has_tasks(self, phase):
            return bool(self.left)

        def tasks(self, phase):
            yield self.left.pop()

    async def commit():
        committed.append(True)

    async def run():
        workers, thread = Workers(), SideThread()
        workers.scope = TaskScope()
        tasks = SinkTaskRunner(OneTask(), thread, workers)

        async def main():
            tasks.note_accepted()
            await asyncio.sleep(0)
            await tasks.run("prepare", then=commit)

        try:
            await workers.scope.run(main())
        finally:
            thread.shutdown()

    committed = []
    with pytest.raises(OutputError, match="the disk is full"):
        asyncio.run(run())
    assert not committed


@pytest.mark.parametrize("writer", [csv_sink, parquet_sink])
@pytest.mark.parametrize("partition_by", [None, "k"])
def test_a_staged_file_that_is_cut_short_is_not_committed(monkeypatch, writer, partition_by):
    shrink_thresholds(monkeypatch)
    sink = shared(writer("out/", partition_by=partition_by))
    sink.open(Options(), None, False)
    feed(sink, [{"k": n % 9, "n": n} for n in range(50)])
    last = sink.prepare()["files"][-1]
    [staged] = Path().glob(f".flowmr-staging-*/{last['staged']}")
    os.truncate(staged, last["size"] - 1)
    with pytest.raises(OutputError, match="the staged file"):
        sink.finish()
    sink.close(False)
    assert not tree(".")


@pytest.mark.parametrize("writer", ["write_csv", "write_parquet"])
@pytest.mark.parametrize("partition_by", [None, ["j", "k"]])
def test_permissions_follow_the_scripts_umask_and_not_the_workers(writer, partition_by):
    rows = fm.from_iterable(range(2)).flat_map(
        lambda n: [{"j": n, "k": m % 70, "text": f"{os.getpid():099}"} for m in range(1000)]
    )
    with fm.options(parallelism=2):
        rows.count()
        earlier = os.umask(0o067)
        try:
            getattr(rows, writer)("out/", partition_by=partition_by)
        finally:
            os.umask(earlier)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in Path().rglob("*")}
    assert modes == {(True, 0o710), (False, 0o600)}


def test_a_death_while_assembling_does_not_repeat_the_flow():
    class DiesOnce(ParquetOutput):
        def finalize(self, staged, stop, final, known):
            if not os.path.exists("died"):
                Path("died").touch()
                final.write(b"half")
                final.flush()
                os.kill(os.getpid(), signal.SIGKILL)
            super().finalize(staged, stop, final, known)

    def expand(n):
        with open("calls", "a") as calls:
            calls.write("x")
        return [{"n": n * 10_000 + m} for m in range(10_000)]

    with fm.options(parallelism=2):
        flow = fm.from_iterable(range(2)).flat_map(expand)
        assert compute(flow._node, make_sink(DiesOnce(), "t")) == 20_000
    assert (fm.last_run().retries, Path("calls").read_text()) == (1, "xx")
    assert pq.read_table("t")["n"].to_pylist() == list(range(20_000))


@pytest.mark.parametrize("dies", [False, True])
def test_workers_remove_an_earlier_output_and_a_death_there_fails_nothing(monkeypatch, dies):
    monkeypatch.setattr(file_sink, "REMOVAL_FILES", 8)
    left, remove = [], staging._remove

    def note_and_remove(path):
        left.extend(Path(path).glob("replaced/out/*"))
        remove(path)

    async def die(workers, worker, function):
        raise WorkerDied("worker 0 was killed by the test")

    fm.from_iterable([{"k": n} for n in range(30)]).write_csv("out/", partition_by="k")
    monkeypatch.setattr(staging, "_remove", note_and_remove)
    if dies:
        monkeypatch.setattr(WorkerGroup, "call_function", die)
    assert fm.from_iterable([{"k": "new"}]).write_csv("out/", partition_by="k") == 1
    assert len(left) == 31 * dies
    assert tree("out") == {"_SUCCESS": b"", "k=new/part-00000.csv": b"k\nnew\n"}
    assert not list(Path().glob(staging.PREFIX + "*"))
