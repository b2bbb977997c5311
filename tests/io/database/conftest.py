import sqlite3
from contextlib import closing
from functools import partial

import pytest

from perf.postgres import postgres_server


class Database:
    """`connect` is for flowmr. Calling this runs a statement on a connection apart."""

    def __init__(self, driver, address):
        self.driver, self.address = driver, address
        self.connect = partial(pytest.importorskip(driver).connect, address)
        self.mark = "?" if driver == "sqlite3" else "%s"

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
