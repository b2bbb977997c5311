"""Actions that run at once share workers, and none harms another."""

import asyncio
import ctypes
import itertools
import json
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, redirect_stdout, suppress
from contextvars import copy_context
from io import StringIO
from pathlib import Path

import cloudpickle
import psutil
import pytest
from support.crashes import is_running, run_script, wait_until

import flowmr as fm
from flowmr.engines.local import control, lease, placement

cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture(autouse=True)
def two_workers(monkeypatch, tmp_path):
    """A busy machine must not pass for a stalled worker, so only some tests look for one."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lease, "STALL_SECONDS", 60)
    monkeypatch.setattr(control, "STALL_SECONDS", 60)
    monkeypatch.setattr(lease, "_ABANDON_SECONDS", 0.3)
    monkeypatch.setattr(placement, "_PATIENCE_SECONDS", 0)
    with fm.options(parallelism=2):
        yield


@pytest.fixture
def quick_to_stall(monkeypatch):
    placement.kill_all()
    monkeypatch.setattr(lease, "STALL_SECONDS", 0.3)
    monkeypatch.setattr(control, "STALL_SECONDS", 0.3)
    yield
    placement.kill_all()


def numbers(count=10):
    return fm.from_iterable(range(count))


def pools_of(flow):
    """Each pool's workers have a parent of their own."""
    return flow.map(lambda _: os.getppid()).distinct()


def pool_of_an_action():
    (pool,) = pools_of(numbers()).collect()
    return pool


def wait_for_file(name, pause=0.005):
    while not os.path.exists(name):
        time.sleep(pause)


def at_once(actions):
    with ThreadPoolExecutor(len(actions)) as threads:
        futures = [threads.submit(copy_context().run, action) for action in actions]
    return [future.exception() or future.result() for future in futures]


@contextmanager
def in_background(action):
    """`action(hold)` calls `hold` in a worker, which returns only when this block ends."""

    def hold(record):
        Path("held").write_text(str(os.getppid()))
        wait_for_file("released")
        return record

    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(copy_context().run, lambda: (action(hold), fm.last_run().retries))
        try:
            wait_until(lambda: future.done() or (os.path.exists("held") and held_pool()))
            yield future
        finally:
            Path("released").touch()


def held_pool():
    return int(Path("held").read_text() or 0)


def held_sum(hold):
    return numbers(100).map(hold).sum()


def crash(_):
    with open("crashes", "a") as file:
        file.write(".")
    os.kill(os.getpid(), signal.SIGKILL)


def test_twelve_threads_share_one_pool_and_keep_their_own_counters_and_resources():
    def action(n):
        own = fm.resource(lambda: [n])

        def keyed(x):
            fm.increment(f"seen by {n}")
            Path(f"began-{n}").touch()
            for other in range(12):
                wait_for_file(f"began-{other}")
            return os.getppid(), x * own.get()[0]

        sums = numbers().map(keyed).reduce_by_key(lambda a, b: a + b).collect()
        return sums, fm.last_run().counters

    results = at_once([lambda n=n: action(n) for n in range(12)])
    pool = results[0][0][0][0]
    assert results == [([(pool, 45 * n)], {f"seen by {n}": 10}) for n in range(12)]
    assert len(psutil.Process(pool).children()) == 2


async def test_gathered_actions_share_one_pool():
    with in_background(held_sum):
        pools = await asyncio.gather(*(pools_of(numbers()).aio.collect() for _ in range(6)))
        assert pools == [[held_pool()]] * 6


def test_a_lane_leaves_no_thread_or_descriptor():
    def held():
        processes = [psutil.Process(), *psutil.Process(held_pool()).children()]
        return [(each.num_fds(), each.num_threads()) for each in processes]

    with in_background(held_sum):
        pool_of_an_action()
        before = held()
        for _ in range(10):
            pool_of_an_action()
        wait_until(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))


def spin(record):
    while not os.path.exists("released"):
        sum(range(1000))
    return record


def test_a_function_that_computes_starves_no_other_action():
    def action(hold):
        return (
            numbers(100).map(lambda x: Path("held").write_text(str(os.getppid())) and spin(x)).sum()
        )

    with in_background(action) as long:
        assert pool_of_an_action() == held_pool()
        assert not long.done()
    assert long.result() == (4950, 0)


def keep_the_gil(_):
    Path("stuck").touch()
    ctypes.PyDLL(None).sleep(600)


