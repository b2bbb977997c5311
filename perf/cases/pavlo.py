"""Pavlo's five tasks on CSV, and three queries on Parquet. Each program writes out all its rows."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.datasets import PAVLO
from perf.peers import duckdb_query, pool_over_lines, sql_lines

LINK = '<a href="([^"]*)"'
WEEK = "visitDate >= '2000-01-15' AND visitDate < '2000-01-22'"

# The peers are told the columns' types, so that they spend nothing on guessing them.
RANKINGS = {"pageURL": str, "pageRank": int, "avgDuration": int}
VISITS = {
    **dict.fromkeys(["sourceIP", "destURL", "visitDate"], str),
    "adRevenue": float,
    **dict.fromkeys(["userAgent", "countryCode", "languageCode", "searchWord"], str),
    "duration": int,
}


def sql(query: str, form: str) -> str:
    def file(name: str) -> str:
        return f"getvariable('input') || '/{name}'"

    def table(name: str, columns: dict[str, type]) -> str:
        types = {str: "VARCHAR", int: "BIGINT", float: "DOUBLE"}
        schema = {column: types[kind] for column, kind in columns.items()}
        return f"read_csv({file(name)}, columns = {schema}, header = true, auto_detect = false)"

    rankings, visits = table("rankings.csv", RANKINGS), table("uservisits.csv", VISITS)
    if form == "parquet":
        visits = f"read_parquet({file('uservisits.parquet')})"
    return {
        "grep": f"SELECT line FROM {sql_lines(file('records.txt'))} WHERE contains(line, 'XYZ')",
        "selection": f"SELECT pageURL, pageRank FROM {rankings} WHERE pageRank > 10",
        "address": f"SELECT sourceIP, sum(adRevenue) FROM {visits} GROUP BY 1",
        "prefix": f"SELECT left(sourceIP, 7), sum(adRevenue) FROM {visits} GROUP BY 1",
        "week": f"SELECT sourceIP, adRevenue FROM {visits} WHERE {WEEK}",
        "join": f"""
            SELECT sourceIP, sum(adRevenue), avg(pageRank)
            FROM {rankings} JOIN {visits} ON pageURL = destURL
            WHERE {WEEK} GROUP BY 1 ORDER BY 2 DESC LIMIT 1""",
        "udf": f"""
            SELECT url, count(*) FROM (
                SELECT unnest(list_distinct(regexp_extract_all(line, '{LINK}', 1))) AS url
                FROM {sql_lines(file("documents.txt"))})
            GROUP BY url""",
    }[query]


def lambdas(query: str, form: str, task: BenchmarkTask) -> AnswerRows | None:
    import flowmr as fm
    from examples import pavlo

    if query == "grep":
        pavlo.grep(fm.read_text(f"{task.input}/records.txt")).write_text(task.output)
        return None
    if form == "parquet":
        visits = fm.read_parquet(f"{task.input}/uservisits.parquet")
    else:
        visits = pavlo.read_visits(task.input)
    if query == "join":
        return pavlo.best_visitor(visits, pavlo.read_rankings(task.input))
    week = visits.filter(lambda visit: "2000-01-15" <= visit["visitDate"] < "2000-01-22")
    {
        "selection": lambda: pavlo.selection(pavlo.read_rankings(task.input)),
        "address": lambda: pavlo.revenue_by_address(visits),
        "prefix": lambda: pavlo.revenue_by_prefix(visits),
        "week": lambda: week.map(lambda visit: (visit["sourceIP"], visit["adRevenue"])),
        "udf": lambda: pavlo.inlinks(fm.read_text(f"{task.input}/documents.txt")),
    }[query]().write_csv(task.output)
    return None


def polars(query: str, form: str, task: BenchmarkTask) -> None:
    import polars as pl

    rankings = pl.scan_csv(f"{task.input}/rankings.csv", schema=pl.Schema(RANKINGS))
    visits = pl.scan_csv(f"{task.input}/uservisits.csv", schema=pl.Schema(VISITS))
    if form == "parquet":
        visits = pl.scan_parquet(f"{task.input}/uservisits.parquet")
    records = pl.scan_lines(f"{task.input}/records.txt")
    revenue, date = pl.col("adRevenue").sum(), pl.col("visitDate")
    week = visits.filter(date >= "2000-01-15", date < "2000-01-22")
    {
        "grep": records.filter(pl.col("line").str.contains("XYZ", literal=True)),
        "selection": rankings.filter(pl.col("pageRank") > 10).select("pageURL", "pageRank"),
        "address": visits.group_by("sourceIP").agg(revenue),
        "prefix": visits.group_by(pl.col("sourceIP").str.slice(0, 7)).agg(revenue),
        "week": week.select("sourceIP", "adRevenue"),
        "join": week.join(rankings, left_on="destURL", right_on="pageURL")
        .group_by("sourceIP")
        .agg(revenue, pl.col("pageRank").mean())
        .top_k(1, by="adRevenue"),
    }[query].sink_csv(task.output, include_header=False, maintain_order=False)


def count_links(documents: Iterator[str]) -> Counter[str]:
    find, counts = re.compile(LINK).findall, Counter[str]()
    for document in documents:
        counts.update(set(find(document)))
    return counts


def pool(task: BenchmarkTask) -> AnswerRows:
    total, *rest = pool_over_lines(count_links, replace(task, input=f"{task.input}/documents.txt"))
    for counts in rest:
        total.update(counts)
    return total.items()


def case(query: str, title: str, form: str = "csv") -> Case:
    on_csv = form == "csv"
    peers = [
        duckdb_query(sql(query, form), speed=1),
        Program("polars", partial(polars, query, form), "polars", speed=1 if on_csv else None),
    ]
    name = f"{'pavlo' if on_csv else form}-{query}"
    return Case(name, title, PAVLO, flowmr(partial(lambdas, query, form)), peers)


CASES = [
    case("grep", "100-byte records that hold three given letters"),
    case("selection", "pages above a rank"),
    case("address", "revenue by sourceIP"),
    case("prefix", "revenue by the first seven characters of sourceIP"),
    case("join", "the week's best sourceIP, and the mean rank of its pages"),
    Case(
        "pavlo-udf",
        "links into each page, found with a regular expression",
        PAVLO,
        flowmr(partial(lambdas, "udf", "csv")),
        [Program("pool", pool, speed=1), duckdb_query(sql("udf", "csv"))],
    ),
    case("address", "revenue by sourceIP", "parquet"),
    case("prefix", "revenue by the first seven characters of sourceIP", "parquet"),
    case("week", "the visits of one week in a year", "parquet"),
]
