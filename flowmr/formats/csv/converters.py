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
from flowmr.errors import ConfigError
from flowmr.formats.csv.iso_dates import find_iso_class, make_iso_parser
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.speculation import guard_calls
from flowmr.operators.context import Context
from flowmr.operators.records import take
from flowmr.structs import struct

Convert: TypeAlias = Callable[[str], Any]

# Fewer cells than this take less time in Python than compiling their converter would.
_MIN_NATIVE_CELLS = 1000
# Python reads the digits of every script, but only ASCII signs and points.
_TYPESET_MARKS = str.maketrans("\u2212\uff0d\uff0b\uff0e", "--+.")


@struct(frozen=True)
class ColumnTypes:
    """The callables by column, frozen when `read_csv` is called."""

    columns: tuple[str, ...]
    functions: Function
    decimal: str
    thousands: str | None
    # The columns of numbers, dates or times.
    value_columns: frozenset[str]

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
        valued = frozenset(n for n, fn in types.items() if _is_numeric(fn) or find_iso_class(fn))
        return cls(tuple(types), frozen, decimal, thousands, valued)

    def load_converters(self, context: Context) -> dict[str, Converter]:
        if self not in context.shared:
            functions = self.functions.load().items()
            context.shared[self] = {n: Converter(n, fn, self, context) for n, fn in functions}
        converters: dict[str, Converter] = context.shared[self]
        return converters


def _is_numeric(function: object) -> bool:
    return isinstance(function, type) and issubclass(function, numbers.Number)


class NumberMarks:
    """How numbers are written: `decimal` and `thousands`."""

    def __init__(self, decimal: str, thousands: str | None) -> None:
        self.decimal, self.thousands = decimal, thousands
        # A space between thousands is often a no-break space, or a narrow one.
        self._separator = "[ \u00a0\u202f]" if thousands == " " else re.escape(thousands or "")

    @cached_property
    def _grouped(self) -> re.Pattern[str]:
        # Groups of two are how India writes its lakhs and crores.
        mark = self._separator
        return re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}")

    def normalize(self, cell: str) -> str:
        """The number as Python writes it."""
        whole, point, fraction = cell.strip().partition(self.decimal)
        if self.thousands and self._grouped.fullmatch(whole):
            whole = re.sub(self._separator, "", whole)
        if "." in whole or (self.thousands and re.search(self._separator, whole + fraction)):
            raise ValueError(
                f"it does not fit decimal={self.decimal!r}, thousands={self.thousands!r}"
            )
        return f"{whole}.{fraction}" if point else whole


def _read_int(cell: str) -> int:
    """12.0 is how a column of ints is written after it has been floats. 12.000 may be 12000."""
    if "." in cell and (whole := re.fullmatch(r"(.*\d)\.(?:00?|0{4,})\s*", cell)):
        if abs(number := int(whole[1])) >= 1 << 53:
            raise ValueError("a number this large may have lost digits while it was a float")
        return number
    return int(cell)


class Converter:
    """One column's callable. For a numeric type, `decimal` and `thousands` are applied first."""

    def __init__(
        self, column: str, function: Convert, types: ColumnTypes, context: Context
    ) -> None:
        self.column, self.function, self._cells_seen = column, function, 0
        self.iso_class = find_iso_class(function)
        self._function = make_iso_parser(function) if function is self.iso_class else function
        if function is int:
            self._function = _read_int
        self.marks = NumberMarks(types.decimal, types.thousands)
        self.is_numeric = _is_numeric(function)
        is_builtin = self.is_numeric or self.iso_class or function is str
        self._call = self._function if is_builtin else guard_calls(function, context)
        self._min_native_cells = _MIN_NATIVE_CELLS if self._call is self._function else 0
        self._is_localized = self.is_numeric and (types.decimal, types.thousands) != (".", None)
        # The type to ask the native reader for. It can parse only numbers with a decimal point.
        self.native_type: object = self.iso_class or function
        if types.decimal != "." and self._is_localized:
            self.native_type = str

    def __call__(self, cell: str | None) -> Any:
        if not cell or (self.is_numeric and cell.isspace()):
            return None
        if self.is_numeric and not cell.isascii():
            cell = cell.translate(_TYPESET_MARKS)
        return self._call(self.marks.normalize(cell) if self._is_localized else cell)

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

    @cached_property
    def _native(self) -> NativeFunction | None:
        """The callable, compiled. Numbers and ISO text come here only if the reader left them."""
        if self.is_numeric or self.iso_class:
            return None
        function = self._function
        native = compile_native(lambda cell: function(cell) if cell else None)
        return None if isinstance(native, NotCompilable) or native.obstacles else native