async def test_an_action_avoids_a_worker_that_keeps_the_gil(quick_to_stall):
    long = asyncio.create_task(numbers(1).map(keep_the_gil).aio.count())
    await asyncio.to_thread(wait_until, Path("stuck").exists)
    assert await numbers().map(lambda x: os.getpid() and x).aio.sum() == 45
    long.cancel()
    await asyncio.wait([long])


@pytest.mark.parametrize(
    "options", [{"parallelism": 1}, {"memory": "2MB"}, {"buffer": 1, "mappers": 3, "reducers": 5}]
)
def test_an_action_with_other_options_shares_too(options):
    with in_background(held_sum), fm.options(**options):
        rows = numbers(2000).map(lambda x: (-x, os.getppid(), os.getpid())).sort_by().collect()
        assert [row[:2] for row in rows] == [(x, held_pool()) for x in range(-1999, 1)]
        assert len({row[2] for row in rows}) <= options.get("parallelism", 2)


def test_an_action_has_all_the_workers_that_it_asks_for():
    with in_background(held_sum), fm.options(parallelism=3):
        assert len(psutil.Process(pool_of_an_action()).children()) == 3


def test_each_action_sees_the_directory_and_variables_that_it_began_with(monkeypatch, tmp_path):
    def look(_):
        return os.getcwd(), os.environ["COLOUR"]

    monkeypatch.setenv("COLOUR", "red")
    (tmp_path / "other").mkdir()
    with (
        in_background(lambda hold: numbers(1).map(hold).map(look).collect()) as first,
        monkeypatch.context() as changed,
    ):
        changed.setenv("COLOUR", "blue")
        changed.chdir("other")
        assert numbers(1).map(look).collect() == [(str(tmp_path / "other"), "blue")]
    assert first.result() == ([(str(tmp_path), "red")], 0)


def test_a_module_that_a_running_action_imported_is_loaded_again_once_edited(monkeypatch, tmp_path):
    def version(_):
        return __import__("edited").VERSION

    monkeypatch.syspath_prepend(tmp_path)
    Path("edited.py").write_text("VERSION = 1")
    with in_background(lambda hold: numbers(1).map(version).map(hold).collect()) as first:
        Path("edited.py").write_text("VERSION = 2")
        assert numbers(1).map(version).collect() == [2]
    assert first.result() == ([1], 0)


def test_each_action_sees_a_class_as_it_was_when_its_verb_was_called():
    class Settings:
        factor = 2

    def scaled(flow):
        return flow.map(lambda x: (x * Settings.factor, Settings())).collect()

    with in_background(lambda hold: scaled(fm.from_iterable([1]).map(hold))) as first:
        Settings.factor = 3
        ((value, settings),) = scaled(fm.from_iterable([1]))
    assert (first.result()[0][0][0], value, type(settings)) == (2, 3, Settings)


def test_actions_at_once_share_a_captured_table_that_is_new_to_their_pool():
    with in_background(held_sum):
        table = {n: 2 * n for n in range(100_000)}
        doubled = numbers(1000).map(lambda x: table[x])
        assert at_once([doubled.sum] * 4) == [999_000] * 4
        assert pool_of_an_action() == held_pool()


def test_actions_that_feed_each_other_share_one_pool():
    flow = numbers(20_000).map(lambda x: (x, os.getppid()))
    with fm.options(buffer=8):
        for _ in range(3):
            flow = fm.from_iterable(iter(flow)).map(lambda pair: (pair[0] + 1, os.getppid()))
        assert [x for x, _ in flow] == list(range(3, 20_003))


def test_an_endless_flow_whose_reader_has_stopped_holds_up_no_other():
    with closing(iter(fm.from_iterable(itertools.count()).map(lambda _: os.getppid()))) as endless:
        assert [next(endless)] * 3 == [pool_of_an_action() for _ in range(3)]


def counted(flow):
    return flow.frequencies().map_values(lambda n: -n).filter(lambda pair: pair[1])


def printed(flow):
    with redirect_stdout(StringIO()) as out:
        flow.write_jsonl("-")
    return [tuple(json.loads(line)) for line in out.getvalue().splitlines()]


def awaited(flow):
    async def gather():
        return [record async for record in flow]

    return asyncio.run(gather())


@pytest.mark.parametrize("show", [list, printed, awaited])
def test_an_action_that_shows_a_shuffles_result_shares_too(show):
    with in_background(held_sum):
        assert show(counted(numbers().map(lambda _: os.getppid()))) == [(held_pool(), -10)]


