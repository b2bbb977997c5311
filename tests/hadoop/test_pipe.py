import itertools
import os
import subprocess
import sys
import time

import psutil
import pytest

import flowmr as fm

LINES = [f"{n * 7919 % 1000} é{n}" for n in range(3000)]


@pytest.fixture(autouse=True)
def two_workers():
    with fm.options(parallelism=2):
        yield


def shell(command, lines):
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.check_output(command, input=text, encoding="utf-8").splitlines()


def has_ended(pid):
    deadline = time.monotonic() + 30
    while time.monotonic() < deadline:
        try:
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize(
    "command",
    [["tr", "0-4", "a-e"], ["sort"], ["wc", "-l"], ["grep", "é2999"], ["cat", "/dev/stdin"]],
    ids=" ".join,
)
@pytest.mark.parametrize(
    "options",
    [{}, {"chunk_size": 999, "native": False}, {"engine": "inline", "buffer": 1}],
    ids=str,
)
def test_pipe_gives_what_a_shell_would(tmp_path, command, options):
    path = tmp_path / "lines"
    path.write_text("\n".join(LINES), encoding="utf-8")
    with fm.options(**options):
        assert fm.read_text(path).pipe(command).collect() == shell(command, LINES)


def test_a_program_runs_even_on_nothing():
    assert fm.from_iterable([]).pipe(["wc", "-l"]).map(int).collect() == [0]


def test_no_volume_on_any_stream_deadlocks(capfd):
    script = (
        "import sys; print('e' * 3_000_000, file=sys.stderr); print('o' * 3_000_000)\n"
        "sys.stdout.writelines(sys.stdin)"
    )
    lines = ["x" * 5_000_000, *["y" * 100] * 50_000]
    flow = fm.from_iterable(lines).pipe([sys.executable, "-c", script]).pipe(["cat"])
    assert flow.map(len).collect() == [3_000_000, *map(len, lines)]
    assert capfd.readouterr().err.count("e") == 3_000_000


@pytest.mark.parametrize(
    ("script", "fate"), [("exit 7", "exit status 7"), ("kill -TERM $$", "killed by SIGTERM")]
)
def test_a_failure_gives_the_status_and_the_end_of_stderr(script, fate):
    command = ["sh", "-c", f"seq 100000 >&2; printf 'last %s' words >&2; {script}"]
    with pytest.raises(fm.StepError, match=fate) as caught:
        fm.from_iterable(range(500_000)).pipe(command).collect()
    assert str(caught.value).endswith("100000\n    last words")
    assert len(str(caught.value)) < 5000


def test_a_missing_program_is_named():
    with pytest.raises(fm.StepError, match="no-such-program cannot be started"):
        fm.from_iterable("a").pipe(["no-such-program"]).collect()


@pytest.mark.parametrize("command", ["sort -n", [], ["head", 3], ["a\0"], None])
def test_a_command_is_a_list_of_strings(command):
    with pytest.raises(fm.ConfigError, match="list of strings"):
        fm.from_iterable("a").pipe(command)


def test_arguments_never_reach_a_shell():
    assert fm.from_iterable([]).pipe(["echo", "$HOME; *"]).collect() == ["$HOME; *"]


def test_a_record_of_two_lines_is_refused():
    with pytest.raises(fm.OutputError, match="line end"):
        fm.from_iterable(["a\nb"]).pipe(["cat"]).collect()


def test_output_is_cut_as_read_text_cuts_it_and_loses_no_byte(tmp_path):
    flow = fm.from_iterable([]).pipe(["printf", r"a\r\nb\rc\n\n\377"])
    flow.write_text(tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"a\nb\rc\n\n\xff\n"


def test_a_line_without_end_is_refused(monkeypatch):
    monkeypatch.setattr("flowmr.formats.text.subprocess_output.MAX_RECORD", 1 << 20)
    with pytest.raises(fm.StepError, match="longer than the limit of 1 MB"):
        fm.from_iterable([]).pipe(["cat", "/dev/zero"]).collect()


def test_a_program_that_has_seen_enough_stops_the_flow():
    assert fm.from_iterable(itertools.count()).pipe(["head", "-2"]).collect() == ["0", "1"]


def test_a_program_and_its_children_end_with_the_action():
    [pid] = fm.from_iterable([]).pipe(["sh", "-c", "sleep 100 & echo $!; wait"]).take(1)
    assert has_ended(int(pid))


def test_an_error_upstream_never_looks_like_the_end_of_input(tmp_path):
    command = ["sh", "-c", 'cat >/dev/null; touch "$0"', tmp_path / "ended"]
    with pytest.raises(fm.StepError, match="ZeroDivisionError"):
        fm.from_iterable([2, 1, 0]).map(lambda n: 1 / n).pipe(command).collect()
    assert not (tmp_path / "ended").exists()


def test_several_processes_share_the_lines():
    command = ["sh", "-c", 'sed "s/^/$$ /"']
    rows = fm.from_iterable(range(3000)).pipe(command, processes=3).map(str.split).collect()
    assert sorted(int(line) for _, line in rows) == list(range(3000))
    assert 1 < len({pid for pid, _ in rows}) <= 3


@pytest.mark.parametrize("dies_at", [1500, "1500"], ids=["before", "after"])
@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_worker_death_repeats_and_loses_nothing(tmp_path, dies_at, checkpoint):
    marker = tmp_path / "died"

    def fragile(record):
        if record == dies_at and not marker.exists():
            marker.touch()
            os._exit(1)
        return record

    with fm.options(checkpoint=tmp_path / "checkpoint" if checkpoint else None):
        lines = (
            fm.from_iterable(iter(range(3000))).map(fragile).pipe(["cat"]).map(fragile).collect()
        )
    assert lines == list(map(str, range(3000)))
    assert fm.last_run().retries == 1
