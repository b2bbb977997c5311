"""The checkpoint format, which every later release must go on reading. See docs/guarantees.md."""

import dataclasses
import enum
import functools
import io
import operator
import pickle
import sqlite3
import subprocess
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

import flowmr as fm
from flowmr.runtime.checkpoint import directory
from flowmr.runtime.checkpoint.state import CheckpointState

# All of flowmr that a checkpoint's pickles may name.
NAMES = {
    "flowmr.batch.Batch",
    "flowmr.batch.nowhere",
    "flowmr.kernels._native.Vector",
    "flowmr.operators.window.grid.Window",
    "flowmr.pickling._find_class",
    "flowmr.pickling._finish",
    "flowmr.pickling._prepare",
    "flowmr.pickling.class_copies.add_members",
    "flowmr.pickling.class_copies.create_class",
    "flowmr.pickling.class_copies.finish_class",
    "flowmr.pickling.class_copies.set_attributes",
    "flowmr.pickling.sentinels._find_sentinel",
    "flowmr.pickling.standard_types.rebuild_cached_property",
    "flowmr.pickling.standard_types.rebuild_exception",
    "flowmr.pickling.standard_types.rebuild_lru_cache",
    "flowmr.pickling.standard_types.register_all",
    "flowmr.pickling.standard_types.write_state",
}

# No function here has bytecode, so the job's identity is the same under every Python.
VERBS = {
    "reduce_by_key": lambda f: f.key_by(int.bit_count).reduce_by_key(operator.add),
    "aggregate_by_key": lambda f: f.map(hex).key_by(len).aggregate_by_key(str, max, max),
    "frequencies": lambda f: f.map(bin).map(len).map(str).frequencies(),
    "distinct": lambda f: f.distinct(int.bit_count),
    "group_by_key": lambda f: f.key_by(int.bit_count).group_by_key().map_values(sorted),
    "broadcast": lambda f: f.key_by(abs).join(numbers(20).key_by(abs), how="left"),
    "join": lambda f: f.key_by(abs).join(numbers(20).key_by(abs), how="outer"),
    "cogroup": lambda f: numbers(20).key_by(abs).cogroup(f.key_by(abs)),
    "window": lambda f: f.key_by(bool).window(8, time=abs).count_by_key(),
    "sort_by": lambda f: f.sort_by(int.bit_count).limit(50),
    "shared": lambda f: f.map(str).union(f),
    "cache": lambda f: f.cache(),
}


def numbers(count):
    return fm.from_iterable(range(count))


def outcome(verb):
    begun = fm.from_iterable(["begun"]).filter(fm.increment).union(numbers(1).filter(print))
    records = numbers(3).union(begun, VERBS[verb](numbers(96))).collect()
    return sorted(map(repr, records)), fm.last_run().counters


def make_fixture(deaths, path):
    """For each verb, a checkpoint from about the middle of its run."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for verb in VERBS:
            with fm.options(checkpoint=f"whole-{verb}"):
                deaths.plan()
                outcome(verb)
            deaths.plan(deaths.calls * 3 // 5)
            with fm.options(checkpoint=verb, worker_retries=0), pytest.raises(fm.WorkerError):
                outcome(verb)
            for file in sorted(Path(verb).iterdir()):
                archive.writestr(str(file), file.read_bytes())


@pytest.mark.parametrize("version", range(1, directory.FORMAT + 1))
def test_checkpoints_of_every_format_are_taken_up(deaths, monkeypatch, capsys, version):
    """If this fails, the change has made users' checkpoints unreadable. Never remake a fixture."""
    fixture = Path(__file__).with_name(f"format-{version}.zip")
    monkeypatch.setattr(directory, "_PYTHON", "any")
    if version == directory.FORMAT and not fixture.exists():
        make_fixture(deaths, fixture)
        pytest.fail(f"{fixture.name} has been made: commit it")
    with zipfile.ZipFile(fixture) as archive:
        archive.extractall()
    for verb in VERBS:
        for path in [Path(verb), *Path(verb).iterdir()]:
            path.chmod(0o700)
        expected = outcome(verb)
        with fm.options(checkpoint=verb):
            assert outcome(verb) == expected, verb
        assert capsys.readouterr().out == "0\n", "the beginning was run again"


def names_in(data, found):
    """Add the globals that a pickle names, and those of the pickles that it holds as bytes."""

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(f"{module}.{name}")
            return super().find_class(module, name)

    value = Noting(io.BytesIO(data)).load()
    with suppress(KeyError, TypeError, IndexError):
        for inner in value["marks"]["sink"][1]:
            if isinstance(inner, bytes):
                names_in(inner, found)


def test_pickles_name_only_what_the_format_lists(deaths, monkeypatch):
    @dataclasses.dataclass(frozen=True)
    class Local:
        n: float
        # A class is stored with its attributes, and each of these is rebuilt in its own way.
        held = (
            enum.Enum("Colour", "RED"),
            functools.cached_property(abs),
            functools.cache(lambda: 0),
            functools.singledispatch(lambda _: 0),
            subprocess.CalledProcessError(1, "false"),
        )

    found, commit = set(), CheckpointState.commit

    def noting(state):
        commit(state)
        names_in(state._committed, found)
        for block in (block for spool in state._spools.values() for block in spool):
            names_in(block.data, found)

    monkeypatch.setattr(CheckpointState, "commit", noting)
    Path("log").write_text("1\n2\n30\n")
    Path("rows.csv").write_text("n\n" + "1\n" * 20)
    with closing(sqlite3.connect("db")) as database:
        database.execute("CREATE TABLE t (n)")
    awkward = numbers(20).map(lambda n: ([float("nan"), None, Local(n % 2), "a"][n % 4], n))
    live = fm.follow("log", idle_timeout=0.01).map(lambda line: (0, int(line)))
    rows = fm.read_csv("rows.csv")
    actions = [
        *(lambda verb=verb: verb(numbers(20)).count() for verb in VERBS.values()),
        awkward.reduce_by_key(max).collect,
        awkward.distinct().count,
        awkward.cogroup(awkward).count,
        awkward.map_groups(lambda _, values: values, sort_by=abs).count,
        awkward.map_with_state(lambda *_: (1, 1)).count,
        lambda: awkward.top(2, key=lambda pair: pair[1]),
        lambda: list(live.window(5, time=abs).count_by_key()),
        lambda: list(live.map_with_state(lambda *_: (1, 1))),
        lambda: rows.write_csv("out/"),
        lambda: rows.write_parquet("out.parquet"),
        lambda: rows.write_jsonl("-"),
        lambda: rows.write_database(lambda: sqlite3.connect("db"), "t"),
        fm.read_files("log").count,
        fm.read_parquet("out.parquet").to_arrow,
        fm.read_database(lambda: sqlite3.connect("db"), "SELECT n FROM t").count,
    ]
    for number, action in enumerate(actions):
        with fm.options(checkpoint=f"saved-{number}"):
            action()
    assert {name for name in found if name.startswith("flowmr")} == NAMES
