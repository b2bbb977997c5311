import datetime
import os
import sqlite3
import sys
import uuid
from collections import namedtuple
from decimal import Decimal
from types import ModuleType

import numpy
import pytest

import flowmr as fm

TEXTS = ["", "'); DROP TABLE t; --", "100%s ? :p1", "a\tb\r\nc\\N", "\\.", "東京 🙂", None]


def test_names_are_quoted_and_values_bound(db):
    db('CREATE TABLE "my ""table"" %s" ("select" INTEGER, "a ""b"" %(c)s ?" TEXT)')
    rows = [{"select": n, 'a "b" %(c)s ?': text} for n, text in enumerate(TEXTS)]
    assert fm.from_iterable(rows).write_database(db.connect, 'my "table" %s') == len(rows)
    assert db('SELECT * FROM "my ""table"" %s"') == list(enumerate(TEXTS))


@pytest.mark.parametrize("texts", [TEXTS[1:], ['"', "a,b", "\n\\.\n", " ", "NULL"], ["", None]])
def test_plain_values_arrive_unchanged(db, texts):
    db("CREATE TABLE t (text TEXT, n BIGINT, x DOUBLE PRECISION, b BOOLEAN)")
    numbers = [(-(2**63), 5e-324, True), (None, None, None), (0, float("inf"), False)]
    rows = [(text, *each) for text in texts for each in numbers]
    with fm.options(engine="inline"):
        fm.from_iterable(rows).sort_by(lambda _: 0).write_database(db.connect, "t")
    assert db("SELECT * FROM t") == rows


def test_a_name_may_have_a_schema_or_a_dot(db):
    schema = "main" if db.driver == "sqlite3" else "public"
    db("CREATE TABLE t (n INTEGER)")
    db('CREATE TABLE "a.b" (n INTEGER)')
    fm.from_iterable([{"n": 1}]).write_database(db.connect, f"{schema}.t")
    fm.from_iterable([{"n": 2}]).write_database(db.connect, (schema, "a.b"))
    assert db('SELECT * FROM t, "a.b"') == [(1, 2)]


def test_each_record_fills_its_own_columns(db):
    db("CREATE TABLE t (id INTEGER, city TEXT DEFAULT 'nowhere')")
    Row = namedtuple("Row", "city id")
    rows = [{"id": 1}, {"city": None, "ID": 2}, Row("Oslo", 3), (4, "Rome"), {"id": numpy.int64(5)}]
    assert fm.from_iterable(rows).write_database(db.connect, "t") == 5
    expected = [(1, "nowhere"), (2, None), (3, "Oslo"), (4, "Rome"), (5, "nowhere")]
    assert db("SELECT * FROM t ORDER BY id") == expected


def test_a_missing_table_is_an_error_before_any_work(db, tmp_path):
    touched = tmp_path / "touched"
    with pytest.raises(fm.OutputError, match="create it first"):
        fm.from_iterable([1]).map(lambda _: touched.touch()).write_database(db.connect, "t")
    assert not touched.exists()


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"n": 0}, "(?i)unique"),
        ({"m": 1}, "the key 'm'"),
        ({"n": -1, "N": -2}, "differ only in case"),
        ((1, 2), "it has 2 values"),
        ("text", "no column names"),
        ({"n": object()}, "write_database"),
    ],
)
def test_one_bad_record_leaves_the_table_as_it_was(db, tmp_path, last, message):
    db("CREATE TABLE t (n INTEGER UNIQUE)")
    spill = tmp_path / "spill"
    with fm.options(temp_dir=spill), pytest.raises(fm.OutputError, match=message):
        fm.from_iterable([*({"n": n} for n in range(5000)), last]).write_database(db.connect, "t")
    assert db("SELECT count(*) FROM t") == [(0,)]
    assert not os.listdir(spill)


def test_autocommit_does_not_split_the_transaction(db):
    db("CREATE TABLE t (n INTEGER UNIQUE, m INTEGER)")

    def connect():
        connection = db.connect()
        if db.driver == "sqlite3":
            connection.isolation_level = None
        else:
            connection.autocommit = True
        return connection

    with pytest.raises(fm.OutputError):
        fm.from_iterable([{"n": 1}, {"n": 1, "m": 1}]).write_database(connect, "t")
    assert fm.from_iterable([{"n": 2}]).write_database(connect, "t") == 1
    assert db("SELECT n FROM t") == [(2,)]


