"""CSV, quoted as RFC 4180 says, with line feeds between rows.

A shape is a tuple of the columns' names or, for rows that have none, their number.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from flowmr.batch import Records
from flowmr.errors import ConfigError, OutputError
from flowmr.formats.protocols import FileOutput
from flowmr.io.columns import check_known, columns_of, parse_column_names
from flowmr.kernels._native import Vector, format_csv
from flowmr.operators.records import objects

Shape: TypeAlias = tuple[str, ...] | int

# What makes a spreadsheet read a cell as a formula.
_FORMULA_MARKS = ("=", "+", "-", "@", "\t", "\r")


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
        self.shape = None if names is None else parse_column_names(names, "names")
        self.delimiter = delimiter
        self.escape_formulas = escape_formulas or False

    def arguments(self) -> dict[str, object]:
        return {
            "names": self.shape,
            "delimiter": self.delimiter,
            "escape_formulas": self.escape_formulas,
        }

    def encode(self, records: Records) -> tuple[Shape, bytes]:
        names, columns = columns_of(records, self.shape)
        if not columns:
            return (), b'""\n' * len(records)
        return len(columns) if names is None else names, self._rows(columns)

    def settle(self, known: Shape, shape: Shape) -> Shape:
        if isinstance(known, int) or isinstance(shape, int):
            raise OutputError(
                f"the first record has {_describe(known)}, but a later one has {_describe(shape)}. "
                "Give every record the same columns."
            )
        check_known(shape, known)
        return known

    def conform(self, data: bytes, shape: tuple[str, ...], known: tuple[str, ...]) -> bytes:
        """Move the cells to their columns. They are quoted already, and stay so."""
        separator = re.escape(self.delimiter)
        cells = re.findall(rf'((?:"[^"]*")+|[^{separator}\n]*)[{separator}\n]', data.decode())
        width = len(shape) or 1
        blank = [""] * (len(cells) // width)
        columns = [cells[shape.index(name) :: width] if name in shape else blank for name in known]
        rows = self._join([["" if cell == '""' else cell for cell in each] for each in columns])
        return self._mark_empty_rows(rows, len(known))

    def header(self, known: Shape | None) -> bytes:
        if known == ():
            raise OutputError("write_csv: the first record has no keys. Give names=.")
        return self._rows([[name] for name in known]) if isinstance(known, tuple) else b""

    def spell(self, columns: list[list[Any]]) -> bytes:
        """The rows of these columns. `format_csv` is a shortcut to the same bytes."""
        return self._join(list(map(self._cells, columns)))

    def _rows(self, columns: Sequence[Records]) -> bytes:
        converted = (
            each if isinstance(each, Vector) else Vector.from_list(each) for each in columns
        )
        vectors = [vector for vector in converted if vector is not None]
        fits = len(vectors) == len(columns)
        data = format_csv(vectors, self.delimiter, self.escape_formulas) if fits else None
        return self._mark_empty_rows(data or self.spell(list(map(objects, columns))), len(columns))

    def _mark_empty_rows(self, data: bytes, width: int) -> bytes:
        """Readers pass over a line of only delimiters, so its first cell is quoted."""
        empty = (self.delimiter * (width - 1) + "\n").encode()
        if not data.startswith(empty) and b"\n" + empty not in data:
            return data
        quoted_or_empty = re.compile(rb'("[^"]*")|^(?=%b)' % re.escape(empty), re.MULTILINE)
        return quoted_or_empty.sub(lambda match: match[1] or b'""', data)

    def _cells(self, values: list[Any]) -> list[str]:
        kinds = set(map(type, values))
        if kinds <= {int, float, bool}:
            cells = list(map(str, values))
        elif kinds == {str} and not self.escape_formulas:
            cells = values
        else:
            cells = list(map(self._text, values))
        whole = "".join(cells)
        if not any(mark in whole for mark in self.delimiter + '"\r\n'):
            return cells
        needs_quotes = re.compile(f'[{re.escape(self.delimiter)}"\r\n]').search
        return [
            '"' + cell.replace('"', '""') + '"' if needs_quotes(cell) else cell for cell in cells
        ]

    def _text(self, value: object) -> str:
        if isinstance(value, str):
            text = str.__str__(value)
            return "'" + text if self.escape_formulas and text.startswith(_FORMULA_MARKS) else text
        if isinstance(value, Collection):
            raise OutputError(
                f"a cell cannot hold a {type(value).__name__}. "
                "Convert it to text, or use write_jsonl or write_parquet."
            )
        text = "" if value is None else str(value)
        is_number = hasattr(value, "__float__")
        return text if is_number or not self.escape_formulas else self._text(text)

    def _join(self, columns: list[list[str]]) -> bytes:
        if len(columns) == 1:
            # Readers pass over a blank line.
            columns = [[cell or '""' for cell in columns[0]]]
        rows = map(self.delimiter.join, zip(*columns, strict=True))
        try:
            return ("\n".join(rows) + "\n").encode()
        except UnicodeEncodeError:
            raise OutputError("it holds a lone surrogate, which UTF-8 cannot spell") from None


def _describe(shape: Shape) -> str:
    return f"{shape} unnamed values" if isinstance(shape, int) else f"the keys {list(shape)!r:.300}"
