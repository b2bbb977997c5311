"""`fm.sql` beside DuckDB alone, and a PostgreSQL table copied through Python, a row at a time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from perf.case import AnswerRows, BenchmarkTask, Case, Dataset, Program, flowmr
from perf.datasets import PAVLO
from perf.peers import duckdb_query

REVENUE = """
    SELECT sourceIP, sum(adRevenue) AS revenue, count(DISTINCT destURL) AS pages
    FROM {visits} GROUP BY sourceIP ORDER BY revenue DESC, sourceIP LIMIT 100"""
VISITS = "read_parquet(getvariable('input') || '/uservisits.parquet')"

TABLES = """
    CREATE TABLE visits AS SELECT i::bigint AS id, 'visitor-' || i * 7919::bigint AS visitor,
        nullif(i % 1000, 0) AS seconds, i % 9973 / 100::float8 AS revenue
    FROM generate_series(1, {rows}) AS i;
    CREATE TABLE copied (LIKE visits);
    CHECKPOINT"""
READ = "SELECT * FROM visits"
CHECK = "SELECT count(*), sum(hashtext(copied::text)) FROM copied"


def revenue(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    visits = fm.read_parquet(f"{task.input}/uservisits.parquet")
    rows = fm.sql(REVENUE.format(visits="visits"), {"visits": visits}).collect()
    return [list(row.values()) for row in rows]


def flow(address: str) -> None:
    import psycopg

    import flowmr as fm

    connect = partial(psycopg.connect, address)
    fm.read_database(connect, READ).write_database(connect, "copied")


def insert_loop(address: str) -> None:
    import psycopg

    with psycopg.connect(address) as source, psycopg.connect(address) as target:
        rows = source.cursor().stream(READ, size=1024)
        target.cursor().executemany("INSERT INTO copied VALUES (%s, %s, %s, %s)", rows)


def copy_loop(address: str) -> None:
    import psycopg

    with psycopg.connect(address) as source, psycopg.connect(address) as target:
        rows = source.cursor().stream(READ, size=1024)
        with target.cursor().copy("COPY copied FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def on_postgres(copy_table: Callable[[str], None], task: BenchmarkTask) -> AnswerRows:
    """The server is no child of this process, so its memory is not counted."""
    import psycopg

    from perf.postgres import postgres_server

    with postgres_server() as address, psycopg.connect(address, autocommit=True) as connection:
        connection.execute(TABLES.format(rows=int(Path(task.input).read_text())))
        with task.timed():
            copy_table(address)
        return connection.execute(CHECK).fetchall()


def write_row_count(path: str, scale: float) -> None:
    Path(path).write_text(str(max(1, round(1_000_000 * scale))))


ROUND_TRIP = flowmr(partial(on_postgres, flow))

CASES = [
    Case(
        "sql-parquet",
        "the visitors with most revenue, by fm.sql over Parquet",
        PAVLO,
        flowmr(revenue),
        [duckdb_query(REVENUE.format(visits=VISITS), speed=1 / 1.5)],
    ),
    Case(
        "postgres",
        "a million rows from PostgreSQL, and back",
        Dataset("row-count", write_row_count),
        ROUND_TRIP,
        [
            Program("psycopg, COPY", partial(on_postgres, copy_loop), "psycopg", speed=1),
            Program(
                "psycopg, executemany",
                partial(on_postgres, insert_loop),
                "psycopg",
                slow=True,
                speed=1,
            ),
            replace(ROUND_TRIP, name="a quarter of the rows", fraction=0.25, memory=1.5),
        ],
    ),
]
