"""What a job costs when there is next to nothing to do: a word count of 100 lines."""

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.cases.wordcount import SQL, three_lambdas
from perf.datasets import PAGE
from perf.peers import duckdb_query


def second_action(task: BenchmarkTask) -> AnswerRows:
    three_lambdas(task)
    with task.timed():
        return three_lambdas(task)


CASES = [
    Case("start-cold", "100 records", PAGE, flowmr(three_lambdas), [duckdb_query(SQL, speed=1)]),
    Case(
        "start-warm",
        "100 records, the second action alone",
        PAGE,
        flowmr(second_action),
        [Program("cold", three_lambdas, needs="flowmr", speed=10)],
    ),
]
