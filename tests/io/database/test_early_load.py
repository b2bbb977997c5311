"""PostgreSQL is loaded while the flow runs. Each flow here waits until that can be seen."""

import os
import time

import pytest

import flowmr as fm
from flowmr.io.database import early_load, sink

LOADING = (
    "FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE relation = 't'::regclass "
    "AND mode = 'RowExclusiveLock' AND state = 'idle in transaction'"
)
COUNT = 3000


@pytest.fixture(autouse=True)
def table(postgres, monkeypatch):
    postgres("CREATE TABLE t (n INTEGER PRIMARY KEY)")
    monkeypatch.setattr(sink, "_EARLY_BYTES", 1)
    monkeypatch.setattr(early_load, "IDLE_SECONDS", 30)


def numbers(postgres, midway=lambda: None):
    def items():
        yield from range(COUNT // 2)
        deadline = time.monotonic() + 30
        while not postgres(f"SELECT pid {LOADING}"):
            assert time.monotonic() < deadline, "the load has not begun"
            time.sleep(0.02)
        assert postgres("SELECT count(*) FROM t") == [(0,)]
        midway()
        yield from range(COUNT // 2, COUNT)

    return fm.from_iterable(items())


def check_load(flow, postgres):
    assert flow.map(lambda n: {"n": n}).write_database(postgres.connect, "t") == COUNT
    assert postgres("SELECT n FROM t ORDER BY n") == [(n,) for n in range(COUNT)]
    assert postgres("SELECT count(DISTINCT xmin::text) FROM t") == [(1,)]


def test_rows_are_loaded_once_and_shown_together(postgres, monkeypatch):
    monkeypatch.delattr(sink.DatabaseSink, "_load")
    check_load(numbers(postgres), postgres)


def test_a_workers_death_rolls_the_load_back(postgres, tmp_path):
    died = tmp_path / "died"

    def step(n):
        if n == COUNT - 1 and not died.exists():
            died.touch()
            os._exit(1)
        return n

    check_load(numbers(postgres, lambda: time.sleep(1.1)).map(step), postgres)
    assert died.exists()


def test_a_lost_connection_loses_no_rows(postgres):
    flow = numbers(postgres, lambda: postgres(f"SELECT pg_terminate_backend(pid) {LOADING}"))
    check_load(flow, postgres)


def test_a_flow_that_needs_the_tables_lock_gets_it(postgres, monkeypatch):
    monkeypatch.setattr(early_load, "IDLE_SECONDS", 2)
    check_load(numbers(postgres, lambda: postgres("LOCK TABLE t")), postgres)


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (lambda n: (n % (COUNT - 1),), fm.OutputError),
        (lambda n: (n + 0 // (COUNT - 1 - n),), fm.StepError),
    ],
)
def test_a_late_failure_leaves_no_rows_and_no_lock(postgres, step, error):
    with pytest.raises(error):
        numbers(postgres).map(step).write_database(postgres.connect, "t")
    postgres("SET lock_timeout = '20s'; LOCK TABLE t")
    assert postgres("SELECT count(*) FROM t") == [(0,)]


def test_a_commit_that_fails_is_an_error(postgres):
    postgres("ALTER TABLE t ADD m INTEGER DEFAULT 0 UNIQUE DEFERRABLE INITIALLY DEFERRED")
    with pytest.raises(fm.OutputError, match="unique"):
        check_load(numbers(postgres), postgres)
    assert postgres("SELECT count(*) FROM t") == [(0,)]
