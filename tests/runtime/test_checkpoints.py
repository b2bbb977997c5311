"""What a checkpoint refuses, and what it takes for the same job."""

import contextlib
import errno
import functools
import importlib
import os
import re
import shutil
import stat
import sys
from collections import defaultdict
from pathlib import Path
from types import MappingProxyType

import pytest
from support.crashes import run_script

import flowmr as fm
from flowmr.planning.fingerprint import digest_of
from flowmr.runtime.checkpoint import directory
from flowmr.runtime.driver.epoch_driver import EpochDriver


def job(step=lambda flow: flow.map(len)):
    return step(fm.read_text("in")).frequencies()


def cut_short(deaths, action, moment=12):
    deaths.plan(moment)
    with fm.options(checkpoint="saved", worker_retries=0), pytest.raises(fm.WorkerError):
        action()
    deaths.plan()
    assert Path("saved/manifest").exists()


@pytest.fixture
def saved(deaths):
    Path("in").write_text("line\n" * 40)
    cut_short(deaths, job().collect)
    with fm.options(checkpoint="saved"):
        yield


def spool():
    return max(Path("saved").glob("*.spool"), key=lambda path: path.stat().st_size)


def rewrite(path, change):
    Path(path).write_bytes(change(Path(path).read_bytes()))


def flip(data):
    return data[:-3] + bytes([data[-3] ^ 1]) + data[-2:]


def link_the_manifest():
    os.rename("saved/manifest", "elsewhere")
    os.symlink("../elsewhere", "saved/manifest")


MANIFEST = "saved/manifest"
SPOILERS = {
    "longer input": (lambda: rewrite("in", lambda data: data + b"more\n"), "other input"),
    "touched input": (lambda: os.utime("in", (1, 1)), "other input"),
    "a bit of the manifest": (lambda: rewrite(MANIFEST, flip), "damaged"),
    "an empty manifest": (lambda: rewrite(MANIFEST, lambda data: b""), "damaged"),
    "two words of the manifest": (lambda: rewrite(MANIFEST, lambda data: data[:17]), "damaged"),
    "a later format": (
        lambda: rewrite(MANIFEST, lambda data: data.replace(b" 2 ", b" 3 ", 1)),
        "format 3, which needs a later flowmr",
    ),
    "a bit of a spool": (lambda: rewrite(spool(), flip), "damaged"),
    "half a spool": (lambda: rewrite(spool(), lambda data: data[:40]), "damaged"),
    "no spool": (lambda: spool().unlink(), "damaged"),
    "a directory that others can write": (lambda: os.chmod("saved", 0o1777), "Another user"),
    "a manifest that a group can write": (lambda: os.chmod(MANIFEST, 0o660), "Another user"),
    "a spool that others can write": (lambda: spool().chmod(0o606), "Another user"),
    "a link for a manifest": (link_the_manifest, "cannot open manifest"),
    "a file for a directory": (
        lambda: (shutil.rmtree("saved"), Path("saved").touch()),
        "cannot be used",
    ),
}


@pytest.mark.parametrize(("spoil", "phrase"), SPOILERS.values(), ids=SPOILERS)
def test_a_spoilt_checkpoint_is_refused(saved, spoil, phrase):
    spoil()
    with pytest.raises(fm.ConfigError, match=phrase):
        job().collect()


