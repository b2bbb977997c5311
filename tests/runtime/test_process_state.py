"""Callers in an unusual state: signals ignored, directory deleted, streams closed, disk full."""

import os
import signal
import sys
import time
from contextlib import suppress

import pytest
from support.crashes import is_running, wait_until
from support.run_python import script

import flowmr as fm


@pytest.fixture(autouse=True)
def two_workers(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with fm.options(parallelism=2):
        yield


def reap_every_child(*_):
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


@pytest.fixture(params=[signal.SIG_IGN, reap_every_child])
def lost_exit_statuses(request):
    before = signal.signal(signal.SIGCHLD, request.param)
    with fm.options(engine="inline"):
        yield
    signal.signal(signal.SIGCHLD, before)


def test_a_programs_exit_is_seen_whatever_the_caller_does_with_sigchld(lost_exit_statuses):
    lines = fm.from_iterable(["b", "a"])
    assert lines.pipe(["sort"]).collect() == ["a", "b"]
    for command, message in [
        (["sh", "-c", "head -1; echo why >&2; exit 3"], r"exit status 3[\s\S]*why"),
        (["sh", "-c", "kill -TERM $$"], "killed by SIGTERM"),
        (["no-such-program"], "cannot be started: No such file"),
    ]:
        with pytest.raises(fm.StepError, match=message):
            lines.pipe(command).collect()


def test_a_supervised_program_is_killed_with_its_run(lost_exit_statuses):
    started = time.monotonic()
    (pid,) = fm.from_iterable([]).pipe(["sh", "-c", "echo $$; exec sleep 100"]).take(1)
    wait_until(lambda: not is_running(int(pid)))
    assert time.monotonic() - started < 50


def test_workers_deaths_are_seen_by_a_caller_that_ignores_and_blocks_signals():
    printed = script("""
        import os, signal, subprocess
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGCHLD])
        fm.configure(parallelism=2, worker_retries=0)
        print(fm.from_iterable([0]).map(lambda _: subprocess.call(["false"])).collect())
        try:
            fm.from_iterable([0]).map(lambda _: os._exit(7)).collect()
        except fm.WorkerError as error:
            print("7" in str(error))
    """)
    assert printed == "[1]\nTrue"


@pytest.mark.parametrize("engine", ["local", "inline"])
def test_only_relative_paths_need_the_working_directory(tmp_path, engine):
    (tmp_path / "in.txt").write_text("1\nx\n")
    with fm.options(engine=engine):
        assert fm.from_iterable(["in.txt"]).map(os.path.exists).collect() == [True]
        os.mkdir("gone")
        os.chdir("gone")
        os.rmdir(tmp_path / "gone")
        numbers = fm.read_text(tmp_path / "in.txt").map(
            int, on_error=fm.dead_letter(tmp_path / "bad.jsonl")
        )
        with pytest.warns(RuntimeWarning, match="skipped"):
            assert numbers.write_text(tmp_path / "out.txt") == 1
        assert fm.from_iterable(["in.txt"]).map(os.path.exists).collect() == [False]
        for use in fm.read_text, fm.dead_letter, numbers.write_text:
            with pytest.raises(fm.ConfigError, match=r"in\.txt is relative .* has been deleted"):
                use("in.txt")
        with pytest.raises(fm.ConfigError, match="has been deleted"), fm.options(checkpoint="c"):
            numbers.count()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_dead_letters_is_an_output_error():
    with pytest.raises(fm.OutputError, match="dead letters to /dev/full: No space left"):
        fm.from_iterable(["x"]).map(int, on_error=fm.dead_letter("/dev/full")).collect()


def test_a_daemon_that_has_closed_its_standard_streams_can_run_a_flow(tmp_path):
    script("""
        import os
        os.closerange(0, 3)
        fm.configure(parallelism=2)
        noisy = fm.from_iterable(range(9)).map(lambda n: (os.system("echo a; echo b >&2"), n % 2))
        noisy.values().frequencies().sort_by().pipe(["cat"]).write_text("out.txt")
    """)
    assert (tmp_path / "out.txt").read_text() == "(0, 5)\n(1, 4)\n"
