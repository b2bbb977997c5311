"""Awkward functions and real deaths, with real workers."""

import asyncio
import faulthandler
import itertools
import os
import resource
import signal
import sqlite3
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import cloudpickle
import psutil
import pytest
from support.crashes import is_running, run_script, start_script, wait_until

import flowmr as fm

cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture(autouse=True)
def two_workers(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with fm.options(parallelism=2):
        yield


def numbers(count=10):
    return fm.from_iterable(range(count))


def pairs():
    return numbers().map(lambda x: (0, x))


def stop(*_):
    return next(iter(()))


class Stopping(fm.Job):
    async def map(self, inbox, out):
        stop()


class TwoArguments(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")


class Locked(Exception):
    def __init__(self):
        super().__init__("held")
        self.lock = threading.Lock()


def throw(kind, *arguments):
    def function(_):
        raise kind(*arguments)

    return function


def over(thing):
    return numbers().map(lambda x: thing and x)


def over_a_connection():
    with closing(sqlite3.connect(":memory:")) as connection:
        over(connection)


def fifth_fails_with_channels_full():
    flood = numbers(10**12).flat_map(lambda x: [(x, x)] * (10_000 // (x != 4)))
    with fm.options(buffer=1):
        flood.group_by_key().count()


def kill(number=signal.SIGKILL):
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), number)


class Crashing(fm.Job):
    async def reduce(self, inbox, out):
        async for _ in inbox:
            pass
        kill(signal.SIGABRT)


def unretried(action):
    with fm.options(worker_retries=0):
        action()


def poisoned_file():
    Path("in.txt").write_text("fine\n" * 9 + "poison\n")
    fm.read_text("in.txt").map(lambda line: line == "poison" and kill(signal.SIGSEGV)).count()


STOPPING = {
    "map": lambda: numbers().map(stop).collect(),
    "flat_map": lambda: numbers().flat_map(stop).collect(),
    "flat_map, lazily": lambda: numbers().flat_map(lambda x: (stop() for _ in "a")).collect(),
    "filter": lambda: numbers().filter(stop).collect(),
    "map_batches": lambda: numbers().map_batches(stop).collect(),
    "map in threads": lambda: numbers().map(stop, concurrency=4).collect(),
    "sample": lambda: numbers().sample(0.5, key=stop).collect(),
    "key_by": lambda: numbers().key_by(stop).collect(),
    "map_values": lambda: pairs().map_values(stop).collect(),
    "reduce_by_key": lambda: pairs().reduce_by_key(stop).collect(),
    "aggregate_by_key": lambda: pairs().aggregate_by_key(stop, max, max).collect(),
    "distinct": lambda: numbers().distinct(stop).collect(),
    "map_groups": lambda: pairs().map_groups(stop).collect(),
    "map_groups, sorting": lambda: pairs().map_groups(lambda _, v: v, sort_by=stop).collect(),
    "map_with_state": lambda: pairs().map_with_state(stop).collect(),
    "window": lambda: pairs().window(1, time=stop).collect(),
    "sort_by": lambda: numbers().sort_by(stop).collect(),
    "reduce": lambda: numbers().reduce(stop),
    "top": lambda: numbers().top(1, key=stop),
    "through": lambda: numbers().through(Stopping()).collect(),
}
# What goes wrong: the action, its error, and what the error must say.
FAILURES = {
    **{
        f"StopIteration in {verb}": (action, fm.StepError, ["StopIteration"])
        for verb, action in STOPPING.items()
    },
    "an exception with two arguments": (
        lambda: numbers().map(throw(TwoArguments, 7, "no")).count(),
        fm.StepError,
        ["TwoArguments: 7: no", "in function"],
    ),
    "an exception that holds a lock": (
        lambda: numbers().map(throw(Locked)).count(),
        fm.StepError,
        ["Locked: held", "in function"],
    ),
    "sys.exit in a function": (lambda: numbers().map(sys.exit).count(), fm.StepError, ["Exit"]),
    "a closure over a lock": (
        lambda: over(threading.Lock()),
        fm.PlanError,
        ["map(<lambda>)", "`thing`"],
    ),
    "a closure over a connection": (over_a_connection, fm.PlanError, ["map(<lambda>)", "`thing`"]),
    "an error while channels are full": (
        fifth_fails_with_channels_full,
        fm.StepError,
        ["ZeroDivisionError", "record: 4"],
    ),
    "a record that segfaults every time": (
        poisoned_file,
        fm.WorkerError,
        ["SIGSEGV", "in: map(<lambda>) at test_processes.py", "split: in.txt", "death 3"],
    ),
    "a worker killed as for memory": (
        lambda: unretried(numbers().filter(lambda x: x == 0 and kill()).count),
        fm.WorkerError,
        ["SIGKILL", "memory", "in: filter(<lambda>)", "split: records 1 to"],
    ),
    "a death after a step that has no label": (
        lambda: unretried(numbers().sample(1).map(lambda x: x == 0 and kill()).count),
        fm.WorkerError,
        ["in: SampleByPosition, map(<lambda>)"],
    ),
    "a death in a reducer": (
        lambda: unretried(pairs().map_groups(lambda *_: os._exit(3)).count),
        fm.WorkerError,
        ["exited with status 3", "in: map_groups(<lambda>)", "split: the results of reducer"],
    ),
    "a death in a Job": (
        lambda: unretried(pairs().through(Crashing()).count),
        fm.WorkerError,
        ["SIGABRT", "through(Crashing)"],
    ),
}


@pytest.mark.parametrize(("action", "kind", "phrases"), FAILURES.values(), ids=FAILURES)
def test_a_failure_is_named(action, kind, phrases):
    with pytest.raises(kind) as raised:
        action()
    said = f"{raised.value}\n{getattr(raised.value, 'traceback', '')}"
    assert [phrase for phrase in phrases if phrase not in said] == [], said
    files = [frame.filename for frame in traceback.extract_tb(raised.value.__traceback__)]
    assert len([file for file in files if file != __file__]) <= 4, files


def once(death):
    def function(x):
        fm.increment("seen")
        if x == 700 and not os.path.exists("died"):
            Path("died").touch()
            death()
        return x % 3, x

    sums = dict(numbers(1000).map(function).reduce_by_key(lambda a, b: a + b).collect())
    return sums, fm.last_run().counters, fm.last_run().retries


def leave_a_child_and_die():
    if not os.fork():
        time.sleep(600)
    kill()


def spill(finish):
    Path("temp").mkdir()
    with fm.options(memory="4MB", temp_dir="temp"):
        finish(numbers(20_000).map(lambda x: f"{-x:400}").sort_by())
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    living = [process for process in family if is_running(process.pid)]
    links = [link for each in living for link in Path(f"/proc/{each.pid}/fd").glob("*")]
    held = [link for link in links if link.exists() and f"{Path.cwd()}/temp" in os.readlink(link)]
    return fm.last_run().spilled_bytes > 0, os.listdir("temp"), held


def fail_at_the_end(flow):
    with pytest.raises(fm.StepError):
        flow.map(lambda line: 1 / 0).count()


def take_of_a_huge_file():
    with open("huge", "wb") as file:
        file.write(b"line\n" * 100_000)
        file.truncate(1 << 36)
    return fm.read_text("huge").take(3)


def take_of_an_endless_generator():
    source = itertools.count()
    return fm.from_iterable(source).take(3), next(source) < 10**6


def in_threads():
    def total(count):
        with fm.options(parallelism=2):
            return numbers(count).sum()

    with ThreadPoolExecutor() as threads:
        return list(threads.map(total, (10, 100)))


async def gathered():
    return await asyncio.gather(numbers(10).aio.sum(), numbers(100).aio.sum())


SURVIVED = {0: 166833, 1: 166167, 2: 166500}, {"seen": 1000}, 1
SUCCESSES = {
    "a worker is killed": (lambda: once(kill), SURVIVED),
    "a worker calls os._exit": (lambda: once(lambda: os._exit(0)), SURVIVED),
    "a dead worker leaves a child": (lambda: once(leave_a_child_and_die), SURVIVED),
    "the workers' parent is killed": (
        lambda: once(lambda: (os.kill(os.getppid(), signal.SIGKILL), time.sleep(600))),
        SURVIVED,
    ),
    "a spill, then success": (lambda: spill(fm.Flow.count), (True, [], [])),
    "a spill, then an error": (lambda: spill(fail_at_the_end), (True, [], [])),
    "a spill, then an abandoned iterator": (
        lambda: spill(lambda flow: next(iter(flow))),
        (True, [], []),
    ),
    "take of a huge file": (take_of_a_huge_file, ["line"] * 3),
    "take of an endless generator": (take_of_an_endless_generator, ([0, 1, 2], True)),
    "two jobs in threads": (in_threads, [45, 4950]),
    "two jobs gathered": (lambda: asyncio.run(gathered()), [45, 4950]),
    "a job in a loop over another": (lambda: [numbers(n).sum() for n in numbers(4)], [0, 0, 1, 3]),
}


@pytest.mark.parametrize(("action", "expected"), SUCCESSES.values(), ids=SUCCESSES)
def test_the_result_is_exact(action, expected):
    assert action() == expected


def test_prints_appear_and_an_edited_module_is_loaded_again(tmp_path):
    script = """
        import importlib
        open("helper.py", "w").write("def f(x): return print('old', x)")
        import helper
        print(fm.from_iterable([1]).map(helper.f).count())
        open("helper.py", "w").write("def f(x): return print('new', x)")
        importlib.reload(helper)
        print(fm.from_iterable([2]).map(helper.f).count())
    """
    done = run_script(tmp_path, script)
    assert (sorted(done.stdout.splitlines()), done.stderr) == (["1", "1", "new 2", "old 1"], "")


def test_a_worker_that_is_stopped_within_a_finalizer_says_nothing(tmp_path):
    script = """
        class Lingering:
            def __del__(self):
                open("lingering", "w").close()
                time.sleep(600)
        class Two(fm.Job):
            async def map(self, inbox, out):
                try:
                    os.mkdir("first")
                except FileExistsError:
                    Lingering()
                    return
                while not os.path.exists("lingering"):
                    time.sleep(0.01)
                raise ValueError
        try:
            with fm.options(parallelism=2):
                fm.from_iterable(range(100)).through(Two()).count()
        except fm.StepError as error:
            print(type(error.__cause__).__name__)
    """
    done = run_script(tmp_path, script)
    assert (done.stdout, done.stderr) == ("ValueError\n", "")


def test_standard_input_survives_a_death(tmp_path):
    script = """
        def once(line):
            if line == "4000" and not os.path.exists("died"):
                open("died", "w").close()
                os.kill(os.getpid(), signal.SIGKILL)
            return line
        fm.read_text("-").map(once).write_text("-")
    """
    lines = "".join(f"{n}\n" for n in range(5000))
    done = run_script(tmp_path, script, input=lines)
    assert (done.stdout, done.stderr, (tmp_path / "died").exists()) == (lines, "", True)


# Its functions never let go of the interpreter, so no thread of a worker can run.
STUCK = """
    def stuck(x):
        open(f"busy-{x}", "w").close()
        return sum(range(10**15))
    flow = fm.from_iterable([0, 1]).map(stuck)
    # Python drops an interrupt that falls within an import's clean-up, so those come first.
    with fm.options(parallelism=1):
        fm.from_iterable([]).write_text("empty")
    print("ready", flush=True)
    flow.write_text("out")
"""


@pytest.mark.parametrize(
    ("number", "mid_job"), [(signal.SIGKILL, True), (signal.SIGINT, True), (signal.SIGINT, False)]
)
def test_a_signal_to_the_driver_leaves_no_process(tmp_path, number, mid_job):
    def heed_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with start_script(tmp_path, STUCK, preexec_fn=heed_interrupts) as driver:
        try:
            driver.stdout.readline()
            wait_until(lambda: not mid_job or list(tmp_path.glob("busy-*")))
            family = psutil.Process(driver.pid).children(recursive=True)
            driver.send_signal(number)
            errors = driver.communicate(timeout=60)[1]
        finally:
            driver.kill()
    wait_until(lambda: not any(is_running(each.pid) for each in family))
    assert driver.returncode == -number
    assert not (tmp_path / "out").exists()
    if number == signal.SIGINT:
        assert (errors.count("Traceback"), errors.split()[-1]) == (1, "KeyboardInterrupt"), errors
        assert not list(tmp_path.glob(".flowmr-*"))


@pytest.mark.parametrize("ending", ["", "threading.Thread(target=drain, daemon=True).start()"])
def test_a_script_that_exits_with_a_live_iterator_stops_its_run_in_order(tmp_path, ending):
    source = f"""
        import collections, contextlib, itertools, threading

        @contextlib.contextmanager
        def opened():
            try:
                yield
            finally:
                print("exited")

        def drain():
            collections.deque(records, 0)

        handle = fm.resource(opened)
        fm.configure(parallelism=1)
        records = iter(fm.from_iterable(itertools.count()).map(lambda n: handle.get()))
        next(records)
        {ending}
    """
    ended = run_script(tmp_path, source)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "exited\n", "")


def test_sigterm_is_not_lost_when_a_loop_over_an_endless_flow_is_left(tmp_path):
    (tmp_path / "log").write_text("line\n")
    source = """
        for line in fm.follow("log"):
            signal.raise_signal(signal.SIGTERM)
            break
        print("went on")
    """
    ended = run_script(tmp_path, source)
    assert (ended.returncode, ended.stdout) == (-signal.SIGTERM, "")
