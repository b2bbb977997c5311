"""The sources that run SQL: over flows, and in a database."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from flowmr.api.flow import Flow
from flowmr.errors import ConfigError
from flowmr.extras import require
from flowmr.operators.calls.function import Label
from flowmr.planning.logical.query import Query


def sql(
    query: str, tables: Mapping[str, Flow[Any]], *, params: Sequence[Any] | Mapping[str, Any] = ()
) -> Flow[dict[str, Any]]:
    """The rows, as dicts, of a DuckDB query over flows of dicts. It needs `flowmr[sql]`.

    Args:
        tables: a flow for each name that the query uses.
        params: a list of values for `?`, or a dict of them for `$name`.

    >>> import flowmr as fm
    >>> sales = fm.from_iterable([{"city": "Oslo", "n": 2}, {"city": "Oslo", "n": 3}])
    >>> fm.sql("select city, sum(n) as n from sales group by city", {"sales": sales}).collect()
    [{'city': 'Oslo', 'n': 5}]
    """
    return make_query(Label.here("sql"), query, tables, params, {})


def make_query(
    label: Label,
    query: str,
    tables: Mapping[str, Flow[Any]],
    params: Sequence[Any] | Mapping[str, Any],
    inference: Mapping[str, Any],
    on_columns: Callable[[list[str]], None] | None = None,
) -> Flow[dict[str, Any]]:
    """`sql`, with type inference for the tables named in `inference`, whose cells are text."""
    from flowmr.io.database.connection import check_query
    from flowmr.query.session import Statement

    check_query("sql", query, params)
    _check_tables(tables)
    require("pyarrow", "sql")
    bound = copy.deepcopy(dict(params) if isinstance(params, Mapping) else list(params))
    nodes = {name: flow._node for name, flow in tables.items()}
    return Flow(Query(label, Statement(query, bound, inference, on_columns), nodes))


def read_database(
    connect: Callable[[], Any],
    query: str,
    *,
    params: Sequence[Any] | Mapping[str, Any] = (),
    partition_by: str | None = None,
) -> Flow[dict[str, Any]]:
    """The rows, as dicts, of a query in any database that has a DB-API driver.

    Args:
        connect: opens a new connection each time that it is called. flowmr closes them.
        params: the query's values, in the style of the driver.
        partition_by: an integer column. The workers read ranges of it, in no set order.

    >>> import flowmr as fm, sqlite3
    >>> connect = lambda: sqlite3.connect("shop.db")
    >>> fm.read_database(connect, "select ? + 1 as n", params=[41]).collect()
    [{'n': 42}]
    """
    from flowmr.io.database.source import DatabaseSource

    return Flow._read(DatabaseSource(connect, query, params, partition_by))


def _check_tables(tables: object) -> None:
    if not isinstance(tables, Mapping):
        raise ConfigError('sql: tables maps names to flows, as in {"visits": flow}')
    for name, flow in tables.items():
        if not isinstance(name, str) or not name or "\0" in name:
            raise ConfigError(f"sql: {name!r:.80} cannot be a table's name")
        if not isinstance(flow, Flow):
            maker = "from_arrow" if hasattr(flow, "__arrow_c_stream__") else "from_iterable"
            maker = "read_parquet, read_csv or read_jsonl" if isinstance(flow, str) else maker
            raise ConfigError(
                f"sql: table {name!r} must be a Flow, not a {type(flow).__name__}. Use {maker}."
            )
    if len({name.lower() for name in tables}) < len(tables):
        raise ConfigError(f"sql: SQL ignores case, so two of these are one name: {list(tables)}")
