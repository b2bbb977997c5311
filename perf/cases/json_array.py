"""One large JSON array, beside DuckDB's reader and `json.load`."""

import json
from collections import defaultdict

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.datasets import EVENT_ARRAY
from perf.peers import duckdb_query

SALES = """
    SELECT "user".country, sum(price * quantity)
    FROM read_json(getvariable('input'), format = 'array') WHERE type = 'purchase' GROUP BY ALL"""


def sales_flow(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    purchases = fm.read_json(task.input).filter(lambda event: event["type"] == "purchase")
    sales = purchases.map(lambda e: (e["user"]["country"], e["price"] * e["quantity"]))
    return sales.reduce_by_key(lambda a, b: a + b).collect()


def sales_loop(task: BenchmarkTask) -> AnswerRows:
    totals = defaultdict[str, float](float)
    with open(task.input, encoding="utf-8") as file:
        for event in json.load(file):
            if event["type"] == "purchase":
                totals[event["user"]["country"]] += event["price"] * event["quantity"]
    return totals.items()


CASES = [
    Case(
        "json-array",
        "revenue by country, from a JSON array on one line",
        EVENT_ARRAY,
        flowmr(sales_flow),
        [duckdb_query(SALES, speed=1), Program("json.load", sales_loop)],
    )
]
