"""What is particular to Ray in running a flow. Each verb's meaning is in tests/conformance."""

import importlib
import itertools
import os
import sqlite3
import sys
import time
from collections import Counter
from contextlib import closing, contextmanager
from functools import partial

import pytest

import flowmr as fm
from flowmr.engines.ray import object_store, scheduler

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("cluster")]


@pytest.fixture
def tasks(monkeypatch):
    """The tasks that the driver has given to Ray."""
    given, perform = [], scheduler.RayScheduler._run_task
    monkeypatch.setattr(
        scheduler.RayScheduler,
        "_run_task",
        lambda self, task: perform(self, given.append(task) or task),
    )
    return given


def word_counts(path):
    words = fm.read_text(path).flat_map(lambda line: line.split(" "))
    return words.map(lambda word: (word, 1)).reduce_by_key(lambda a, b: a + b)


def test_both_nodes_work_and_the_defaults_follow_the_cluster(tasks, monkeypatch):
    def node(record):
        import ray

        time.sleep(0.5)
        return ray.get_runtime_context().get_node_id()

    monkeypatch.setattr("flowmr.config.precedence._usable_cpus", lambda: 64)
    seen = set()
    while len(seen) < 2:
        seen.update(fm.from_iterable(range(4)).map(node).collect())
    assert {task.options.parallelism for task in tasks} == {2}


@pytest.mark.parametrize("lines", [1_000, 100_000])
def test_the_number_of_tasks_does_not_grow_with_the_input(tmp_path, tasks, lines):
    (tmp_path / "in.txt").write_text("".join(f"a b{n % 7}\n" for n in range(lines)))
    with fm.options(chunk_size="4KB", mappers=3, reducers=5):
        counts = dict(word_counts(tmp_path / "in.txt").collect())
    assert counts == {"a": lines} | Counter(f"b{n % 7}" for n in range(lines))
    assert len(tasks) <= 2 * 3 + 1 + 5
    assert fm.last_run().native_fraction > 0.99


def test_records_between_stages_do_not_reach_the_driver(monkeypatch):
    fetched, fetch = [], object_store._fetch
    monkeypatch.setattr(
        object_store, "_fetch", lambda ref: fetched.extend(got := fetch(ref)) or got
    )
    pairs = fm.from_iterable(range(40)).flat_map(lambda n: [(n * 500 + i, n) for i in range(500)])
    small = pairs.filter(lambda pair: pair[0] % 2).cache()
    flow = pairs.join(small).sort_by().sample(1.0).limit(9_000).group_by_key()
    assert flow.count() == 9_000
    assert sum(len(block.data) for blocks in fetched for block in blocks) < 1_000


def test_a_large_captured_table_reaches_the_nodes():
    table = {n: str(n) for n in range(20_000)}
    names = fm.from_iterable(range(100)).map(lambda n: (n, table[n]))
    pairs = names.map(lambda pair: os.getpid() and (pair[0], table[int(pair[1]) + 1]))
    assert pairs.join(fm.from_iterable([(7, "a")])).collect() == [(7, ("8", "a"))]


def test_a_captured_table_that_local_workers_share_reaches_the_nodes_too():
    table = {n: f"name {n}" for n in range(200_000)}
    names = fm.from_iterable(range(0, 200_000, 999)).map(lambda n: table[n])
    for engine in ("local", "ray", "local"):
        with fm.options(engine=engine):
            assert names.collect() == [table[n] for n in range(0, 200_000, 999)]


def test_outputs_spill_and_keep_their_order():
    flow = fm.from_iterable(range(60)).flat_map(lambda n: [f"{n}-{i}" * 99 for i in range(2_000)])
    with fm.options(memory="32MB", mappers=1):
        heads = [record[:16] for record in flow.collect()]
    assert heads == [(f"{n}-{i}" * 99)[:16] for n in range(60) for i in range(2_000)]
    assert fm.last_run().spilled_bytes > 10 << 20


def test_an_iterator_without_end_is_read_only_as_far_as_needed():
    assert fm.from_iterable(itertools.count()).map(str).take(3) == ["0", "1", "2"]
    assert fm.from_iterable(itertools.count()).cache().take(2) == [0, 1]
    for n in fm.from_iterable(itertools.count()):
        if n == 100:
            break


def test_an_iterator_that_stalls_holds_no_record_back():
    def stalling():
        yield from range(50)
        time.sleep(600)

    assert fm.from_iterable(stalling()).take(50) == list(range(50))


@pytest.mark.parametrize(
    "engines",
    [("ray", "ray"), ("ray", "inline"), ("inline", "ray"), ("local", "ray"), ("ray", "local")],
)
def test_a_cache_serves_any_engine(engines):
    # It is large enough for the local engine to keep in shared files, which no node can open.
    flow = (
        fm.from_iterable(range(5_000)).map(lambda n: fm.increment("made") or f"{n:01000}").cache()
    )
    for engine, made in zip(engines, ({"made": 5_000}, {}), strict=True):
        with fm.options(engine=engine):
            assert flow.map(int).collect() == list(range(5_000))
        assert fm.last_run().counters == made


def test_rate_holds_across_tasks():
    times = sorted(fm.from_iterable(range(8)).map(lambda _: time.time(), rate=10).collect())
    assert times[-1] - times[0] > 0.55


