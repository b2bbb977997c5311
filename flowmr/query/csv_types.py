"""Type inference for the CSV tables of `flowmr sql`, which has no `types=`.

A column gets a type only if every one of its cells plainly has that type. Any other stays text.
"""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

from flowmr.io.database.quoting import quote_name, quote_text

# Most columns show in their first rows what they cannot be, and are spared a whole scan.
_SAMPLE_ROWS = 1000
_DATE = r"\d{4}-\d\d-\d\d"
# Text that a person would read as a number or a date. These only decide on a warning.
_LIKE_NUMBER = r"[-+−(\p{Sc}\p{Zs}]*\d+([.,'’\p{Zs}]\d{3})*([.,]\d+)?[-)%\p{Sc}\p{Zs}]*"
_LIKE_NUMBER += r"(\p{Zs}\pL{1,3})?"
_LIKE_DATE = r"(\d{1,4}[-/.]\d\d?[-/.]|\d\d?[- ]\pL{3,9}[- ]|\pL{3,9} \d\d?, )\d{2,4}"
_LIKE_DATE += r"([ T]\d\d?:\d\d(:\d\d)?( [AP]M)?)?"


class _SqlType(NamedTuple):
    name: str
    pattern: str


@dataclass(frozen=True)
class TypeInference:
    decimal: str = "."
    thousands: str | None = None
    # The columns that stay text, whatever they hold.
    text: frozenset[str] = frozenset()

    def select(self, connection: Any, table: str, columns: list[str], query: str) -> str:
        """SQL that casts a table of text to its inferred types. `query` is the user's query."""
        outputs = {column: f"nullif({quote_name(column)}, '')" for column in columns}
        left = [column for column in columns if column not in self.text]
        for kind in self._list_types():
            likely = self._find_columns_of_type(connection, _sample_sql(table), left, kind)
            for column, has_cells in self._find_columns_of_type(
                connection, table, list(likely), kind
            ).items():
                outputs[column] = self._cast_sql(column, kind) if has_cells else "NULL"
                left.remove(column)
        for column in left:
            if re.search(rf"(?<!\w){re.escape(column)}(?!\w)", query, re.IGNORECASE):
                self._warn_if_misleading(connection, table, column)
        listed = ", ".join(f"{value} AS {quote_name(column)}" for column, value in outputs.items())
        return f"SELECT {listed} FROM {table}"

    def _list_types(self) -> list[_SqlType]:
        """In the order tried. A leading zero or plus, or too many digits, keeps a cell as text."""
        point = re.escape(self.decimal)
        grouped = (
            rf"|[1-9]\d{{0,2}}({self._thousands_pattern()}\d{{3}}){{1,4}}" if self.thousands else ""
        )
        whole = rf"(0|[1-9]\d{{0,14}}{grouped})"
        return [
            _SqlType("BIGINT", rf"-?(0|[1-9]\d*{grouped})"),
            _SqlType("DOUBLE", rf"-?({whole}({point}\d+)?|{point}\d+)([eE][-+]?[0-2]?\d\d?)?"),
            _SqlType("DATE", _DATE),
            _SqlType("TIMESTAMP", _DATE + r"([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"),
        ]

    def _thousands_pattern(self) -> str:
        return r"\p{Zs}" if self.thousands == " " else rf"\x{{{ord(self.thousands or ','):x}}}"

    def _cast_sql(self, column: str, kind: _SqlType) -> str:
        cell = _cell_sql(column)
        if kind.name in ("BIGINT", "DOUBLE"):
            if self.thousands:
                cell = f"regexp_replace({cell}, {quote_text(self._thousands_pattern())}, '', 'g')"
            if self.decimal != ".":
                cell = f"replace({cell}, {quote_text(self.decimal)}, '.')"
        return f"try_cast({cell} AS {kind.name})"

    def _has_type_sql(self, column: str, kind: _SqlType) -> str:
        """SQL for whether a cell has this type. It is NULL for an empty cell."""
        test = (
            f"{_matches_sql(column, kind.pattern)} AND {self._cast_sql(column, kind)} IS NOT NULL"
        )
        return f"CASE WHEN {_cell_sql(column)} IS NOT NULL THEN {test} END"

    def _find_columns_of_type(
        self, connection: Any, rows: str, columns: list[str], kind: _SqlType
    ) -> dict[str, bool]:
        """The columns whose every cell has this type or is empty, and whether any is not empty."""
        if not columns:
            return {}
        tests = ", ".join(f"bool_and({self._has_type_sql(column, kind)})" for column in columns)
        verdicts = connection.execute(f"SELECT {tests} FROM {rows}").fetchall()[0]
        pairs = zip(columns, verdicts, strict=True)
        return {column: bool(verdict) for column, verdict in pairs if verdict is not False}

    def _warn_if_misleading(self, connection: Any, table: str, column: str) -> None:
        """Text that looks like numbers or dates would sort and compare wrongly, with no error."""
        _, number, _, moment = self._list_types()
        advice = {
            (number, _LIKE_NUMBER): "give --decimal or --thousands, or use try_cast in the query",
            (moment, _LIKE_DATE): "use strptime or try_cast in the query",
        }
        for (kind, pattern), remedy in advice.items():
            fraction = f"SELECT avg({_matches_sql(column, pattern)}::INT) FROM {_sample_sql(table)}"
            if (connection.execute(fraction).fetchall()[0][0] or 0) >= 0.5:
                has_type = self._has_type_sql(column, kind)
                example = f"SELECT {quote_name(column)} FROM {table} WHERE NOT {has_type} LIMIT 1"
                cell = connection.execute(example).fetchall()[0][0]
                warnings.warn(
                    f"column {column!r} holds {cell!r:.80}, so it is read, compared and sorted as "
                    f"text. If that is right, say so with --text. If not, {remedy}.",
                    RuntimeWarning,
                    stacklevel=1,
                )
                return


def _sample_sql(table: str) -> str:
    return f"(FROM {table} LIMIT {_SAMPLE_ROWS})"


def _cell_sql(column: str) -> str:
    return f"nullif(trim({quote_name(column)}), '')"


def _matches_sql(column: str, pattern: str) -> str:
    return f"regexp_full_match({_cell_sql(column)}, {quote_text(pattern)})"