def test_sqlite_is_not_left_to_turn_nan_into_null(sqlite):
    sqlite("CREATE TABLE t (x REAL)")
    with pytest.raises(fm.OutputError, match="NaN in column 'x'"):
        fm.from_iterable([{"x": float("nan")}]).write_database(sqlite.connect, "t")


@pytest.mark.parametrize(("key", "limit"), [(None, 20_000), ("n", 20_000), (None, 3)])
def test_a_table_can_be_read_and_added_to_in_one_flow(db, key, limit):
    db.numbers(20_000)
    rows = fm.read_database(db.connect, "SELECT n FROM numbers", partition_by=key).limit(limit)
    assert rows.write_database(db.connect, "numbers") == limit
    assert db("SELECT count(*) FROM numbers") == [(20_000 + limit,)]


def test_nothing_to_write_is_no_error(db):
    db("CREATE TABLE t (n INTEGER)")
    assert fm.from_iterable([]).write_database(db.connect, "t") == 0


def test_postgres_types_survive_the_round_trip(postgres):
    postgres(
        "CREATE TABLE t (b bool, x float8, d numeric, day date, at timestamptz, raw bytea, "
        "tags text[], doc jsonb)"
    )
    at = datetime.datetime(2024, 5, 6, 7, 8, 9, 10, datetime.UTC)
    first = [True, 0.1, Decimal("1.10"), at.date(), at, b"\0\\\xff", ["a,b", None], {"k": [1]}]
    second = [None, float("-inf"), None, None, None, b"", [], []]
    fm.from_iterable([first, second]).write_database(postgres.connect, "t")
    rows = fm.read_database(postgres.connect, "SELECT * FROM t")
    rows.write_database(postgres.connect, "t")
    assert [list(row.values()) for row in rows.collect()] == [first, second] * 2


def test_postgres_takes_any_json_value(postgres):
    postgres("CREATE TABLE t (n INTEGER, doc jsonb)")
    docs = [True, 1.5, (1, 2), '"text"', None]
    fm.from_iterable(list(enumerate(docs))).write_database(postgres.connect, "t")
    stored = [doc for (doc,) in postgres("SELECT doc FROM t ORDER BY n")]
    assert stored == [True, 1.5, [1, 2], "text", None]


def test_duckdb_loads_in_one_transaction(tmp_path):
    duckdb = pytest.importorskip("duckdb")
    path = str(tmp_path / "test.duckdb")
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE t (id UUID UNIQUE)")
    row = {"id": uuid.UUID(int=7)}
    with pytest.raises(fm.OutputError):
        fm.from_iterable([row, row]).write_database(lambda: duckdb.connect(path), "t")
    fm.from_iterable([row]).write_database(lambda: duckdb.connect(path), "t")
    assert fm.read_database(lambda: duckdb.connect(path), "FROM t").collect() == [row]


@pytest.mark.parametrize(
    ("driver", "style", "statement", "values"),
    [
        ("some", "qmark", 'INSERT INTO "t%" ("a", "b`") VALUES (?, ?)', (1, 2)),
        ("some", "numeric", 'INSERT INTO "t%" ("a", "b`") VALUES (:1, :2)', (1, 2)),
        ("some", "named", 'INSERT INTO "t%" ("a", "b`") VALUES (:p1, :p2)', {"p1": 1, "p2": 2}),
        ("some", "format", 'INSERT INTO "t%%" ("a", "b`") VALUES (%s, %s)', (1, 2)),
        ("pymysql", "pyformat", "INSERT INTO `t%%` (`a`, `b```) VALUES (%s, %s)", (1, 2)),
    ],
)
def test_statements_follow_the_drivers_style(monkeypatch, driver, style, statement, values):
    inserts = []

    class Cursor(sqlite3.Cursor):
        __module__ = f"{driver}.cursors"

        def executemany(self, text, rows):
            inserts.append((text, rows))

    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

    def connect():
        connection = sqlite3.connect(":memory:", factory=Connection)
        connection.executescript('CREATE TABLE "t%" (a, "b`")')
        return connection

    module = ModuleType(driver)
    module.paramstyle = style
    monkeypatch.setitem(sys.modules, driver, module)
    with fm.options(engine="inline"):
        fm.from_iterable([{"a": 1, "b`": 2}]).write_database(connect, "t%")
    assert inserts == [(statement, [values])]
