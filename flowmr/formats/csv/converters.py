"""`types=`: turning a column's cells into values."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, TypeAlias

from flowmr.batch import Records
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.compiler.native_function import NativeFunction, compile_native
from flowmr.compiler.result import order_with
from flowmr.errors import ConfigError, format_error
from flowmr.formats.csv.iso_dates import advise_on_spelling, find_iso_class, make_iso_parser
from flowmr.io.lines.bad_records import BadRecord
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.speculation import guard_calls
from flowmr.operators.context import Context
from flowmr.operators.records import take
from flowmr.structs import struct

Convert: TypeAlias = Callable[[str], Any]

# Fewer cells than this take less time in Python than compiling their converter would.
_MIN_NATIVE_CELLS = 1000


@struct(frozen=True)
class ColumnTypes:
    """The callables by column, frozen when `read_csv` is called."""

    columns: tuple[str, ...]
    functions: Function
    decimal: str
    thousands: str | None

    @classmethod
    def of(cls, types: Mapping[str, Convert], decimal: str, thousands: str | None) -> ColumnTypes:
        if not isinstance(types, Mapping) or not all(map(callable, types.values())):
            raise ConfigError(
                f'read_csv: types maps names to callables, as in {{"price": float}}, not {types!r}'
            )
        if any(function is bool for function in types.values()):
            raise ConfigError(
                'read_csv: bool would read "false" and "0" as True. Say what is true instead, '
                'as in types={"paid": lambda cell: cell == "true"}.'
            )
        frozen = Function.freeze(dict(types), Label.here("read_csv"))
        return cls(tuple(types), frozen, decimal, thousands)

    def load_converters(self, context: Context) -> dict[str, Converter]:
        if self not in context.shared:
            functions = self.functions.load().items()
            context.shared[self] = {n: Converter(n, fn, self, context) for n, fn in functions}
        converters: dict[str, Converter] = context.shared[self]
        return converters


class Converter:
    """One column's callable. For a numeric type, `decimal` and `thousands` are applied first."""

    def __init__(
        self, column: str, function: Convert, types: ColumnTypes, context: Context
    ) -> None:
        self._column, self._cells_seen = column, 0
        self._name = getattr(function, "__name__", "its function")
        self._iso_class = find_iso_class(function)
        self._function = make_iso_parser(function) if function is self._iso_class else function
        self._decimal, self._thousands = types.decimal, types.thousands
        self._numeric = isinstance(function, type) and issubclass(function, numbers.Number)
        is_builtin = self._numeric or self._iso_class or function is str
        self._call = self._function if is_builtin else guard_calls(function, context)
        self._min_native_cells = _MIN_NATIVE_CELLS if self._call is self._function else 0
        self._is_localized = self._numeric and (types.decimal, types.thousands) != (".", None)
        # A space between thousands is often a no-break space, or a narrow one.
        self._separator = (
            "[ \u00a0\u202f]" if types.thousands == " " else re.escape(types.thousands or "")
        )
        # Groups of two are how India writes its lakhs and crores.
        self._grouped = re.compile(
            rf"[+-]?[1-9]\d{{0,2}}(?:{self._separator}\d{{2,3}})*{self._separator}\d{{3}}"
        )
        # The type to ask the native reader for. It can parse only numbers with a decimal point.
        self.native_type: object = self._iso_class or function
        if types.decimal != "." and self._is_localized:
            self.native_type = str

    def __call__(self, cell: str) -> Any:
        if not cell or (self._numeric and cell.isspace()):
            return None
        return self._call(self._normalize_number(cell) if self._is_localized else cell)

    def convert_or_refuse(self, cell: str) -> Any:
        try:
            return self(cell)
        except Exception as error:
            raise BadRecord(self.explain_error(cell, error)) from error

    def convert_column(self, cells: Vector) -> Records:
        """The value of each cell. It raises what the callable does."""
        self._cells_seen += len(cells)
        native = self._native if self._cells_seen >= self._min_native_cells else None
        # What a converter counts is left to Python, which knows whether the rows are kept.
        if native is None or (result := native.map(cells)).increments:
            return list(map(self, cells.to_list()))
        if not (rows := result.fallback_rows):
            return result.values
        if 2 * len(rows) > len(cells):
            self._native = None
        rest = list(map(self, cells.take(rows).to_list()))
        if others := Vector.from_field(rest):
            both = Vector.concat_mixed([result.values, others])
            return both.take(order_with(rows, len(cells))).retype()
        return take(result.values.to_list() + rest, order_with(rows, len(cells)))

    def explain_error(self, cell: str, error: Exception) -> str:
        advice = "Mend the cell, or give this column a function that takes it"
        if self._numeric and re.fullmatch(r"\s*[+-]?\d[\d.,' \u00a0\u202f]*\d\s*", cell):
            if re.fullmatch(r"\s*[+-]?\d+\.\d+\s*", cell) and not self._is_localized:
                advice = 'Use float for fractions, or thousands="." with decimal=","'
            elif not cell.strip().isdigit():
                advice = 'Say how numbers are written, as in decimal="," or thousands=","'
        if self._iso_class:
            advice = advise_on_spelling(self._iso_class, cell)
        cause = f"{format_error(error):.300}"
        problem = f"{self._name} cannot read {cell!r:.200} in column {self._column!r}"
        return f"{problem} ({cause}). {advice}."

    @cached_property
    def _native(self) -> NativeFunction | None:
        """The callable, compiled. Numbers and ISO text come here only if the reader left them."""
        if self._numeric or self._iso_class:
            return None
        function = self._function
        native = compile_native(lambda cell: function(cell) if cell else None)
        return None if isinstance(native, NotCompilable) or native.obstacles else native

    def _normalize_number(self, cell: str) -> str:
        whole, point, fraction = cell.strip().partition(self._decimal)
        if self._thousands and self._grouped.fullmatch(whole):
            whole = re.sub(self._separator, "", whole)
        if "." in whole or (self._thousands and re.search(self._separator, whole + fraction)):
            raise ValueError(
                f"it does not fit decimal={self._decimal!r}, thousands={self._thousands!r}"
            )
        return f"{whole}.{fraction}" if point else whole