def test_an_error_stops_the_other_tasks_and_exits_their_resources(tmp_path):
    @contextmanager
    def marked():
        (mark := tmp_path / f"open-{os.getpid()}").touch()
        try:
            yield
        finally:
            mark.unlink()

    handle = fm.resource(marked)

    def work(n):
        handle.get()
        while n == 0 and len(os.listdir(tmp_path)) < 2:
            time.sleep(0.01)
        time.sleep(0.01)
        return 1 / n

    with pytest.raises(fm.StepError, match="record: 0") as caught:
        fm.from_iterable(range(1_000_000)).map(work).count()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert os.listdir(tmp_path) == []


def test_a_path_that_a_node_cannot_see_is_refused_before_any_work(tmp_path, tasks):
    path = tmp_path / "private.txt"
    with open(tmp_path / "real.txt", "w") as file:
        print("seen by the driver alone", file=file, flush=True)
        descriptor = os.dup2(file.fileno(), 900)
        path.symlink_to(f"/dev/fd/{descriptor}")
        with pytest.raises(fm.InputError, match=r"private\.txt: the Ray node at .* does not see"):
            fm.read_text(path).count()
        os.close(descriptor)
    assert not tasks


def test_neighbouring_modules_reach_a_node_that_lacks_them(tmp_path, monkeypatch):
    (tmp_path / "parsing").mkdir()
    (tmp_path / "parsing/__init__.py").write_text("def f(n):\n from factor import K\n return K*n")
    # Through this descriptor, the directory exists for the driver alone.
    descriptor = os.dup2(os.open(tmp_path, os.O_RDONLY), 901)
    monkeypatch.syspath_prepend(f"/dev/fd/{descriptor}")
    flow = fm.from_iterable([1, 2, 3]).map(importlib.import_module("parsing").f)
    for factor in (2, 3):
        (tmp_path / "factor.py").write_text(f"K = {factor}")
        assert flow.collect() == [factor, 2 * factor, 3 * factor]
    del sys.modules["parsing"]
    os.close(descriptor)


def test_a_module_that_is_edited_in_place_is_imported_again(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    flow = fm.from_iterable(range(8)).map(lambda _: importlib.import_module("edited").K)
    for value in (1, 2):
        (tmp_path / "edited.py").write_text(f"K = {value}")
        assert flow.collect() == [value] * 8


def test_what_the_script_sets_in_a_module_is_seen_and_put_back(tmp_path, monkeypatch):
    (tmp_path / "tuned.py").write_text("K, TABLE, MISSING = 1, list(range(20_000)), object()")
    monkeypatch.syspath_prepend(tmp_path)
    tuned = importlib.import_module("tuned")
    flow = fm.from_iterable(range(4)).map(lambda _: (tuned.K, tuned.TABLE[0], tuned.MISSING))
    for tuned.K, tuned.TABLE[0] in ((2, 5), (1, 0)):
        assert flow.collect() == [(tuned.K, tuned.TABLE[0], tuned.MISSING)] * 4
    del sys.modules["tuned"]


def test_one_process_of_a_pipe_sees_the_whole_flow():
    numbers = fm.from_iterable(range(50_000))
    assert numbers.pipe(["tail", "-n", "2"]).collect() == ["49998", "49999"]
    assert numbers.pipe(["wc", "-l"], processes=5).map(int).collect() == [10_000] * 5
    assert fm.from_iterable([]).pipe(["wc", "-l"]).map(int).collect() == [0]
    with pytest.raises(fm.StepError, match="no luck"):
        numbers.pipe(["sh", "-c", "echo no luck >&2; exit 3"]).count()


def test_windows_and_state_work_over_files(tmp_path):
    (tmp_path / "in.txt").write_text("".join(f"{n}\n" for n in range(3_000)))
    pairs = fm.read_text(tmp_path / "in.txt").map(int).key_by(lambda n: n % 2)
    counts = pairs.window(1_000, time=float).count_by_key().collect()
    windows = [fm.Window(start, start + 1_000) for start in (0, 1_000, 2_000)]
    assert dict(counts) == {(key, window): 500 for key in (0, 1) for window in windows}
    steps = pairs.map_with_state(lambda last, n: (n, 2 if last is None else n - last))
    assert steps.values().frequencies().collect() == [(2, 3_000)]


def test_databases_are_read_and_written(tmp_path):
    connect = partial(sqlite3.connect, tmp_path / "shop.db")
    with closing(connect()) as database:
        database.execute("CREATE TABLE t (id INTEGER, name TEXT)")
    rows = [{"id": n, "name": f"n{n}"} for n in range(2_000)]
    assert fm.from_iterable(rows).write_database(connect, "t") == 2_000
    for column in (None, "id"):
        flow = fm.read_database(connect, "SELECT * FROM t", partition_by=column)
        assert flow.sort_by(lambda row: row["id"]).collect() == rows


def test_a_shuffle_of_too_many_objects_is_refused(tasks):
    with fm.options(mappers=5_000, reducers=5_000):
        with pytest.raises(fm.ConfigError, match="Set reducers to 1,000 or fewer"):
            fm.from_iterable([1]).frequencies().count()
        assert not tasks
        assert fm.from_iterable([1]).count() == 1
