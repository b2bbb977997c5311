import sqlite3
from contextlib import closing
from functools import partial

import pytest

from perf.postgres import postgres_server
from tests.support.mariadb import mariadb_server


class Database:
    """`connect` is for flowmr. Calling this runs a statement on a connection apart."""

    def __init__(self, driver, address=None, **settings):
        self.driver, self.address = driver, address
        arguments = [address] if address else []
        self.connect = partial(pytest.importorskip(driver).connect, *arguments, **settings)
        self.mark = "?" if driver in ("sqlite3", "duckdb") else "%s"

    def __call__(self, statement):
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            rows = cursor.fetchall() if cursor.description else None
            connection.commit()
            return rows

    def numbers(self, count):
        self(
            "CREATE TABLE numbers AS WITH RECURSIVE up(n) AS "
            f"(SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < {count - 1}) SELECT n FROM up"
        )


@pytest.fixture(scope="session")
def postgres_address():
    with postgres_server() as address:
        yield address


def empty_postgres(driver, request):
    database = Database(driver, request.getfixturevalue("postgres_address"))
    database("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return database


@pytest.fixture
def sqlite(tmp_path):
    return Database(sqlite3.__name__, str(tmp_path / "test.db"))


SERVED = [pytest.param(name, marks=pytest.mark.services) for name in ("psycopg", "psycopg2")]


@pytest.fixture(params=SERVED)
def postgres(request):
    return empty_postgres(request.param, request)


@pytest.fixture(params=["sqlite3", *SERVED])
def db(request, sqlite):
    return sqlite if request.param == "sqlite3" else empty_postgres(request.param, request)


@pytest.fixture
def duck(tmp_path):
    duckdb, path = pytest.importorskip("duckdb"), str(tmp_path / "test.duckdb")
    database = Database("duckdb", path)
    # DuckDB's own function cannot be pickled.
    database.connect = lambda: duckdb.connect(path)
    return database


@pytest.fixture(params=["sqlite3", "duckdb", *SERVED])
def any_db(request, sqlite):
    if request.param == "duckdb":
        return request.getfixturevalue("duck")
    return sqlite if request.param == "sqlite3" else empty_postgres(request.param, request)


@pytest.fixture(scope="session")
def mariadb_socket():
    with mariadb_server() as socket:
        yield socket


@pytest.fixture(params=["pymysql", "mysql.connector"])
def mariadb(request, mariadb_socket):
    database = Database(request.param, unix_socket=mariadb_socket, user="flowmr", database="test")
    for (table,) in database("SHOW TABLES"):
        database(f"DROP TABLE `{table}`")
    return database
