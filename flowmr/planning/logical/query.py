"""The node of `sql`. Its inputs are its tables."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from flowmr.config.options import Options
from flowmr.io.protocols import DirectTable
from flowmr.operators.calls.function import Label
from flowmr.planning.logical.nodes import Node, Read

if TYPE_CHECKING:
    from flowmr.query.session import Statement


class Query(Node):
    def __init__(self, label: Label, statement: Statement, tables: Mapping[str, Node]) -> None:
        call = ("sql", statement.text, statement.params, dict(statement.inference), list(tables))
        super().__init__(call, *tables.values())
        self.label: Label = label
        self.statement, self.tables = statement, dict(tables)
        self._require_bounded_input(label)
        self._set_traits(ordered=statement.has_order(), repeatable=False, pinned=False)

    def files_of(self, table: str) -> DirectTable | None:
        """The table as files for DuckDB to scan, if it is an untouched source that offers that."""
        node = self.tables[table]
        return node.source.as_sql_table() if isinstance(node, Read) else None

    def explain(self, options: Options) -> str:
        notes = [
            f"{table} is {'scanned directly' if self.files_of(table) else 'stored as Arrow'}"
            for table in self.tables
        ]
        text = " ".join(self.statement.text.split())
        return f"sql({text!r})  [{'; '.join(['DuckDB', *notes])}]"