def test_an_action_inside_a_loop_over_a_shuffles_result_has_the_same_pool():
    with fm.options(reducers=16):
        for (_, pool), _ in counted(numbers(20).map(lambda n: (n, os.getppid()))):
            assert pool_of_an_action() == pool


def test_a_large_unordered_result_is_streamed_only_from_a_pool_of_its_own():
    flow = counted(numbers(60_000).map(lambda n: (n, os.getppid())))
    with fm.options(memory="4MB", reducers=16):
        with closing(iter(flow)) as records:
            (_, pool), _ = next(records)
            assert pool_of_an_action() != pool
            assert sum(1 for _ in records) == 59_999
        with in_background(held_sum), closing(iter(flow)) as records:
            (_, pool), _ = next(records)
            assert pool == held_pool()
            with fm.options(worker_retries=0), pytest.raises(fm.WorkerError):
                numbers(1).map(crash).count()
            assert sum(1 for _ in records) == 59_999


def test_the_held_records_before_an_error_are_shown():
    seen, flow = [], numbers(100).frequencies().keys()
    with fm.options(reducers=4):
        last = flow.collect()[-1]
        with pytest.raises(fm.StepError, match="ZeroDivisionError"):
            seen.extend(flow.filter(lambda key: 1 / (key - last)))
    assert len(seen) > 50  # Those of the first three reducers, at least.


def test_short_actions_that_cannot_share_take_turns(monkeypatch):
    monkeypatch.setattr(placement, "_PATIENCE_SECONDS", 60)
    pools = at_once([lambda: list(pools_of(numbers()).flat_map(lambda n: [(n, 0)]))] * 6)
    assert len({pool for ((pool, _),) in pools}) <= 2  # Two may have been idle.


def loop(_):
    Path("stuck").touch()
    while True:
        time.sleep(0.001)


def sleep(_):
    Path("stuck").touch()
    time.sleep(600)


def resist(_):
    while True:
        with suppress(BaseException):
            sleep(_)


def loop_natively(x):
    while x >= 0:
        x = (x + 1) % 7


async def cancel_when_stuck(flow):
    stuck = asyncio.create_task(flow.aio.count())
    await asyncio.to_thread(wait_until, Path("stuck").exists)
    await asyncio.sleep(0.1)
    stuck.cancel()
    await asyncio.wait([stuck])


@pytest.mark.parametrize("function", [loop, loop_natively])
async def test_cancelling_stops_the_function_and_exits_its_resources(function, monkeypatch):
    @contextmanager
    def opened():
        try:
            yield Path("stuck").touch()
        finally:
            Path("exited").touch()

    monkeypatch.setattr(lease, "_ABANDON_SECONDS", 60)
    handle = fm.resource(opened)
    with in_background(held_sum) as bystander:
        ones = numbers(1).map_batches(lambda _: handle.get() or [1] * 1000)
        await cancel_when_stuck(ones.map(function))
        assert os.path.exists("exited")
        assert pool_of_an_action() == held_pool()
    assert bystander.result() == (4950, 0)


@pytest.mark.parametrize("function", [sleep, resist])
async def test_a_function_that_will_not_stop_ends_with_the_last_action_beside_it(function):
    with in_background(held_sum) as bystander:
        pool = held_pool()
        await cancel_when_stuck(numbers(1).map(function))
        assert is_running(pool)
    assert (bystander.result(), is_running(pool)) == ((4950, 0), False)


async def test_cancelling_a_function_that_keeps_the_gil_frees_the_others(quick_to_stall):
    with fm.options(worker_retries=0), in_background(held_sum) as bystander:
        await cancel_when_stuck(numbers(1).map(keep_the_gil))
    assert bystander.result() == (4950, 0)


async def test_cancelling_the_first_action_spares_one_that_joined_it():
    first = asyncio.create_task(numbers(1).map(loop).aio.count())
    await asyncio.to_thread(wait_until, Path("stuck").exists)
    with in_background(held_sum) as bystander:
        first.cancel()
        await asyncio.wait([first])
        assert is_running(held_pool())
    assert bystander.result() == (4950, 0)


