"""A run that is killed before any one of its changes to the disk resumes to the exact output."""

import itertools
import os
import pickle
import shutil
import sys
from functools import partial

import pytest
from support.sinks import (
    csv_sink,
    feed,
    parquet_sink,
    parts_of,
    shrink_thresholds,
    text_sink,
    tree,
    write,
)

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.io.commit import target as targets
from flowmr.io.files.paths import Paths

SPLITS = [
    [{"k": n % 2, "n": n, "late": n if n > 3 else None} for n in (m, m + 1)] for m in (0, 2, 4)
]
EARLIER = [[{"k": k, "old": True}] for k in (0, 5, 6, 7)]
CHANGES = {"os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.truncate", "os.chmod"}


class Killed(BaseException):
    pass


class Fuse:
    """Raises at the chosen change to the disk, and at every later one, so nothing tidies up."""

    left = None

    def __call__(self, event, arguments):
        if self.left is None:
            return
        if event in CHANGES or (event == "open" and arguments[2] & os.O_CREAT):
            self.left -= 1
            if self.left < 0:
                raise Killed


@pytest.fixture(scope="module")
def fuse():
    fuse = Fuse()
    sys.addaudithook(fuse)
    return fuse


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    os.mkdir("checkpoint")


def kill(sink):
    """All that a process's death does: its lock is released."""
    if sink._staging is not None:
        os.close(sink._staging._lock)


def run(sink, parts, manifest, endless):
    done, saved = pickle.loads(manifest[-1]) if manifest else (0, None)
    sink.open(Options(checkpoint=os.path.abspath("checkpoint")), saved, endless)
    for number in range(done, len(parts)):
        for part in parts[number](sink) if callable(parts[number]) else parts[number]:
            sink.accept(part)
        manifest.append(pickle.dumps((number + 1, sink.prepare())))
        sink.publish()
    return sink.finish()


def visible():
    """What a reader gets, or None where it is refused."""
    try:
        return {file.name: file.read(0, file.size) for file in Paths.of("data").expand()}
    except InputError:
        return None


@pytest.mark.parametrize(
    ("writer", "path", "partition_by", "mode"),
    [
        (csv_sink, "data/out.csv.gz", None, "bounded"),
        (parquet_sink, "data/out.parquet", None, "bounded"),
        (csv_sink, "file://{}/data/out.csv", None, "remote"),
        (text_sink, "data/out/", None, "bounded"),
        (parquet_sink, "data/out/", "k", "bounded"),
        (csv_sink, "data/out/", "k", "mounted"),
        (csv_sink, "data/out/", "k", "mounted, by workers"),
        (parquet_sink, "data/out/", "k", "by workers"),
        (csv_sink, "file://{}/data/out/", "k", "remote"),
        (csv_sink, "file://{}/data/out/", None, "remote endless"),
        (csv_sink, "data/out/", "k", "endless"),
        (parquet_sink, "data/out/", None, "endless"),
    ],
)
def test_a_kill_at_any_point_resumes_exactly(fuse, monkeypatch, writer, path, partition_by, mode):
    monkeypatch.setattr(targets, "_is_mount", lambda path: "mounted" in mode)
    endless = "endless" in mode

    def sink():
        made = writer(path.format(os.getcwd()), partition_by=partition_by)
        made.shares_disk = "workers" in mode
        return made

    def attempt(changes):
        shutil.rmtree("data", ignore_errors=True)
        shutil.copytree("earlier", "data")
        manifest, first = [], sink()
        fuse.left = changes
        try:
            run(first, parts, manifest, endless)
            return None
        except Killed:
            return manifest
        finally:
            fuse.left = None
            kill(first)

    parts = [parts_of(sink(), split, share=share) for share, split in enumerate(SPLITS)]
    write(sink(), *EARLIER, shares=True)
    if "workers" in mode:
        # The first split begins a directory's file, and the second goes on in its bucket.
        shrink_thresholds(monkeypatch, few_directories=1)
        splits = SPLITS[0][:1], [SPLITS[2][0], *SPLITS[0][1:], *SPLITS[1], SPLITS[2][1]]
        parts = [partial(parts_of, records=split) for split in splits]
    earlier = visible()
    shutil.copytree("data", "earlier")
    attempt(None)
    expected = visible()
    assert expected != earlier

    for changes in itertools.count():
        if (manifest := attempt(changes)) is None:
            break
        if endless:
            assert earlier.items() <= visible().items() <= expected.items()
        else:
            assert visible() in (earlier, expected, None)
        second = sink()
        assert run(second, parts, manifest, endless) == 6
        second.close(endless)
        assert visible() == expected, changes
        assert not [name for name in tree(".") if "staging" in name or "uploading" in name]
        assert path.endswith("/") == os.path.exists("data/out/_SUCCESS")
    assert changes > 8


