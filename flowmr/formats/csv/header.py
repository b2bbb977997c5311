"""How a CSV file is laid out: what `read_csv` was told, and what the first rows showed."""

from __future__ import annotations

import warnings

from flowmr.errors import format_location
from flowmr.formats.csv.dialect import CsvRow, Dialect
from flowmr.io.files.charset import Encoding
from flowmr.operators.context import Context
from flowmr.structs import struct


@struct(frozen=True)
class Header:
    dialect: Dialect
    names: tuple[str, ...]
    # The cells in a row. Any beyond `names` are empty, and come from a trailing delimiter.
    width: int
    newline: bytes = b"\n"
    # The line numbers of the header and of the first row.
    line: int = 1
    first_line: int = 1
    # The header's line without its end, if it is one line of the file; and the first rows.
    text: bytes = b""
    sample: bytes = b""
    # For the error about a row that does not fit, if a later line may be the true header.
    title_advice: str = ""

    def sample_rows(self) -> list[CsvRow]:
        return list(self.dialect.split_rows(self.sample.decode("latin-1")))


@struct(frozen=True)
class CsvOptions:
    """The arguments of `read_csv` that say how a file is laid out."""

    encoding: Encoding
    names: tuple[str, ...] | None
    delimiter: str | None
    quote: str | None
    comment: str | None
    skip_rows: int
    decimal: str
    escape: str | None = None
    pad: bool = False
    null_values: tuple[str, ...] = ()
    # The columns that `types` names.
    typed: tuple[str, ...] = ()


def warn_once(context: Context, key: object, path: str, line: int, message: str) -> None:
    if (warn_once, key) not in context.shared:
        context.shared[warn_once, key] = True
        warnings.warn(f"{format_location(path, line)}: {message}", RuntimeWarning, stacklevel=1)
