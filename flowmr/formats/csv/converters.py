"""`types=`: turning a column's cells into values."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from flowmr.errors import ConfigError, format_error
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context

Convert: TypeAlias = Callable[[str], Any]


@dataclass(frozen=True)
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
            context.shared[self] = {name: Converter(name, fn, self) for name, fn in functions}
        converters: dict[str, Converter] = context.shared[self]
        return converters


class Converter:
    """One column's callable. For a numeric type, `decimal` and `thousands` are applied first."""

    def __init__(self, column: str, function: Convert, types: ColumnTypes) -> None:
        self._column = column
        self._function = function
        self._decimal, self._thousands = types.decimal, types.thousands
        self._numeric = isinstance(function, type) and issubclass(function, numbers.Number)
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
        self.native_type: object = str if types.decimal != "." and self._is_localized else function

    def __call__(self, cell: str) -> Any:
        if not cell or (self._numeric and cell.isspace()):
            return None
        return self._function(self._normalize_number(cell) if self._is_localized else cell)

    def explain_error(self, cell: str, error: Exception) -> str:
        advice = "Mend the cell, or give this column a function that takes it"
        if self._numeric and re.fullmatch(r"\s*[+-]?\d[\d.,' \u00a0\u202f]*\d\s*", cell):
            if re.fullmatch(r"\s*[+-]?\d+\.\d+\s*", cell) and not self._is_localized:
                advice = 'Use float for fractions, or thousands="." with decimal=","'
            elif not cell.strip().isdigit():
                advice = 'Say how numbers are written, as in decimal="," or thousands=","'
        name = getattr(self._function, "__name__", "its function")
        cause = f"{format_error(error):.300}"
        return f"{name} cannot read {cell!r:.200} in column {self._column!r} ({cause}). {advice}."

    def _normalize_number(self, cell: str) -> str:
        whole, point, fraction = cell.strip().partition(self._decimal)
        if self._thousands and self._grouped.fullmatch(whole):
            whole = re.sub(self._separator, "", whole)
        if "." in whole or (self._thousands and re.search(self._separator, whole + fraction)):
            raise ValueError(
                f"it does not fit decimal={self._decimal!r}, thousands={self._thousands!r}"
            )
        return f"{whole}.{fraction}" if point else whole
