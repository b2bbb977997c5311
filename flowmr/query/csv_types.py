"""Types for the columns of a CSV table, which `flowmr sql` has no `types=` to ask for.

A column gets a type only if every one of its cells plainly has that type. Any other stays text.
"""

from __future__ import annotations

import re
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

from flowmr.io.database.quoting import literal, name

# Most columns show in their first rows what they cannot be, and are spared a whole scan.
_SAMPLE_ROWS = 1000
_DATE = r"\d{4}-\d\d-\d\d"
# What a person would take for a number, and for a date.
_LIKE_NUMBER = r"[-+−(\p{Sc}\p{Zs}]*\d+([.,'’\p{Zs}]\d{3})*([.,]\d+)?[-)%\p{Sc}\p{Zs}]*"
_LIKE_NUMBER += r"(\p{Zs}\pL{1,3})?"
_LIKE_DATE = r"(\d{1,4}[-/.]\d\d?[-/.]|\d\d?[- ]\pL{3,9}[- ]|\pL{3,9} \d\d?, )\d{2,4}"
_LIKE_DATE += r"([ T]\d\d?:\d\d(:\d\d)?( [AP]M)?)?"


class _Type(NamedTuple):
    name: str
    pattern: str


@dataclass(frozen=True)
class TypeInference:
    decimal: str = "."
    thousands: str | None = None
    # The columns that stay text, whatever they hold.
    text: frozenset[str] = frozenset()

    def select(self, connection: Any, table: str, columns: list[str], query: str) -> str:
        """The query that gives a table of text with its types. `query` is the user's."""
        outputs = {column: f"nullif({name(column)}, '')" for column in columns}
        left = [column for column in columns if column not in self.text]
        for kind in self._types():
            likely = self._fitting(connection, _sample(table), left, kind)
            for column, has_cells in self._fitting(connection, table, list(likely), kind).items():
                outputs[column] = self._cast(column, kind) if has_cells else "NULL"
                left.remove(column)
        for column in left:
            if re.search(rf"(?<!\w){re.escape(column)}(?!\w)", query, re.IGNORECASE):
                self._warn_if_misleading(connection, table, column)
        listed = ", ".join(f"{value} AS {name(column)}" for column, value in outputs.items())
        return f"SELECT {listed} FROM {table}"

    def _types(self) -> list[_Type]:
        """A leading zero or plus, or more digits than the type holds, marks a code."""
        point = re.escape(self.decimal)
        grouped = rf"|[1-9]\d{{0,2}}({self._mark()}\d{{3}}){{1,4}}" if self.thousands else ""
        whole = rf"(0|[1-9]\d{{0,14}}{grouped})"
        return [
            _Type("BIGINT", rf"-?(0|[1-9]\d*{grouped})"),
            _Type("DOUBLE", rf"-?({whole}({point}\d+)?|{point}\d+)([eE][-+]?[0-2]?\d\d?)?"),
            _Type("DATE", _DATE),
            _Type("TIMESTAMP", _DATE + r"([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"),
        ]

    def _mark(self) -> str:
        return r"\p{Zs}" if self.thousands == " " else rf"\x{{{ord(self.thousands or ','):x}}}"

    def _cast(self, column: str, kind: _Type) -> str:
        cell = _cell(column)
        if kind.name in ("BIGINT", "DOUBLE"):
            if self.thousands:
                cell = f"regexp_replace({cell}, {literal(self._mark())}, '', 'g')"
            if self.decimal != ".":
                cell = f"replace({cell}, {literal(self.decimal)}, '.')"
        return f"try_cast({cell} AS {kind.name})"

    def _fits(self, column: str, kind: _Type) -> str:
        """NULL for an empty cell."""
        test = f"{_matches(column, kind.pattern)} AND {self._cast(column, kind)} IS NOT NULL"
        return f"CASE WHEN {_cell(column)} IS NOT NULL THEN {test} END"

    def _fitting(
        self, connection: Any, rows: str, columns: list[str], kind: _Type
    ) -> dict[str, bool]:
        """The columns that no cell keeps from this type, and whether each has any cells."""
        if not columns:
            return {}
        tests = ", ".join(f"bool_and({self._fits(column, kind)})" for column in columns)
        verdicts = connection.execute(f"SELECT {tests} FROM {rows}").fetchall()[0]
        pairs = zip(columns, verdicts, strict=True)
        return {column: bool(verdict) for column, verdict in pairs if verdict is not False}

    def _warn_if_misleading(self, connection: Any, table: str, column: str) -> None:
        """Text that looks like numbers or dates would sort and compare wrongly, with no error."""
        _, number, _, moment = self._types()
        advice = {
            (number, _LIKE_NUMBER): "give --decimal or --thousands, or use try_cast in the query",
            (moment, _LIKE_DATE): "use strptime or try_cast in the query",
        }
        for (kind, likeness), remedy in advice.items():
            share = f"SELECT avg({_matches(column, likeness)}::INT) FROM {_sample(table)}"
            if (connection.execute(share).fetchall()[0][0] or 0) >= 0.5:
                misfit = f"SELECT {name(column)} FROM {table} WHERE NOT {self._fits(column, kind)}"
                cell = connection.execute(f"{misfit} LIMIT 1").fetchall()[0][0]
                warnings.warn(
                    f"column {column!r} holds {cell!r:.80}, so it is read, compared and sorted as "
                    f"text. If that is right, say so with --text. If not, {remedy}.",
                    RuntimeWarning,
                    stacklevel=1,
                )
                return


def _sample(table: str) -> str:
    return f"(FROM {table} LIMIT {_SAMPLE_ROWS})"


def _cell(column: str) -> str:
    return f"nullif(trim({name(column)}), '')"


def _matches(column: str, pattern: str) -> str:
    return f"regexp_full_match({_cell(column)}, {literal(pattern)})"
