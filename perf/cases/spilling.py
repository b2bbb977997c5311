"""Sort, group and join of ten times the memory allowed. DuckDB, with more, checks the answers."""

from collections.abc import Callable
from dataclasses import replace

from perf.case import MB, AnswerRows, BenchmarkTask, Case, flowmr
from perf.cases.sorting import sort_lines
from perf.datasets import RECORDS
from perf.peers import duckdb_query, sql_lines

PAIRS = f"(SELECT line[:10] AS key, line[12:] AS value FROM {sql_lines()})"
SORT = f"SELECT line FROM {sql_lines()} ORDER BY line"
GROUP = f"""
    SELECT size || least[-1], count(*)
    FROM (SELECT count(*) AS size, min(value) AS least FROM {PAIRS} GROUP BY key) GROUP BY 1"""
JOIN = f"""
    SELECT greatest(l.value, r.value)[-2:], count(*) FROM {PAIRS} l JOIN {PAIRS} r USING (key)
    WHERE l.value < 'n' AND r.value >= 'n' GROUP BY 1"""


def pair(line: str) -> tuple[str, str]:
    return line[:10], line[11:]


def group(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    groups = fm.read_text(task.input).map(pair).group_by_key().values()
    return groups.map(lambda values: f"{len(values)}{min(values)[-1:]}").frequencies().collect()


def join(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    left = fm.read_text(task.input).map(pair).filter(lambda record: record[1] < "n")
    right = fm.read_text(task.input).map(pair).filter(lambda record: record[1] >= "n")
    matches = left.join(right).values()
    return matches.map(lambda both: max(both[0], both[1])[-2:]).frequencies().collect()


def case(name: str, run: Callable[[BenchmarkTask], AnswerRows | None], query: str) -> Case:
    subject, exact = flowmr(run, memory="256MB"), name == "sort"
    oracle = duckdb_query(query, name="duckdb in 4 GB", ordered=exact, memory_limit="4GB")
    peers = [
        replace(subject, name="a tenth of the input", fraction=0.1, speed=1 / 13),
        replace(oracle, slow=True),
    ]
    title = f'{name} with memory="256MB"'
    return Case(f"spill-{name}", title, RECORDS, subject, peers, exact, (256 + 150) * MB)


CASES = [case("sort", sort_lines, SORT), case("group", group, GROUP), case("join", join, JOIN)]
