import os
import sqlite3
import time
from functools import partial

import pytest

import flowmr as fm

ENDLESS = "WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up) SELECT n FROM up"


def test_rows_come_as_dicts_in_the_querys_order(db):
    db.numbers(20_000)
    query = f"SELECT n, 'é' || n AS text FROM numbers WHERE n >= {db.mark} ORDER BY n DESC;"
    rows = fm.read_database(db.connect, query, params=[5])
    assert rows.collect() == [{"n": n, "text": f"é{n}"} for n in range(19_999, 4, -1)]
    assert rows.count() == 19_995


@pytest.mark.parametrize(
    "keys", [[], [None], [7], [None, *range(-50, 50), 3, None], [-(2**63), 0, None, 2**63 - 1]]
)
def test_ranges_hold_every_row_once(db, keys):
    db('CREATE TABLE t (id INTEGER, "a ""%{key}" BIGINT)')
    if keys:
        values = (f"({n}, {'NULL' if key is None else key})" for n, key in enumerate(keys))
        db(f"INSERT INTO t VALUES {', '.join(values)}")
    expected = [{"id": n, 'a "%{key}': key} for n, key in enumerate(keys)]
    for query, params in [
        ("SELECT * FROM t WHERE 'ab' LIKE 'a%' -- all of them", ()),
        (f"SELECT * FROM t WHERE id >= {db.mark};", [0]),
    ]:
        rows = fm.read_database(db.connect, query, params=params, partition_by='a "%{key}')
        assert sorted(rows.collect(), key=lambda row: row["id"]) == expected


def test_ranges_are_read_by_several_workers(sqlite, tmp_path):
    sqlite.numbers(1000)
    address = sqlite.address

    def connect():
        (tmp_path / f"{os.getpid()}.reader").touch()
        return sqlite3.connect(address)

    with fm.options(parallelism=2):
        assert fm.read_database(connect, "SELECT n FROM numbers", partition_by="n").count() == 1000
    assert len({int(path.stem) for path in tmp_path.glob("*.reader")} - {os.getpid()}) == 2


@pytest.mark.parametrize(
    ("query", "key", "message"),
    [
        ("SELECT * FROM nowhere", None, "nowhere"),
        ("SELECT 1 AS a, 2 AS a", None, "two columns have one name"),
        ("SELECT 'x' AS a", "a", "needs a column of integers"),
        ("SELECT 1.5 AS a", "a", "needs a column of integers"),
        ("SELECT 1 AS a", "missing", "missing"),
    ],
)
def test_a_bad_query_is_an_input_error(db, query, key, message):
    with pytest.raises(fm.InputError, match=message):
        fm.read_database(db.connect, query, partition_by=key).collect()


def test_reading_changes_nothing(db):
    db.numbers(3)
    with pytest.raises(fm.InputError):
        fm.read_database(db.connect, "DELETE FROM numbers").collect()
    assert db("SELECT count(*) FROM numbers") == [(3,)]


def test_bad_arguments_are_refused_at_once(sqlite):
    connection = sqlite.connect()
    with pytest.raises(fm.ConfigError, match="opens a new connection"):
        fm.read_database(connection, "SELECT 1")
    connection.close()
    with pytest.raises(fm.ConfigError, match="params must be a list"):
        fm.read_database(sqlite.connect, "SELECT ?", params="Oslo")


def test_take_does_not_wait_for_the_whole_result(db):
    assert fm.read_database(db.connect, ENDLESS).take(3) == [{"n": 0}, {"n": 1}, {"n": 2}]


@pytest.mark.parametrize("factory", ["row", "dict"])
def test_any_row_factory_gives_dicts(factory):
    def connect():
        connection = sqlite3.connect(":memory:")
        connection.row_factory = sqlite3.Row if factory == "row" else lambda _, r: {"a": r[0]}
        return connection

    assert fm.read_database(connect, "SELECT :a AS a", params={"a": b"x"}).collect() == [
        {"a": b"x"}
    ]


def test_flows_built_in_a_loop_keep_their_own_database(tmp_path):
    flows = []
    for name in "ab":
        path = str(tmp_path / name)
        query = "SELECT file FROM pragma_database_list"
        flows.append(fm.read_database(lambda: sqlite3.connect(path), query))  # noqa: B023
    assert [flow.collect()[0]["file"][-1] for flow in flows] == ["a", "b"]


@pytest.mark.parametrize("key", [None, "n"])
def test_a_workers_death_repeats_nothing_though_the_order_changes(db, tmp_path, key):
    db.numbers(5000)
    rows = fm.read_database(db.connect, "SELECT n FROM numbers ORDER BY random()", partition_by=key)
    flag = tmp_path / "died"

    def step(row):
        if row["n"] == 1234 and not flag.exists():
            flag.touch()
            os._exit(1)
        return row["n"]

    assert sorted(rows.map(step).collect()) == list(range(5000))
    assert fm.last_run().retries == 1


@pytest.mark.parametrize(
    ("order", "key", "resumes"),
    [("n", None, True), ("random()", None, False), ("random()", "n", True)],
)
def test_a_checkpoint_goes_on_exactly_or_refuses(sqlite, tmp_path, order, key, resumes):
    sqlite.numbers(400)
    checkpoint, mended = tmp_path / "checkpoint", tmp_path / "mended"

    def step(row):
        if not mended.exists():
            assert not (checkpoint / "manifest").exists(), "stopped after an epoch"
            time.sleep(0.01)
        return row["n"]

    query = f"SELECT n FROM numbers ORDER BY {order}"
    flow = fm.read_database(sqlite.connect, query, partition_by=key).map(step)
    with fm.options(checkpoint=checkpoint, engine="inline", mappers=1, chunk_size=100):
        with pytest.raises(fm.StepError, match="stopped after an epoch"):
            flow.collect()
        mended.touch()
        if resumes:
            assert sorted(flow.collect()) == list(range(400))
        else:
            with pytest.raises(fm.ConfigError, match="ORDER BY"):
                flow.collect()


def test_an_abandoned_query_leaves_no_connection(postgres):
    fm.read_database(postgres.connect, ENDLESS).take(1)
    others = partial(postgres, "SELECT 1 FROM pg_stat_activity WHERE query ~ '^(FETCH|WITH)'")
    deadline = time.monotonic() + 30
    while others() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not others()
