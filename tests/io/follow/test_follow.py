import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from itertools import islice
from pathlib import Path

import pytest

import flowmr as fm
from flowmr import Window


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("logs")
    Path("logs/app.log").touch()
    with fm.options(engine="inline"):
        yield Path("logs/app.log")


def append(path, text):
    with open(path, "ab") as file:
        file.write(text.encode() if isinstance(text, str) else text)


def written(directory="out"):
    parts = sorted(Path(directory).glob("part-*"))
    return [line for part in parts for line in part.read_text().splitlines()]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def catch_up(paths="logs/app.log", **arguments):
    """One run on a checkpoint. Gives all that the runs so far have written."""
    with fm.options(checkpoint="checkpoint"):
        fm.follow(paths, idle_timeout=0.02, **arguments).write_text("out/")
    return written()


@pytest.mark.parametrize("chunk_size", [1, 7, 4096])
def test_finished_files_give_the_lines_of_read_text(log, chunk_size):
    append(log, "\ufeffé\r\n\n" + "長" * 3000 + "\nlast\n")
    for name in ["logs/app10.log", "logs/app2.log", "logs/_hidden"]:
        append(name, f"{name}\n")
    with fm.options(chunk_size=chunk_size):
        assert fm.follow("logs", idle_timeout=0.02).collect() == fm.read_text("logs").collect()


def test_a_line_comes_whole_when_it_is_finished(log):
    append(log, b"one\ncaf\xc3")
    with closing(iter(fm.follow(log))) as lines:
        assert next(lines) == "one"
        append(log, b"\xa9\r")
        time.sleep(0.02)
        append(log, "\n")
        assert next(lines) == "café"


def test_a_line_that_is_never_finished_is_warned_of(log):
    append(log, "one\ntw")
    with pytest.warns(RuntimeWarning, match="no line end"):
        assert fm.follow(log, idle_timeout=0.02).collect() == ["one"]


def test_new_files_are_read_from_their_beginning(log):
    append(log, "old\n")
    with closing(iter(fm.follow("logs/*.log"))) as lines:
        assert next(lines) == "old"
        append("logs/other.txt", "no\n")
        append("logs/a.log", "new\n")
        assert next(lines) == "new"


@pytest.mark.parametrize("paths", ["logs/app.log", "logs/app.log*", "logs"])
def test_rotation_by_rename_loses_and_repeats_nothing(log, paths):
    append(log, "1\n")
    with closing(iter(fm.follow(paths))) as lines:
        assert next(lines) == "1"
        append(log, "2\n")
        log.rename("logs/app.log.1")
        append(log, "3\n")
        assert list(islice(lines, 2)) == ["2", "3"]
        append("logs/app.log.1", "from a writer that has not reopened\n")
        assert next(lines) == "from a writer that has not reopened"
        append(log, "4\n")
        assert next(lines) == "4"


@pytest.mark.parametrize("after", ["b\n", "bbbb\n", "longer than it was\n"])
def test_a_truncated_file_is_read_from_its_beginning(log, after):
    append(log, "aaaa\n")
    with closing(iter(fm.follow(log))) as lines:
        assert next(lines) == "aaaa"
        log.write_text(after)
        assert next(lines) == after.strip()


def test_a_deleted_file_is_read_to_its_end(log):
    append(log, "1\n")
    with closing(iter(fm.follow(log))) as lines, log.open("a") as writer:
        assert next(lines) == "1"
        log.unlink()
        print(2, file=writer, flush=True)
        assert next(lines) == "2"


def test_more_files_than_descriptors(log):
    for n in range(400):
        append(f"logs/{n}.log", f"{n}\n")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 150, limits[1]))
    try:
        with closing(iter(fm.follow("logs").map(int))) as numbers:
            assert list(islice(numbers, 400)) == list(range(400))
            append("logs/0.log", "-1\n")
            assert next(numbers) == -1
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def rename(log):
    log.rename("logs/app.log.1")


def copy_and_truncate(log):
    shutil.copy(log, "logs/app.log.1")
    os.truncate(log, 0)


