"""Each crash is a real SIGKILL, which a script deals itself at a chosen point."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import flowmr as fm
from flowmr.config.options import Options
from flowmr.io.commit.encoder import EncodedPart, Fragment
from flowmr.io.database.sink import DatabaseSink

PRELUDE = """
import importlib, os, signal, sys
import flowmr as fm
from flowmr.io.database import sink
from flowmr.io.database.sink import DatabaseSink

driver, address, point = sys.argv[1:]
fm.configure(checkpoint="checkpoint", engine="inline")
connect = lambda: importlib.import_module(driver).connect(address)

def kill_after(owner, method):
    real = getattr(owner, method)
    def killing(*arguments):
        real(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)
    setattr(owner, method, killing)

points = {
    "before the manifest": (DatabaseSink, "prepare"),
    "before the commit": (sink.TableLoader, "load"),
    "after the commit": (DatabaseSink, "_load"),
}
if point in points:
    kill_after(*points[point])
"""
POINTS = ["before the manifest", "before the commit", "after the commit"]


@pytest.fixture
def script(db, tmp_path):
    db("CREATE TABLE t (n INTEGER)")

    def run(body, point=""):
        command = [sys.executable, "-c", PRELUDE + body, db.driver, db.address, point]
        environment = {**os.environ, "PYTHONPATH": str(Path(fm.__file__).parents[1])}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == (-signal.SIGKILL if point else 0), done.stderr
        return done.stdout.strip()

    return run


def loaded(db):
    return [n for (n,) in db("SELECT n FROM t ORDER BY n")]


@pytest.mark.parametrize("point", POINTS)
def test_a_bounded_load_goes_in_once(db, script, tmp_path, point):
    body = "print(fm.from_iterable(range(500)).map(lambda n: (n,)).write_database(connect, 't'))"
    script(body, point)
    assert len(loaded(db)) == (500 if point == "after the commit" else 0)
    assert script(body) == "500"
    assert loaded(db) == list(range(500))
    assert db("SELECT * FROM flowmr_epochs") == []
    assert os.listdir(tmp_path / "checkpoint") == []


def test_a_script_killed_in_its_second_load_does_not_repeat_its_first(db, script):
    body = """
print(fm.from_iterable([(1,), (2,)]).write_database(connect, "t"))
if point:
    kill_after(sink.TableLoader, "load")
print(fm.from_iterable([(3,)]).map(tuple).write_database(connect, "t"))
"""
    script(body, "in the second")
    assert script(body).split() == ["2", "1"]
    assert loaded(db) == [1, 2, 3]


@pytest.mark.parametrize("point", POINTS)
def test_a_followed_log_goes_in_once_across_restarts(db, script, tmp_path, point):
    body = """
lines = fm.follow("log", idle_timeout=0.1)
lines.map(lambda line: (int(line),)).write_database(connect, "t")
"""
    (tmp_path / "log").write_text("0\n1\n")
    script(body, point)
    with open(tmp_path / "log", "a") as log:
        log.write("2\n")
    script(body)
    assert loaded(db) == [0, 1, 2]
    assert len(db("SELECT * FROM flowmr_epochs")) == 1


def test_a_workers_death_after_an_epoch_repeats_nothing(db, tmp_path):
    db("CREATE TABLE t (n INTEGER)")
    died = tmp_path / "died"

    def numbers():
        yield from range(100)
        time.sleep(1.3)
        yield from range(100, 3000)

    def step(n):
        if n == 2900 and not died.exists():
            died.touch()
            os._exit(1)
        return {"n": n}

    assert fm.from_iterable(numbers()).map(step).write_database(db.connect, "t") == 3000
    assert died.exists()
    assert loaded(db) == list(range(3000))


def test_an_older_checkpoint_is_refused(sqlite, tmp_path):
    sqlite("CREATE TABLE t (n INTEGER)")
    sink, options = DatabaseSink(sqlite.connect, "t"), Options(checkpoint=str(tmp_path))
    sink.open(options, None, endless=True)
    saved = []
    for n in range(2):
        sink.accept(EncodedPart(None, 1, [Fragment("", *sink.collector.format.encode([(n,)]))]))
        saved.append(sink.prepare())
        assert len(loaded(sqlite)) == n
        sink.publish()
    sink.open(options, saved[1], endless=True)
    with pytest.raises(fm.ConfigError, match="cannot go on from its checkpoint"):
        sink.open(options, saved[0], endless=True)
    sink.close(keep=False)
    assert loaded(sqlite) == [0, 1]


async def test_an_endless_flow_shows_its_rows_as_it_goes(db, tmp_path):
    db("CREATE TABLE t (n INTEGER)")
    (tmp_path / "log").write_text("0\n1\n")
    flow = fm.follow(tmp_path / "log").map(lambda line: {"n": int(line)})
    task = asyncio.ensure_future(flow.aio.write_database(db.connect, "t"))
    while not loaded(db) and not task.done():
        await asyncio.sleep(0.05)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert loaded(db) == [0, 1]
    assert db("SELECT epoch FROM flowmr_epochs") == [(1,)]
