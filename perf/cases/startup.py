"""What a job costs when there is next to nothing to do: 100 lines of text, or of CSV."""

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.cases.wordcount import SQL, three_lambdas
from perf.datasets import PAGE, RECEIPTS
from perf.peers import duckdb_query

TOTALS = "SELECT city, sum(amount), count(*) FROM read_csv(getvariable('input')) GROUP BY city"


def totals(task: BenchmarkTask) -> None:
    import flowmr as fm

    rows = fm.read_csv(task.input, types={"amount": int})
    by_city = rows.map(lambda row: (row["city"], (row["amount"], 1)))
    sums = by_city.reduce_by_key(lambda a, b: (a[0] + b[0], a[1] + b[1]))
    sums.map(lambda pair: (pair[0], pair[1][0], pair[1][1])).write_csv(task.output)


def second_action(task: BenchmarkTask) -> AnswerRows:
    three_lambdas(task)
    with task.timed():
        return three_lambdas(task)


CASES = [
    Case("start-cold", "100 records", PAGE, flowmr(three_lambdas), [duckdb_query(SQL, speed=1.3)]),
    Case(
        "start-table",
        "100 rows, to CSV",
        RECEIPTS,
        flowmr(totals),
        [duckdb_query(TOTALS, speed=1.3)],
    ),
    Case(
        "start-warm",
        "100 records, the second action alone",
        PAGE,
        flowmr(second_action),
        [Program("cold", three_lambdas, needs="flowmr", speed=10)],
    ),
]