@pytest.mark.parametrize("paths", ["logs/app.log", "logs/app.log*"])
@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
def test_a_checkpoint_survives_growth_and_rotation_between_runs(log, paths, rotate):
    append(log, "1\n2")
    assert catch_up(paths) == ["1"]
    append(log, "2\n3\n")
    rotate(log)
    append(log, "4 is the longest\n")
    assert catch_up(paths) == ["1", "22", "3", "4 is the longest"]
    append(log, "5\n")
    assert catch_up(paths) == ["1", "22", "3", "4 is the longest", "5"]


def test_a_file_that_went_between_runs_is_warned_of(log):
    append(log, "1\n")
    catch_up()
    log.unlink()
    append(log, "2\n")
    with pytest.warns(RuntimeWarning, match="replaced or removed"):
        assert catch_up() == ["1", "2"]


def test_the_end_is_where_the_first_run_found_it(log):
    append(log, "old\nun")
    assert catch_up(start="end") == []
    append(log, "finished\n")
    assert catch_up(start="end") == ["unfinished"]


def test_open_windows_and_states_wait_in_the_checkpoint(log):
    numbered = fm.follow(log, idle_timeout=0.02).map(lambda line: ("k", int(line)))
    sums = numbered.map_with_state(lambda total, n: ((total or 0) + n, (n, (total or 0) + n)))
    greatest = sums.window(10, time=lambda v: v[0]).map_values(lambda v: v[1]).reduce_by_key(max)
    for lines, reducers in [("1\n2\n", 2), ("3\n12\n", 3), ("4\n25\n", 1)]:
        append(log, lines)
        with fm.options(checkpoint="checkpoint", reducers=reducers):
            greatest.values().write_text("out/")
    assert written() == ["6", "18"]
    assert fm.last_run().late == 1


def test_two_endless_logs_join_window_by_window(log):
    def windows(path):
        return fm.follow(path).map(lambda line: ("k", int(line))).window(10, time=lambda n: n)

    append(log, "1\n11\n21\n")
    append("other.log", "2\n12\n")
    with closing(iter(windows(log).join(windows("other.log")))) as pairs:
        assert next(pairs) == (("k", Window(0, 10)), (1, 2))
        time.sleep(1.1)  # An epoch passes, which both logs must agree on.
        append("other.log", "22\n")
        assert next(pairs) == (("k", Window(10, 20)), (11, 12))


def test_errors_name_the_file_and_line(log):
    append(log, b"1\n" * 5000 + b"x\n\xff\n")
    with pytest.raises(fm.StepError, match=r"logs/app\.log, line 5,001"):
        list(fm.follow(log).map(int))
    with pytest.raises(fm.InputError, match=r"line 5,002.*encoding="):
        list(fm.follow(log))
    assert fm.follow(log, encoding="latin-1").take(5002)[-1] == "ÿ"


def test_a_missing_path_is_an_error_but_a_glob_may_match_later():
    for path in ["logs/typo.log", "typo/*.log"]:
        with pytest.raises(fm.InputError, match="no file matches"):
            fm.follow(path).take(1)
    assert fm.follow("logs/*.txt", idle_timeout=0.02).collect() == []


@pytest.mark.parametrize(
    "arguments",
    [
        {"paths": "-"},
        {"paths": "memory://a.log"},
        {"paths": "a.log.gz"},
        {"start": "middle"},
        {"idle_timeout": -1},
        {"encoding": "utf-16"},
    ],
)
def test_what_cannot_be_followed_is_refused(arguments):
    with pytest.raises(fm.ConfigError):
        fm.follow(**{"paths": "logs"} | arguments)


@pytest.mark.parametrize(
    "action",
    [
        lambda flow: flow.collect(),
        lambda flow: flow.count(),
        lambda flow: flow.sort_by(),
        lambda flow: flow.cache(),
        lambda flow: flow.frequencies(),
        lambda flow: flow.write_text("one.txt"),
        lambda flow: flow.key_by(len).window(1, time=len).count_by_key().collect(),
        lambda flow: flow.key_by(len).window(1, time=len).join(fm.follow("logs").key_by(len)),
    ],
)
def test_what_could_never_finish_is_a_plan_error(log, action):
    with pytest.raises(fm.PlanError, match="never finish"):
        action(fm.follow(log))


