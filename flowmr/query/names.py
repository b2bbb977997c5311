"""The tables and columns that a query names, by DuckDB's own parser."""

import json
from collections.abc import Callable
from typing import Any

from flowmr.extras import require

# The nodes that can read a column without naming it. A bare `FROM t` has a STAR.
_READS_UNNAMED = ("STAR", "POSITIONAL_REFERENCE", "TABLE_FUNCTION", "PIVOT", "SHOW_REF")


def find_table_names(query: str) -> list[str]:
    """Those that have no schema and that WITH does not define. It finds them only in a SELECT."""
    with require("duckdb", "sql").connect(config={"threads": 1}) as connection:
        nodes = _parse(connection, query)
    defined = {entry["key"] for node in nodes for entry in node.get("cte_map", {}).get("map", ())}
    names = (node["table_name"] for node in _list_tables(nodes) if not node.get("schema_name"))
    return [name for name in dict.fromkeys(names) if name not in defined]


def make_column_test(connection: Any, query: str) -> Callable[[str], bool]:
    """A function that is false only for the names of columns that the query cannot read."""
    nodes = _parse(connection, query)
    tables = _list_tables(nodes)
    paths = [node.get("column_names") or node.get("using_columns") or () for node in nodes]
    named = {name.lower() for path in paths for name in path}
    # A table's name alone stands for its whole row.
    whole_rows = {table[key].lower() for table in tables for key in ("table_name", "alias")}
    reads_all = (
        not nodes
        or any(path[-1].lower() in whole_rows for path in paths if path)
        or any(table["column_name_alias"] for table in tables)
        or any(n.get("type") in _READS_UNNAMED or n.get("ref_type") == "NATURAL" for n in nodes)
    )
    return lambda name: reads_all or name.lower() in named


def _parse(connection: Any, query: str) -> list[dict[str, Any]]:
    """Every node of the syntax tree. It is empty if this is no SELECT, or nests too deeply."""
    text = query.encode(errors="replace").decode()
    [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
    nodes: list[dict[str, Any]] = []

    def visit(node: dict[str, Any]) -> dict[str, Any]:
        nodes.append(node)
        return node

    try:
        return [] if json.loads(tree, object_hook=visit)["error"] else nodes
    except RecursionError:
        return []


def _list_tables(nodes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [node for node in nodes if node.get("type") == "BASE_TABLE"]
