"""A sum over four million distinct string keys, where combining gains nothing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.datasets import AMOUNTS
from perf.peers import duckdb_query, spark_job

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SQL = """
    SELECT key, sum(amount) FROM read_csv(getvariable('input'), auto_detect = false,
        header = false, columns = {'key': 'VARCHAR', 'amount': 'BIGINT'})
    GROUP BY key ORDER BY 2 DESC, 1 DESC LIMIT 100"""


def parse(line: str) -> tuple[str, int]:
    key, amount = line.split(",")
    return key, int(amount)


def flow(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    sums = fm.read_text(task.input).map(parse).reduce_by_key(lambda a, b: a + b)
    return sums.top(100, key=lambda pair: (pair[1], pair[0]))


def spark_rdd(spark: SparkSession, task: BenchmarkTask) -> AnswerRows:
    sums = spark.sparkContext.textFile(task.input).map(parse).reduceByKey(lambda a, b: a + b)
    return sums.top(100, key=lambda pair: (pair[1], pair[0]))


def spark_sql(spark: SparkSession, task: BenchmarkTask) -> AnswerRows:
    sums = spark.read.csv(task.input, schema="key STRING, amount LONG").groupBy("key").sum("amount")
    return sums.orderBy(["sum(amount)", "key"], ascending=False).take(100)


def polars(task: BenchmarkTask) -> AnswerRows:
    import polars as pl

    rows = pl.scan_csv(task.input, has_header=False, schema={"key": pl.String, "amount": pl.Int64})
    top = rows.group_by("key").sum().top_k(100, by=["amount", "key"])
    return top.collect(engine="streaming").rows()


CASES = [
    Case(
        "keys",
        "the 100 greatest of four million sums",
        AMOUNTS,
        flowmr(flow),
        [
            duckdb_query(SQL, speed=1),
            Program("polars", polars, needs="polars"),
            spark_job("pyspark", spark_rdd, speed=5),
            spark_job("pyspark-sql", spark_sql),
        ],
    )
]