def test_finishing_twice_changes_nothing():
    parts, manifest = [parts_of(text_sink("out/"), ["a"])], []
    for _ in range(2):
        sink = text_sink("out/")
        assert run(sink, parts, manifest, False) == 1
        sink.close(True)
        assert tree("out") == {"_SUCCESS": b"", "part-00000": b"a\n"}


def test_going_back_forgets_what_came_after_and_syncs_nothing_without_a_checkpoint(monkeypatch):
    monkeypatch.setattr(os, "fsync", None)
    sink = csv_sink("out/", partition_by="k")
    sink.open(Options(), None, False)
    feed(sink, [{"k": "lost", "other": 0}])
    sink.open(Options(), None, False)
    feed(sink, [{"k": 1}])
    saved = sink.prepare()
    for _ in range(2):
        feed(sink, [{"k": 1}, {"k": 2}])
        sink.open(Options(), saved, False)
    assert sink.finish() == 1
    sink.close(False)
    assert tree(".") == {"out/_SUCCESS": b"", "out/k=1/part-00000.csv": b"k\n1\n"}


def test_prepare_syncs_the_staged_bytes(monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_size))
    sink = text_sink("out")
    sink.open(Options(checkpoint=os.path.abspath("checkpoint")), None, False)
    feed(sink, ["x" * 776])
    sink.prepare()
    sink.close(False)
    assert 777 in synced


def test_an_endless_flow_shows_each_epoch_when_it_is_published():
    sink = text_sink("out/")
    sink.open(Options(), None, True)
    feed(sink, ["a"])
    sink.prepare()
    feed(sink, ["b"])
    assert tree("out") == {}
    sink.publish()
    assert tree("out") == {"part-00000": b"a\n"}
    feed(sink, ["c"])
    sink.prepare()
    sink.publish()
    sink.prepare()
    sink.publish()
    sink.close(False)
    assert tree(".") == {"out/part-00000": b"a\n", "out/part-00001": b"b\nc\n"}


def test_a_later_run_clears_what_a_killed_one_left_unless_it_can_resume():
    for name, checkpoint in [("a", None), ("b", os.path.abspath("checkpoint"))]:
        sink = text_sink(f"data/{name}")
        sink.open(Options(checkpoint=checkpoint), None, False)
        feed(sink, [name])
        kill(sink)
    write(text_sink("data/c"), ["c"])
    assert len(os.listdir("data")) == 2
    os.rmdir("checkpoint")
    write(text_sink("data/c"), ["c"])
    assert os.listdir("data") == ["c"]


@pytest.mark.parametrize("killed", [False, True])
def test_an_output_that_was_moved_aside_is_put_back(monkeypatch, killed):
    write(text_sink("data/out/"), ["old"])
    sink, rename = text_sink("data/out/"), os.rename

    def fail(source, target):
        if source.endswith("tree"):
            raise Killed
        rename(source, target)

    sink.open(Options(), None, False)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(os, "rename", fail)
        sink.finish()
    kill(sink) if killed else sink.close(False)
    write(text_sink("data/other"))
    assert tree("data") == {"other": b"", "out/_SUCCESS": b"", "out/part-00000": b"old\n"}


def test_lost_staging_is_an_error_and_never_a_gap():
    sink, manifest = text_sink("data/out"), []
    sink.open(Options(checkpoint=os.path.abspath("checkpoint")), None, False)
    feed(sink, ["a"])
    manifest.append(pickle.dumps((1, sink.prepare())))
    sink.close(True)
    shutil.rmtree("data")
    with pytest.raises(ConfigError, match="Remove the checkpoint"):
        run(sink, [], manifest, False)
    sink.close(False)
