"""How each peer is set up: the same cores as flowmr, and nothing that reaches the network."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from perf.case import MB, AnswerRows, BenchmarkTask, Program

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from pyspark.sql import SparkSession

T = TypeVar("T")

# The lines of a file: nothing is quoted, and the delimiter is a byte that text does not hold.
LINES = """read_csv({path}, columns = {{'line': 'VARCHAR'}}, header = false, auto_detect = false,
    delim = e'\\x01', quote = '', escape = '', force_not_null = ['line'])"""


def sql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def sql_lines(path: str = "getvariable('input')") -> str:
    """A table with the one column `line`. `path` is an SQL expression."""
    return LINES.format(path=path)


def duckdb_connection(**settings: str) -> DuckDBPyConnection:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False, **settings})
    connection.execute("SET enable_progress_bar = false")
    return connection


def duckdb_query(
    query: str,
    *,
    name: str = "duckdb",
    speed: float | None = None,
    memory: float | None = None,
    ordered: bool = False,
    **settings: str,
) -> Program:
    """DuckDB writing the rows of `query`, in which getvariable('input') is the input's path."""
    settings["preserve_insertion_order"] = str(ordered)
    run = partial(_run_query, query, settings)
    return Program(name, run, needs="duckdb", speed=speed, memory=memory)


def _run_query(query: str, settings: dict[str, str], task: BenchmarkTask) -> None:
    connection = duckdb_connection(
        threads=str(task.cores), temp_directory=f"{task.output}.spill", **settings
    )
    connection.execute(f"SET VARIABLE input = {sql_text(task.input)}")
    connection.execute(f"COPY ({query}) TO {sql_text(task.output)} (FORMAT csv, HEADER false)")


def spark_job(
    name: str, job: Callable[[SparkSession, BenchmarkTask], AnswerRows], speed: float | None = None
) -> Program:
    return Program(name, partial(_run_spark, job), needs="pyspark", slow=True, speed=speed)


def _run_spark(
    job: Callable[[SparkSession, BenchmarkTask], AnswerRows], task: BenchmarkTask
) -> AnswerRows:
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings: dict[str, str | int | float | bool] = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.local.dir": f"{task.output}.spill",
        "spark.sql.shuffle.partitions": task.cores,
        "spark.ui.enabled": False,
    }
    builder = SparkSession.builder.master(f"local[{task.cores}]").config(map=settings)
    with builder.getOrCreate() as spark:
        return job(spark, task)


def pool_over_lines(work: Callable[[Iterator[str]], T], task: BenchmarkTask) -> list[T]:
    """A hand-written Pool at its best: each process reads its own range, and answers once."""
    from multiprocessing import Pool

    size = os.path.getsize(task.input)
    ranges = [
        (work, task.input, size * n // task.cores, size * (n + 1) // task.cores)
        for n in range(task.cores)
    ]
    with Pool(task.cores) as pool:
        return pool.starmap(_work_on_range, ranges)


def _work_on_range(work: Callable[[Iterator[str]], T], path: str, start: int, stop: int) -> T:
    from itertools import chain

    return work(chain.from_iterable(_blocks_of_lines(path, start, stop)))


def _blocks_of_lines(path: str, start: int, stop: int) -> Iterator[list[str]]:
    """The lines that begin in a range of bytes."""
    with open(path, "rb") as file:
        if start:
            file.seek(start - 1)
            file.readline()
        while (position := file.tell()) < stop:
            block = file.read(min(MB // 4, stop - position))
            if not block.endswith(b"\n"):
                block += file.readline()
            text = block.decode("utf-8" if position else "utf-8-sig")
            yield text.replace("\r\n", "\n").removesuffix("\n").split("\n")