@pytest.mark.parametrize("comes_first", [True, False])
async def test_cancelling_does_not_break_an_import_for_the_others(
    comes_first, monkeypatch, tmp_path
):
    Path("slow.py").write_text(
        "import os, time\nopen('stuck', 'a').write('.')\n"
        "while not os.path.exists('go'): time.sleep(0.01)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(lease, "_ABANDON_SECONDS", 60)
    importing = numbers(1).map(lambda x: __import__("slow") and x)
    with ExitStack() as bystander:
        if not comes_first:
            bystander.enter_context(in_background(held_sum))
        stuck = asyncio.create_task(importing.map(loop).aio.count())
        await asyncio.to_thread(wait_until, Path("stuck").exists)
        if comes_first:
            bystander.enter_context(in_background(held_sum))
        stuck.cancel()
        await asyncio.sleep(0.3)
        assert not stuck.done()
        Path("go").touch()
        await asyncio.wait([stuck])


def test_a_failure_is_its_own_actions_alone():
    with in_background(held_sum) as bystander:
        with pytest.raises(fm.StepError, match="ZeroDivisionError"):
            numbers().map(lambda x: os.getpid() // x).count()
        assert pool_of_an_action() == held_pool()
    assert bystander.result() == (4950, 0)


def iterate_unordered(hold):
    records = iter(numbers(100).map(lambda x: (x, x)).reduce_by_key(max).flat_map(lambda p: p[1:]))
    first = next(records)
    numbers(1).map(hold).count()
    return first + sum(records)


BYSTANDERS = {
    "a sum": held_sum,
    "an iterator's sum": lambda hold: fm.from_iterable(iter(range(100))).map(hold).sum(),
    "a loop": lambda hold: sum(numbers(100).map(lambda x: hold(x) if x > 50 else x)),
    "a loop over an unordered result": iterate_unordered,
    "a loop over a shuffle's result": lambda hold: sum(numbers(100).map(hold).distinct()),
}


@pytest.mark.parametrize("action", BYSTANDERS.values(), ids=BYSTANDERS)
def test_a_death_costs_a_bystander_no_retry(action):
    guilt = pytest.raises(fm.WorkerError, match=r"(?s)in: map\(crash\).*death 1 ")
    with fm.options(worker_retries=0), in_background(action) as bystander, guilt:
        numbers(1).map(crash).count()
    assert bystander.result() == (4950, 0)


def test_a_poisonous_action_is_found_among_many_and_fails_after_its_retries():
    def innocent(n):
        def wait(x):
            Path(f"began-{n}").touch()
            wait_for_file("convicted")
            return x

        return numbers().map(wait).sum(), fm.last_run().retries

    def guilty():
        wait_until(lambda: len(list(Path().glob("began-*"))) == 3)
        try:
            with fm.options(worker_retries=1):
                numbers(1).map(crash).count()
        finally:
            Path("convicted").touch()

    *sums, error = at_once([*(lambda n=n: innocent(n) for n in range(3)), guilty])
    assert sums == [(45, 0)] * 3
    assert "death 2 of this run" in str(error)
    assert len(Path("crashes").read_text()) <= 2 + 2  # Two halvings leave one of four.


SEVERAL = """
    import threading
    def stuck(x):
        open(f"busy-{x}", "w").close()
        time.sleep(600)
    for x in range(3):
        threading.Thread(target=fm.from_iterable([x]).map(stuck).count, daemon=True).start()
    while not all(os.path.exists(f"busy-{x}") for x in range(3)):
        time.sleep(0.01)
"""


def test_ctrl_c_ends_every_action_and_process(tmp_path):
    ended = run_script(tmp_path, SEVERAL + "    signal.raise_signal(signal.SIGINT)")
    assert ended.returncode == -signal.SIGINT
    assert (ended.stderr.count("Traceback"), ended.stderr.split()[-1]) == (1, "KeyboardInterrupt")


def test_a_forked_driver_has_workers_of_its_own(tmp_path):
    source = """
    import warnings
    warnings.simplefilter("ignore")
    def pool():
        return fm.from_iterable([0]).map(lambda _: os.getppid()).collect()
    before = pool()
    if not os.fork():
        print(pool() != before, flush=True)
        sys.exit()
    print(os.wait()[1], pool() == before, flush=True)
    os._exit(0)
    """
    ended = run_script(tmp_path, SEVERAL + source)
    assert (ended.stdout, ended.stderr) == ("True\n0 True\n", "")


def test_more_actions_than_the_soft_limit_on_open_files_has_room_for(tmp_path):
    source = """
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1024))
        loops = []
        for _ in range(8):
            loops.append(iter(fm.from_iterable(range(10**9)).map(lambda x: os.getpid() and x)))
            print(next(loops[-1]), end="")
    """
    ended = run_script(tmp_path, source)
    assert (ended.stdout, ended.stderr) == ("0" * 8, "")
