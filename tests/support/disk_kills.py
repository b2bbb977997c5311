"""Kills a driver before each of its calls that change the disk, one run after another.

The runs are forks of a script of their own, which has no other thread running.
"""

import functools
import itertools
import os
import pickle
import signal
import sqlite3
import stat
import threading
import traceback
from contextlib import closing
from pathlib import Path

from support.crashes import wait_until

import flowmr as fm

CALLS = ("fsync", "rename", "replace", "unlink", "rmdir")
ROWS = [{"n": n, "half": n % 2} for n in range(24)]


def counted(row):
    fm.increment("rows")
    return row


def rows():
    return fm.from_iterable(ROWS).map(counted)


def lines():
    return rows().map(lambda row: str(row["n"]))


def followed():
    return fm.follow("log", idle_timeout=0.02)


def connect():
    return sqlite3.connect("db")


def table():
    with closing(connect()) as database:
        return database.execute("SELECT * FROM t").fetchall()


def files():
    found = [Path("out"), *sorted(Path("out").rglob("*"))]
    return {str(path): path.read_bytes() for path in found if path.is_file()}


def appended():
    return b"".join(files().values()).split()


def old_file():
    Path("out").write_text("old")


def old_parts():
    Path("out").mkdir()
    Path("out/part-00007").write_text("old")


def log():
    Path("log").write_text("".join(f"{n}\n" for n in range(12)))


def empty_table():
    log()
    with closing(connect()) as database:
        database.execute("CREATE TABLE t (n, half)")


def nothing():
    pass


# What is there before, the action, and how to see its output.
SINKS = {
    "collect": (nothing, lambda: rows().collect(), nothing),
    "fold": (nothing, lambda: lines().map(len).frequencies().top(2), nothing),
    "reduce": (nothing, lambda: lines().reduce(lambda a, b: a + b), nothing),
    "arrow": (nothing, lambda: rows().to_arrow().to_pylist(), nothing),
    "file": (old_file, lambda: lines().write_text("out"), files),
    "parts": (old_parts, lambda: rows().write_jsonl("out/"), files),
    "partitions": (nothing, lambda: rows().write_csv("out/", partition_by="half"), files),
    "parquet": (old_file, lambda: rows().write_parquet("out"), files),
    "database": (empty_table, lambda: rows().write_database(connect, "t"), table),
    "endless parts": (log, lambda: followed().write_text("out/"), appended),
    "endless database": (
        empty_table,
        lambda: followed().map(lambda n: {"n": n}).write_database(connect, "t"),
        table,
    ),
}


def arm(moment):
    """Die before that call, as at a loss of power: a file keeps only what was synced."""
    calls, synced = itertools.count(), {}

    def lose_power():
        for path in [*Path("saved").rglob("*"), *Path().glob(".flowmr-*/**/*")]:
            if path.is_file():
                os.truncate(path, min(path.stat().st_size, synced.get(path.stat().st_ino, 0)))
        os.kill(os.getpid(), signal.SIGKILL)

    def watched(name, call, *arguments, **named):
        if next(calls) == moment:
            lose_power()
        if name != "fsync":
            return call(*arguments, **named)
        status = os.fstat(*arguments)
        if stat.S_ISREG(status.st_mode):
            synced[status.st_ino] = status.st_size
        return None

    for name in CALLS:
        setattr(os, name, functools.partial(watched, name, getattr(os, name)))


def forked(action, moment=None):
    """The action's result and counters, or None if it was killed."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        try:
            arm(moment)
            with fm.options(checkpoint="saved"):
                os.write(writer, pickle.dumps((action(), fm.last_run().counters)))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        data = pipe.read()
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) in (0, -signal.SIGKILL)
    return pickle.loads(data) if data else None


def enter(directory, prepare):
    directory.mkdir()
    os.chdir(directory)
    prepare()


def kill_at_every_moment(name):
    """Gives how many moments there were, and at how many of them there was a checkpoint."""
    prepare, action, look = SINKS[name]
    home, resumed = Path.cwd(), 0
    enter(home / f"{name}, undisturbed", prepare)
    before = look()
    # Not in a fork, so that the forks find everything imported.
    with fm.options(checkpoint="saved"):
        expected = action(), fm.last_run().counters
    after = look()
    wait_until(lambda: threading.active_count() == 1)
    for moment in itertools.count():
        enter(home / f"{name}, at {moment}", prepare)
        if forked(action, moment):
            break
        seen, saved = look(), Path("saved/manifest").exists()
        if name.startswith("endless"):
            assert seen == after[: len(seen)], moment
        else:
            # Between two renames, a directory that is being replaced is not there.
            assert seen in (before, after) or (name == "parts" and not seen), moment
        if not saved and name == "database" and seen == after:
            continue  # The job had succeeded, so running it again would add the rows again.
        resumed += saved
        assert (forked(action), look()) == (expected, after), moment
        assert not list(Path().glob(".flowmr-*")), moment
        assert name.startswith("endless") or not os.listdir("saved"), moment
    return moment, resumed
