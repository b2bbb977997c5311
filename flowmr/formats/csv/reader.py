"""`read_csv`: its arguments, checked, and a parser for each file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from flowmr.errors import ConfigError, InputError
from flowmr.formats.csv.converters import ColumnTypes, Convert
from flowmr.formats.csv.header import CsvOptions, Header
from flowmr.formats.csv.parser import CsvParser
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.paths import PathArgument
from flowmr.io.lines.bad_records import BadRecordPolicy
from flowmr.io.lines.segments import LineFormat, LineParser
from flowmr.io.lines.source import LineSource
from flowmr.operators.calls.on_error import OnError
from flowmr.structs import struct


class CsvSource(LineSource):
    prunes_columns = True

    def __init__(
        self,
        paths: PathArgument,
        *,
        types: Mapping[str, Convert] | None = None,
        names: Sequence[str] | None = None,
        delimiter: str | None = None,
        quote: str | None = '"',
        comment: str | None = None,
        skip_rows: int = 0,
        decimal: str = ".",
        thousands: str | None = None,
        encoding: str = "utf-8-sig",
        on_error: OnError = "raise",
        with_path: bool = False,
        partitions: bool = False,
    ) -> None:
        self.on_error = on_error
        _check_dialect(delimiter, quote, comment)
        _check_numbers(skip_rows, decimal, thousands)
        columns = None if names is None else _check_names(names)
        options = CsvOptions(
            Encoding.of(encoding), columns, delimiter, quote, comment, skip_rows, decimal
        )
        bound = ColumnTypes.of({} if types is None else types, decimal, thousands)
        self._is_self_contained = bound.functions.is_self_contained
        super().__init__(
            "read_csv",
            paths,
            CsvInput(
                options.encoding,
                options,
                bound,
                BadRecordPolicy.of("read_csv", on_error),
                partitions,
            ),
            types={column: _CallableName(function) for column, function in types.items()}
            if types
            else None,
            names=columns and list(columns),
            delimiter=delimiter,
            quote=quote,
            comment=comment,
            skip_rows=skip_rows,
            decimal=decimal,
            thousands=thousands,
            encoding=encoding,
            on_error=on_error,
            with_path=with_path,
            partitions=partitions,
        )

    def is_small(self, max_bytes: int) -> bool:
        return self._is_self_contained and super().is_small(max_bytes)


@struct()
class CsvInput(LineFormat):
    encoding: Encoding
    options: CsvOptions
    types: ColumnTypes
    bad_records: BadRecordPolicy
    partitions: bool

    def read_header(self, stream: ByteStream) -> LineParser:
        header = self.options.read_header(stream)
        names = frozenset(header.names)
        if names and self.partitions:
            from flowmr.io.files.hive import parse_partition_path

            names = names.union(parse_partition_path(stream.file.name))
        for column in self.types.columns:
            if names and column not in names:
                raise InputError(
                    _explain_missing_column(column, header), stream.file.name, header.line
                )
        return CsvParser(header, self.encoding, self.types, self.bad_records)


class _CallableName:
    """A callable in the fingerprint. Unlike its `repr`, its name is the same in every run."""

    def __init__(self, function: Convert) -> None:
        self._name: str = getattr(function, "__qualname__", type(function).__qualname__)

    def __repr__(self) -> str:
        return self._name


def _explain_missing_column(column: str, header: Header) -> str:
    import difflib

    folded = {name.casefold(): name for name in header.names}
    if close := difflib.get_close_matches(str(column).casefold(), folded, n=1, cutoff=0.75):
        advice = f"Write it in types= as the file does: {folded[close[0]]!r}."
    else:
        advice = (
            "Mend types=. For a title above the header use skip_rows=, and for no header, names=."
        )
    return f"types names {column!r}, but the columns are {list(header.names)!r:.400}. {advice}"


def _check_names(names: Sequence[str]) -> tuple[str, ...]:
    columns = () if isinstance(names, str | set | frozenset) else tuple(names)
    if not columns or len({name for name in columns if isinstance(name, str)}) < len(columns):
        raise ConfigError(f"read_csv: names must be a list of different strings, not {names!r}")
    return columns


def _check_dialect(delimiter: object, quote: object, comment: object) -> None:
    if isinstance(delimiter, str) and delimiter[1:] == " " and delimiter[0] != " ":
        delimiter = delimiter[0]
    for argument, mark in ("delimiter", delimiter), ("quote", quote):
        single = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
        if mark is not None and (not single or mark in ("\r", "\n", "\0")):
            raise ConfigError(
                f"read_csv: {argument} must be one ASCII character or None, not {mark!r}. "
                "For any other way of splitting a line, use read_text and map."
            )
    delimiters = str(delimiter or ",;\t|")
    if quote is not None and str(quote) in delimiters:
        raise ConfigError(f"read_csv: {quote!r} cannot be both the quote and a delimiter")
    reserved = {"\r", "\n", quote, delimiter}
    if comment is not None and (
        not isinstance(comment, str) or not comment or reserved & {*comment}
    ):
        raise ConfigError(
            'read_csv: comment must be the text that begins a comment line, such as "#", with no '
            f"delimiter or quote in it, not {comment!r}"
        )


def _check_numbers(skip_rows: object, decimal: object, thousands: object) -> None:
    if not isinstance(skip_rows, int) or skip_rows < 0:
        raise ConfigError(f"read_csv: skip_rows must be a number of lines, not {skip_rows!r}")
    marks = [decimal] if thousands is None else [decimal, thousands]
    single = all(isinstance(mark, str) and len(mark) == 1 and not mark.isalnum() for mark in marks)
    if not single or decimal == thousands:
        raise ConfigError(
            "read_csv: decimal and thousands must be two different marks, as in "
            f'decimal=",", thousands=".", not {decimal!r} and {thousands!r}'
        )