def test_one_of_another_user_is_refused(saved, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    with pytest.raises(fm.ConfigError, match="Another user"):
        job().collect()


def test_one_of_another_python_is_refused(saved, monkeypatch):
    monkeypatch.setattr(directory, "_PYTHON", "4.0")
    with pytest.raises(fm.ConfigError, match=r"made by Python 3\.\d+, and this is 4\.0"):
        job().collect()


def test_a_refusal_leaves_the_checkpoint_for_its_own_job(saved):
    with pytest.raises(fm.ConfigError, match="another job"):
        job().count()
    assert job().collect() == [(4, 40)]
    assert os.listdir("saved") == []


def test_a_full_disk_is_an_error_that_keeps_the_last_epoch(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(fm.OutputError, match="No space left"):
        patch.setattr(os, "fsync", full)
        job().collect()
    assert job().collect() == [(4, 40)]


def test_a_second_run_on_the_directory_is_refused(deaths):
    with fm.options(checkpoint="saved"), contextlib.closing(iter(fm.from_iterable("abc"))) as first:
        next(first)
        with pytest.raises(fm.ConfigError, match="Another run is using"):
            fm.from_iterable("abc").count()


def test_its_files_are_private_under_any_umask(deaths):
    Path("in").write_text("line\n" * 40)
    umask = os.umask(0)
    try:
        cut_short(deaths, lambda: job().write_jsonl("out"))
    finally:
        os.umask(umask)
    paths = [Path("saved"), spool(), Path(MANIFEST), *Path().glob(".flowmr-*")]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600, 0o700]


VERBS = {
    "map": lambda flow, n: flow.map(lambda x: n),
    "on_error": lambda flow, n: flow.map(len, on_error=["raise", "skip"][n - 1]),
    "filter": lambda flow, n: flow.filter(lambda x: n),
    "map_batches": lambda flow, n: flow.map_batches(lambda batch: batch * n),
    "sample": lambda flow, n: flow.sample(0.5, seed=n),
    "sample by key": lambda flow, n: flow.sample(0.5, key=lambda x: n),
    "key_by": lambda flow, n: flow.key_by(lambda x: n),
    "map_values": lambda flow, n: flow.key_by(len).map_values(lambda x: n),
    "window": lambda flow, n: flow.key_by(len).window(5, time=lambda x: n),
    "map_with_state": lambda flow, n: flow.key_by(len).map_with_state(lambda *_: (n, n)),
    "sort_by": lambda flow, n: flow.sort_by(lambda x: n),
    "limit": lambda flow, n: flow.limit(100 + n),
    "resource": lambda flow, n: flow.map(lambda x, r=fm.resource(lambda: n): r.get()),  # noqa: B008
}


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
def test_a_captured_value_is_part_of_the_job(deaths, verb):
    Path("in").write_text("line\n" * 40)
    cut_short(deaths, job(lambda flow: verb(flow, 1)).count, moment=20)
    with fm.options(checkpoint="saved"):
        with pytest.raises(fm.ConfigError, match="another job"):
            job(lambda flow: verb(flow, 2)).count()
        job(lambda flow: verb(flow, 1)).count()


@pytest.mark.parametrize("second", [range(1, 41), range(41), range(39)])
def test_an_iterator_is_checked_even_if_it_had_been_read_to_its_end(deaths, second):
    def count(items):
        return fm.from_iterable(iter(items)).union(fm.from_iterable(range(200))).count()

    cut_short(deaths, lambda: count(range(40)), moment=24)
    with fm.options(checkpoint="saved"):
        with pytest.raises(fm.ConfigError, match="than it had when the checkpoint was made"):
            count(second)
        assert count(range(40)) == 240


def test_a_script_is_taken_up_in_its_second_action(deaths, monkeypatch):
    def script():
        monkeypatch.setattr(directory, "_finished", defaultdict(list))
        count = fm.read_text("in").count()
        return fm.from_iterable(range(200)).map(lambda x: x + count).sum()

    Path("in").write_text("line\n")
    cut_short(deaths, script, moment=20)
    with fm.options(checkpoint="saved"):
        os.utime("in", ns=(1, Path("in").stat().st_mtime_ns + 1))
        with pytest.raises(fm.ConfigError, match="other input"):
            script()
        os.utime("in", ns=(1, Path("in").stat().st_mtime_ns - 1))
        assert script() == sum(range(1, 201))
    assert os.listdir("saved") == []


def test_a_stop_within_a_bounded_input_loses_none_of_it(deaths, monkeypatch):
    def write():
        numbers = fm.from_iterable(range(99)).map(str)
        return numbers.union(fm.follow("log", idle_timeout=0.01)).write_text("out/")

    Path("log").write_text("last\n")
    commit = EpochDriver._commit
    with fm.options(checkpoint="saved"):
        with monkeypatch.context() as patch:
            patch.setattr(EpochDriver, "_commit", lambda driver: driver.stop() or commit(driver))
            assert write() < 99
        write()
    with fm.options(checkpoint=None):
        assert fm.read_text("out").collect() == [*map(str, range(99)), "last"]


KILLED = """
    import dataclasses, types
    from support import crashes
    crashes.hurry_epochs(types.SimpleNamespace(setattr=setattr))
    fm.configure(checkpoint="saved", parallelism=1 + os.path.exists("died"))

    @dataclasses.dataclass
    class Point:
        x: int

    names = {{name: len(name) for name in set("abcdefgh")}}
    driver = os.path.abspath("driver")
    open(driver, "w").write(str(os.getpid()))

    def once(x):
        fm.increment("seen", len(names))
        if "199" in str(x) and not os.path.exists("died"):
            open("died", "w").close()
            os.kill(int(open(driver).read()), signal.SIGKILL)
        return x

    {}
"""


def test_a_killed_script_gets_back_records_of_its_own_classes(tmp_path):
    script = KILLED.format(
        "points = [Point(x) for x in range(200)]; "
        "print(fm.from_iterable(points).map(once).collect() == points, fm.last_run().counters)"
    )
    assert run_script(tmp_path, script).returncode == -9
    assert (tmp_path / MANIFEST).exists()
    done = run_script(tmp_path, script.replace("\n", "\n    # Lines may move.\n", 1))
    assert (done.stdout, done.stderr) == ("True {'seen': 1600}\n", "")


def test_standard_input_is_not_taken_on_trust(tmp_path):
    script = KILLED.format(
        'fm.read_text("-").union(fm.from_iterable(range(200))).map(once).count()'
    )
    assert run_script(tmp_path, script, input="old\n").returncode == -9
    assert "is a pipe" in run_script(tmp_path, script, input="new\n").stderr


REACHES = {
    "a global": "from own.rules import limit\ndef f(): return limit()",
    "a module in a package": "import own.rules\ndef f(): return own.rules.limit()",
    "a late import": "def f():\n from own.rules import limit\n return limit()",
    "a late import of a module": "def f():\n from own import rules\n return rules.limit()",
    "a library's wrapper": (
        "import contextlib as c, own.rules\nf = c.contextmanager(own.rules.limit)"
    ),
    "a library's name": (
        "import functools, json, own.rules\n"
        "f = functools.wraps(json.loads)(lambda: own.rules.limit())"
    ),
}


@pytest.mark.parametrize("source", REACHES.values(), ids=REACHES)
def test_code_counts_however_it_is_reached(tmp_path, monkeypatch, source):
    def digest(rules):
        (tmp_path / "own/rules.py").write_text(rules)
        importlib.invalidate_caches()
        scope = {"__name__": "script"}
        try:
            exec(source, scope)
            return digest_of(scope["f"])
        finally:
            for name in ("own", "own.rules"):
                sys.modules.pop(name, None)

    (tmp_path / "own").mkdir()
    (tmp_path / "own/__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    first = digest("def limit(): return 1")
    assert digest("# A remark.\n\ndef limit():\n    return 1") == first
    assert digest("def limit(): return 2") != first


def test_values_that_behave_differently_have_different_digests():
    values = [1, 1.0, True, "1", b"1", (1,), [1], {1}, {1: 1}, {1: 2}, functools.partial(max, 1)]
    values += [lambda a, b: a - b, lambda b, a: b - a, defaultdict(int), defaultdict(list)]
    values += [re.compile("a"), re.compile("b"), re.compile("a", re.I), int | str, int | None]
    for n in (3, 4):
        values += [re.compile(str(n)).search, MappingProxyType({n: n}), {n: n}.items()]
        values += [{n: 0}.keys(), {0: -n}.values(), lambda: None]
        values[-1].threshold = n
    assert len(set(map(digest_of, values))) == len(values)