@pytest.mark.parametrize("verb", [lambda f: f.through(fm.Job()), lambda f: f.pipe(["cat"])])
def test_state_that_cannot_be_saved_cannot_have_a_checkpoint(log, verb):
    with fm.options(checkpoint="checkpoint"), pytest.raises(fm.PlanError, match="checkpoint"):
        verb(fm.follow(log)).write_text("out/")


def test_a_killed_worker_changes_no_window(log):
    def parse(line):
        if line == "7000" and not os.path.exists("died"):
            Path("died").touch()
            os._exit(1)
        return int(line) % 3, int(line)

    append(log, "".join(f"{n}\n" for n in range(9000)))
    with fm.options(engine="local", parallelism=2):
        flow = fm.follow(log, idle_timeout=0.05).map(parse).window(900, time=lambda n: n)
        flow.count_by_key().values().write_text("out/")
    assert written() == ["300"] * 30
    assert fm.last_run().retries == 1


COPY = """
import flowmr as fm
fm.configure(checkpoint="checkpoint", parallelism=2)
fm.follow("logs/app.log*").write_text("out/")
"""


def test_every_line_is_written_once_across_kills_and_signals(log):
    environment = os.environ | {"PYTHONPATH": str(Path(fm.__file__).parents[1])}
    count = 0

    def write_some():
        nonlocal count
        append(log, "".join(f"{n}\n" for n in range(count, count + 20)))
        count += 20

    for number, status in [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, -2)]:
        before = len(written())
        with subprocess.Popen([sys.executable, "-c", COPY], env=environment) as job:
            try:
                wait_until(lambda before=before: write_some() or len(written()) > before)
                log.rename(f"logs/app.log.{number}")
                write_some()
                job.send_signal(number)
                assert job.wait(60) == status
            finally:
                job.kill()
    assert Counter(catch_up("logs/app.log*")) == Counter(map(str, range(count)))


def test_an_error_after_a_window_names_its_file(log):
    append(log, "1\n2\n0\n")
    windows = fm.follow(log).map(lambda line: ("k", int(line))).window(10, time=abs)
    with pytest.raises(fm.StepError, match=r"failed on logs/app.log\n"):
        windows.map(lambda pair: 1 / pair[1]).take(3)


def test_an_endless_flow_warns_of_skipped_records_as_it_goes_and_once(log, recwarn):
    append(log, "x\n1\n")
    with closing(iter(fm.follow(log).map(int, on_error="skip"))) as numbers:
        assert next(numbers) == 1
        wait_until(lambda: recwarn.list)
    assert [str(each.message).endswith("skipped 1 record so far") for each in recwarn] == [True]


@pytest.mark.parametrize("pattern", ["logs", "logs/*", ".", "**/part-*", "l*/out/", "logs/**"])
def test_a_flow_may_not_follow_its_own_output(pattern):
    with pytest.raises(fm.PlanError, match="its own output"):
        fm.follow(pattern, idle_timeout=0.01).write_text("logs/out/")


@pytest.mark.parametrize(
    ("pattern", "out"),
    [("logs/*.log", "logs/out/"), ("logs", "logs/_out/"), ("logs", "logs2/"), ("*/a*", "logs/o/")],
)
def test_output_may_lie_beside_what_is_followed(log, pattern, out):
    append(log, "1\n")
    assert fm.follow(pattern, idle_timeout=0.01).write_text(out) == 1


def test_dead_letters_may_not_be_followed_and_may_exist_before_any_log():
    with pytest.raises(fm.PlanError, match="a file that this flow reads"):
        fm.follow("logs", idle_timeout=0.01).map(int, on_error=fm.dead_letter("logs/bad")).count()
    Path("bad").touch()
    waiting = fm.follow("logs/*.txt", idle_timeout=0.01)
    assert waiting.map(int, on_error=fm.dead_letter("bad")).count() == 0
