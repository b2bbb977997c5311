"""Counting triangles, beside DuckDB's three-way join and DuckDB with flowmr's own algorithm."""

from perf.case import AnswerRows, BenchmarkTask, Case, flowmr
from perf.datasets import EDGES
from perf.peers import duckdb_query, sql_lines

SIMPLE_GRAPH = f"""
    WITH ends AS (
        SELECT regexp_extract(line, '^\\s*(\\d+)[,\\s]+(\\d+)', ['a', 'b']) AS e
        FROM {sql_lines()}),
    edges AS MATERIALIZED (
        SELECT DISTINCT least(e.a::INT, e.b::INT) AS a, greatest(e.a::INT, e.b::INT) AS b
        FROM ends WHERE e.a <> e.b)"""

THREE_WAY_JOIN = """
    SELECT count(*) FROM edges x JOIN edges y ON x.b = y.a
    JOIN edges z ON z.a = x.a AND z.b = y.b"""

BY_DEGREE = """,
    degrees AS MATERIALIZED (
        SELECT node, count(*) AS n FROM (SELECT unnest([a, b]) AS node FROM edges) GROUP BY node),
    arrows AS MATERIALIZED (
        SELECT if(p.n <= q.n, a, b) AS tail, if(p.n <= q.n, b, a) AS tip
        FROM edges JOIN degrees p ON p.node = a JOIN degrees q ON q.node = b)
    SELECT count(*) FROM arrows x JOIN arrows y ON x.tail = y.tail AND x.tip < y.tip
        SEMI JOIN edges ON a = x.tip AND b = y.tip"""


def flow(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm
    from examples.triangles import count_triangles, read_edges

    return [[count_triangles(read_edges(fm.read_text(task.input)))]]


CASES = [
    Case(
        "triangles",
        "edges oriented by degree, then two joins",
        EDGES,
        flowmr(flow),
        [
            duckdb_query(SIMPLE_GRAPH + THREE_WAY_JOIN, speed=1),
            duckdb_query(SIMPLE_GRAPH + BY_DEGREE, name="duckdb-by-degree"),
        ],
    ),
    Case(
        "triangles-memory",
        "the same, with memory sampled",
        EDGES,
        flowmr(flow),
        [duckdb_query(SIMPLE_GRAPH + THREE_WAY_JOIN, memory=1 / 3)],
    ),
]
