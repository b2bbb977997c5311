"""Word count: natively, as plain Python, as a Job, and half in Python. The answer is all counts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from perf.case import MB, AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.datasets import GZIPPED_TEXT, TEXT
from perf.peers import duckdb_query, pool_over_lines, spark_job, sql_lines

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

SQL = f"""
    SELECT word, count(*) FROM (SELECT unnest(string_split(line, ' ')) AS word FROM {sql_lines()})
    GROUP BY word"""
SQL_OF_FILES = SQL.replace("getvariable('input')", "getvariable('input') || '/*.gz'")


def three_lambdas(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm
    from examples.wordcount import count_words

    return count_words(fm.read_text(task.input)).collect()


def actors(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm
    from examples.wordcount_actors import WordCount

    return fm.read_text(task.input).through(WordCount()).collect()


def mixed(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    latest = ""

    def split(line: str) -> list[str]:
        nonlocal latest
        latest = line  # It costs nothing, and it does not compile.
        return line.split(" ")

    pairs = fm.read_text(task.input).flat_map(split).map(lambda word: (word, 1))
    counts = pairs.reduce_by_key(lambda a, b: a + b).collect()
    stats = fm.last_run()
    assert stats and stats.native_fraction < 0.999, "the split was meant to stay in Python"
    return counts


def polars(task: BenchmarkTask) -> AnswerRows:
    import polars as pl

    words = pl.scan_lines(task.input).select(pl.col("line").str.split(" ").explode())
    return without_bom(words.group_by("line").len().collect(engine="streaming").rows(), task)


def without_bom(rows: AnswerRows, task: BenchmarkTask) -> AnswerRows:
    """Mend the one count that is off if a peer takes a byte-order mark for part of a word."""
    counts = Counter(dict(rows))
    with open(task.input, encoding="utf-8") as file:
        first = file.readline().rstrip("\n").split(" ")[0]
    counts[first] -= 1
    counts[first.removeprefix("\ufeff")] += 1
    return (+counts).items()


def spark_rdd(spark: SparkSession, task: BenchmarkTask) -> AnswerRows:
    words = spark.sparkContext.textFile(task.input).flatMap(lambda line: line.split(" "))
    return words.map(lambda word: (word, 1)).reduceByKey(lambda a, b: a + b).collect()


def spark_sql(spark: SparkSession, task: BenchmarkTask) -> AnswerRows:
    words = spark.read.text(task.input).selectExpr("explode(split(value, ' ')) AS word")
    return words.groupBy("word").count().collect()


def count_with_lambdas(
    lines: Iterator[str],
    split: Callable[[str], list[str]] = lambda line: line.split(" "),
    pair: Callable[[str], tuple[str, int]] = lambda word: (word, 1),
    add: Callable[[int, int], int] = lambda a, b: a + b,
) -> Counter[str]:
    counts: dict[str, int] = {}
    for line in lines:
        for word in split(line):
            key, value = pair(word)
            counts[key] = add(counts[key], value) if key in counts else value
    return Counter(counts)


def count_with_counter(lines: Iterator[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in lines:
        counts.update(line.split(" "))
    return counts


def pool_of_lambdas(task: BenchmarkTask) -> AnswerRows:
    return sum(pool_over_lines(count_with_lambdas, task), Counter[str]()).items()


def pool_of_counters(task: BenchmarkTask) -> AnswerRows:
    return sum(pool_over_lines(count_with_counter, task), Counter[str]()).items()


NATIVE = flowmr(three_lambdas)
SMALL_TEXT = TEXT.part(1 / 6)

CASES = [
    Case(
        "wordcount",
        "three lambdas",
        TEXT,
        NATIVE,
        [duckdb_query(SQL, speed=5), Program("polars", polars, needs="polars")],
    ),
    Case(
        "wordcount-small",
        "three lambdas, on a sixth of the text for the slow peers",
        SMALL_TEXT,
        NATIVE,
        [
            Program("pool", pool_of_counters),
            spark_job("pyspark", spark_rdd, speed=40),
            spark_job("pyspark-sql", spark_sql),
        ],
    ),
    Case(
        "wordcount-gzip",
        "three lambdas, on four large gzip files",
        GZIPPED_TEXT,
        NATIVE,
        [duckdb_query(SQL_OF_FILES)],
    ),
    Case(
        "wordcount-memory",
        "memory stays flat as the input grows tenfold",
        TEXT,
        NATIVE,
        [replace(NATIVE, name="a tenth of the input", fraction=0.1, memory=1.1)],
        memory_limit=200 * MB,
    ),
    Case(
        "wordcount-python",
        "three lambdas with native=False, and a Pool that calls the same three",
        SMALL_TEXT,
        flowmr(three_lambdas, native="false"),
        [Program("pool", pool_of_lambdas, speed=1 / 1.2)],
    ),
    Case(
        "wordcount-job",
        "a Job, and a Pool that makes the same calls",
        SMALL_TEXT,
        flowmr(actors),
        [Program("pool", pool_of_counters, speed=1 / 1.2)],
    ),
    Case(
        "wordcount-mixed",
        "a split that stays in Python, feeding a native fold",
        SMALL_TEXT,
        flowmr(mixed),
        [duckdb_query(SQL, speed=1 / 1.5)],
    ),
]
