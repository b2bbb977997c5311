"""On a cluster, tasks are repeated, cut short or declined, and the output is still the same."""

import os
import pickle
import random
from contextlib import contextmanager, nullcontext

import pyarrow.parquet as pq
import pytest
from support.sinks import (
    csv_sink,
    parquet_sink,
    parts_of,
    shrink_thresholds,
    text_sink,
    tree,
    write,
)

from flowmr.config.options import Options
from flowmr.errors import OutputError
from flowmr.io.commit import assembly, deferred, file_sink, staged_files, stores
from flowmr.io.commit.logs import LoggedPart
from flowmr.io.files.paths import Paths

STORES = pytest.mark.parametrize("root", ["{}/data/", "file://{}/data/"], ids=["disk", "url"])


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shrink_thresholds(monkeypatch)
    monkeypatch.setattr(assembly, "_GROUP_BYTES", 1)
    monkeypatch.setattr(deferred, "LOG_BYTES", 300)


@contextmanager
def cut_off():
    """As on a node that cannot reach the store."""
    with pytest.MonkeyPatch.context() as patch:
        for kind in (stores.DiskStore, stores.UrlStore):
            patch.setattr(kind, "is_reachable", lambda self: False)
        yield


def opened(sink):
    sink.on_cluster = True
    sink.open(Options(temp_dir=os.path.abspath("temp"), parallelism=2), None, False)
    return sink


@contextmanager
def running(sink):
    try:
        yield opened(sink)
    finally:
        sink.close(False)


def sent_tasks(sink):
    return pickle.loads(pickle.dumps(sink.cluster_tasks()))


def make_splits():
    """Splits with few partitions or many. Later ones have their keys in another order."""
    draw, splits = random.Random(3).randrange, []
    for keys in (2, 3, 12, 1, 12, 2):
        rows = [{"k": draw(keys), "text": f'"{draw(99)}",\n', "n": draw(9)} for _ in range(20)]
        splits.append([dict(reversed(row.items())) for row in rows] if len(splits) % 2 else rows)
    return splits


def content(root):
    return {
        name: pq.ParquetFile(f"{root}/{name}").read() if name.endswith(".parquet") else data
        for name, data in tree(root).items()
    }


@STORES
@pytest.mark.parametrize("unreachable", [(), (0, 1, 4), range(6)], ids=["all", "some", "none"])
@pytest.mark.parametrize(
    ("writer", "name", "partition_by"),
    [
        (csv_sink, "out.csv", None),
        (csv_sink, "out/", None),
        (csv_sink, "out/", "k"),
        (parquet_sink, "out.parquet", None),
        (parquet_sink, "out/", "k"),
    ],
)
def test_the_output_is_the_same_whichever_nodes_reach_the_store(
    root, unreachable, writer, name, partition_by
):
    splits = make_splits()
    write(writer(f"expected/{name}", partition_by), *splits, shares=True, size=7)
    with running(writer(root.format(os.getcwd()) + name, partition_by)) as sink:
        for number, split in enumerate(splits):
            parts_of(sink, split[::-1], share=number)  # An execution whose result was lost.
            with cut_off() if number in unreachable else nullcontext():
                parts = parts_of(sink, split, share=number, size=7)
            for part in parts:
                assert isinstance(part, LoggedPart) == (number not in unreachable)
                sink.accept(part)
        tasks = sent_tasks(sink)
        assert bool(tasks) == (len(unreachable) < len(splits))
        for task in tasks[::2] if unreachable else tasks:
            sink.accept(task())
            task()
        with cut_off():
            assert not any(task() for task in tasks)
        assert sink.finish() == 120
    assert content("data") == content("expected")
    assert os.listdir("data") == [name.rstrip("/")]
    assert sorted(os.listdir("data/out") if name == "out/" else ()) == sorted(
        os.listdir("expected/out") if name == "out/" else ()
    )
    assert not tree("temp")


@STORES
def test_a_task_that_was_cut_short_can_be_run_again(root, monkeypatch):
    def append_half(permit, encoder, known, files, logs):
        halves = {name: list(additions)[:1] for name, additions in files.items()}
        staged_files.append(permit, encoder, known, halves, logs)
        raise KeyboardInterrupt

    with running(text_sink(root.format(os.getcwd()) + "out")) as sink:
        for part in (*parts_of(sink, ["a"]), *parts_of(sink, ["b"])):
            sink.accept(part)
        (task,) = sent_tasks(sink)
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(deferred, "append", append_half)
            task()
        sink.accept(task())
        sink.finish()
    assert tree(".") == {"data/out": b"a\nb\n"}


@STORES
@pytest.mark.parametrize("name", ["out", "out/"])
def test_a_task_that_outlives_its_attempt_changes_nothing(root, name):
    with running(text_sink(root.format(os.getcwd()) + name)) as sink:
        sink.accept(*parts_of(sink, ["stale"]))
        (late,) = sent_tasks(sink)
        opened(sink).accept(*parts_of(sink, ["fresh"]))
        with pytest.raises(OutputError):
            late.run()
        sink.finish()
    with pytest.raises(OutputError):
        late.store.write_log("log-late", [b"stale"])
    assert [data for data in tree(".").values() if data] == [b"fresh\n"]


@STORES
def test_a_log_that_is_cut_short_is_an_error_and_leaves_nothing(root):
    with running(text_sink(root.format(os.getcwd()) + "out/")) as sink:
        sink.accept(*parts_of(sink, ["a", "b"]))
        (log,) = (name for name in tree(".") if "/log-" in name)
        os.truncate(log, 2)
        with pytest.raises(OutputError, match="cut short"):
            sink.finish()
    assert not os.listdir("data")


def test_readers_ignore_what_a_killed_run_left_at_a_url_and_the_next_writer_removes_it():
    url = f"file://{os.getcwd()}/data/"
    write(text_sink(url), ["old"])
    killed = opened(text_sink(url))
    killed.accept(*parts_of(killed, ["lost"]))
    sent_tasks(killed)[0]()
    os.close(killed._staging._lock)
    assert [file.read(0, file.size) for file in Paths.of(url).expand()] == [b"old\n"]
    write(text_sink(url), ["new"])
    assert sorted(os.listdir("data")) == ["_SUCCESS", "part-00000"]


def test_the_same_path_on_another_disk_is_not_the_store():
    with running(text_sink("data/out")) as sink:
        store = sink.collector.store
        assert store.is_reachable()
        os.rename("data", "drivers")
        os.makedirs(store.permit.path)
        assert not store.is_reachable()


@pytest.mark.parametrize("reachable", [True, False])
@pytest.mark.parametrize("name", ["out", "out/"])
def test_on_one_machine_the_workers_upload_if_they_can(monkeypatch, name, reachable):
    monkeypatch.setattr(stores.UrlStore, "is_reachable", lambda self: reachable)
    sink = text_sink(f"file://{os.getcwd()}/data/{name}")
    sink.shares_disk, finish = True, file_sink.FileSink.finish

    def finish_noting_uploads(self):
        uploaded.extend(data for path, data in tree("data").items() if "/file-" in path)
        return finish(self)

    uploaded = []
    monkeypatch.setattr(file_sink.FileSink, "finish", finish_noting_uploads)
    write(sink, ["a"], ["b"], shares=True)
    parts = [b"a\n", b"b\n"] if name == "out/" else [b"a\nb\n"]
    assert sorted(uploaded) == (parts if reachable else [])
    assert [data for data in tree("data").values() if data] == parts
