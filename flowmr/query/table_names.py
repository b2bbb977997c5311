"""The names that a query has for its tables, by DuckDB's own parser."""

import json
from typing import Any

from flowmr.extras import require


def find_table_names(query: str) -> list[str]:
    """Those that have no schema and that WITH does not define. It finds them only in a SELECT."""
    names: dict[str, None] = {}
    defined: set[str] = set()

    def visit(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("type") == "BASE_TABLE" and not node.get("schema_name"):
            names[node["table_name"]] = None
        defined.update(entry["key"] for entry in node.get("cte_map", {}).get("map", ()))
        return node

    text = query.encode(errors="replace").decode()
    with require("duckdb", "sql").connect(config={"threads": 1}) as connection:
        [(tree,)] = connection.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
    json.loads(tree, object_hook=visit)
    return [name for name in names if name not in defined]
