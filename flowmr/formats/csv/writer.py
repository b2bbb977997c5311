"""CSV, quoted as RFC 4180 says, with line feeds between rows.

A schema is a tuple of the columns' names or, for rows that have none, their number.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from flowmr.batch import Records
from flowmr.errors import ConfigError, OutputError
from flowmr.formats.protocols import FileOutput
from flowmr.io.columns import check_known_columns, parse_column_names, to_columns
from flowmr.kernels._native import Vector, format_csv
from flowmr.operators.records import objects

CsvSchema: TypeAlias = tuple[str, ...] | int

# What makes a spreadsheet read a cell as a formula.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
# An encoded row, whose quoted cells may hold line feeds.
_ROW = rb'((?:[^"\n]++|"[^"]*+")*+)\n'


class CsvOutput(FileOutput):
    action = "write_csv"
    extension = ".csv"

    # `delimiter` has no default, because checkpoint format 1 has it in every fingerprint.
    def __init__(
        self, *, names: Iterable[str] | None = None, delimiter: str, escape_formulas: bool = False
    ) -> None:
        if not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n':
            raise ConfigError(
                f"delimiter must be one character, and no quote or line end, not {delimiter!r}"
            )
        self.schema = None if names is None else parse_column_names(names, "names")
        self.delimiter = delimiter
        self.escape_formulas = escape_formulas or False

    def arguments(self) -> dict[str, object]:
        return {
            "names": self.schema,
            "delimiter": self.delimiter,
            "escape_formulas": self.escape_formulas,
        }

    def encode(self, records: Records) -> tuple[CsvSchema, bytes]:
        names, columns = to_columns(records, self.schema)
        if not columns:
            return (), b'""\n' * len(records)
        return len(columns) if names is None else names, self._format_rows(columns)

    def merge_schema(self, known: CsvSchema, schema: CsvSchema) -> CsvSchema:
        if isinstance(known, int) or isinstance(schema, int):
            raise OutputError(
                f"the first record has {_describe(known)}, but a later one has "
                f"{_describe(schema)}. Give every record the same columns."
            )
        check_known_columns(schema, known)
        return known

    def conform(self, data: bytes, schema: tuple[str, ...], known: tuple[str, ...]) -> bytes:
        """Reorder encoded rows to match the output's columns. Cells keep their quotes."""
        separator = re.escape(self.delimiter)
        cells = re.findall(rf'((?:"[^"]*")+|[^{separator}\n]*)[{separator}\n]', data.decode())
        width = len(schema) or 1
        blank = [""] * (len(cells) // width)
        columns = [
            cells[schema.index(name) :: width] if name in schema else blank for name in known
        ]
        rows = self._join([["" if cell == '""' else cell for cell in each] for each in columns])
        return self._mark_empty_rows(rows, len(known))

    def format_header(self, known: CsvSchema | None) -> bytes:
        if known == ():
            raise OutputError("write_csv: the first record has no keys. Give names=.")
        return self._format_rows([[name] for name in known]) if isinstance(known, tuple) else b""

    def split_rows(self, data: bytes, count: int) -> list[bytes]:
        lines = super().split_rows(data, count)
        return lines if len(lines) == count else re.findall(_ROW, data)

    def format_in_python(self, columns: list[list[Any]]) -> bytes:
        """The rows of these columns, in Python. The kernel `format_csv` gives the same bytes."""
        return self._join(list(map(self._format_cells, columns)))

    def _format_rows(self, columns: Sequence[Records]) -> bytes:
        converted = (
            each if isinstance(each, Vector) else Vector.from_list(each) for each in columns
        )
        vectors = [vector for vector in converted if vector is not None]
        fits = len(vectors) == len(columns)
        data = format_csv(vectors, self.delimiter, self.escape_formulas) if fits else None
        return self._mark_empty_rows(
            data or self.format_in_python(list(map(objects, columns))), len(columns)
        )

    def _mark_empty_rows(self, data: bytes, width: int) -> bytes:
        """Readers skip a line of only delimiters, so its first cell is quoted."""
        empty = (self.delimiter * (width - 1) + "\n").encode()
        if not data.startswith(empty) and b"\n" + empty not in data:
            return data
        quoted_or_empty = re.compile(rb'("[^"]*")|^(?=%b)' % re.escape(empty), re.MULTILINE)
        return quoted_or_empty.sub(lambda match: match[1] or b'""', data)

    def _format_cells(self, values: list[Any]) -> list[str]:
        kinds = set(map(type, values))
        if kinds <= {int, float, bool}:
            cells = list(map(str, values))
        elif kinds == {str} and not self.escape_formulas:
            cells = values
        else:
            cells = list(map(self._format_cell, values))
        whole = "".join(cells)
        if not any(mark in whole for mark in self.delimiter + '"\r\n'):
            return cells
        needs_quotes = re.compile(f'[{re.escape(self.delimiter)}"\r\n]').search
        return [
            '"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells
        ]

    def _format_cell(self, value: object) -> str:
        if isinstance(value, str):
            text = str.__str__(value)
            return (
                "'" + text if self.escape_formulas and text.startswith(_FORMULA_PREFIXES) else text
            )
        if isinstance(value, Collection):
            raise OutputError(
                f"a cell cannot hold a {type(value).__name__}. "
                "Convert it to text, or use write_jsonl or write_parquet."
            )
        text = "" if value is None else str(value)
        is_number = hasattr(value, "__float__")
        return text if is_number or not self.escape_formulas else self._format_cell(text)

    def _join(self, columns: list[list[str]]) -> bytes:
        if len(columns) == 1:
            # Readers skip a blank line.
            columns = [[cell or '""' for cell in columns[0]]]
        rows = map(self.delimiter.join, zip(*columns, strict=True))
        try:
            return ("\n".join(rows) + "\n").encode()
        except UnicodeEncodeError:
            raise OutputError("it holds a lone surrogate, which UTF-8 cannot spell") from None


def _describe(schema: CsvSchema) -> str:
    return (
        f"{schema} unnamed values" if isinstance(schema, int) else f"the keys {list(schema)!r:.300}"
    )
