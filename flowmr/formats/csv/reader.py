"""`read_csv`: its arguments, checked, and a parser for each file."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import cast

from flowmr.errors import ConfigError, InputError
from flowmr.formats.csv.converters import ColumnTypes, Convert
from flowmr.formats.csv.header import CsvOptions, Header
from flowmr.formats.csv.parser import CsvParser
from flowmr.formats.csv.sniffing.names import respell
from flowmr.formats.csv.sniffing.sniffer import read_header
from flowmr.io.files.byte_stream import ByteStream, is_splittable
from flowmr.io.files.charset import Encoding
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.paths import PathArgument
from flowmr.io.lines.bad_records import BadRecordPolicy
from flowmr.io.lines.boundaries import RangeSplitter
from flowmr.io.lines.segments import BOM, LineFormat, LineParser
from flowmr.io.lines.source import LineSource
from flowmr.io.lines.stream_reader import read_in_order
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
        null_values: str | Iterable[str] = (),
        escape: str | None = None,
        pad: bool = False,
        encoding: str = "utf-8-sig",
        on_error: OnError = "raise",
        with_path: bool = False,
        partitions: bool = False,
    ) -> None:
        self.on_error = on_error
        # Spark and DuckDB say "quotes are doubled" by giving the quote as the escape.
        escape = None if escape == quote else escape
        _check_dialect(delimiter, quote, escape, comment)
        if not isinstance(pad, bool):
            raise ConfigError(f"read_csv: pad must be True or False, not {pad!r}")
        _check_numbers(skip_rows, decimal, thousands)
        columns = None if names is None else _check_names(names)
        nulls = _check_null_values(null_values)
        bound = ColumnTypes.of({} if types is None else types, decimal, thousands)
        options = CsvOptions(
            Encoding.of(encoding),
            columns,
            delimiter,
            quote,
            comment,
            skip_rows,
            decimal,
            escape,
            pad,
            # No writer escapes a letter N, so this can only be a database's NULL.
            (*nulls, "\\N") if escape == "\\" and "\\N" not in nulls else nulls,
            bound.columns,
        )
        self.functions = (bound.functions,)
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
            null_values=nulls,
            escape=escape,
            pad=pad,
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
    # Of several files, the first one's name and columns.
    first: tuple[str, tuple[str, ...]] | None = None

    def for_files(self, files: list[InputFile]) -> LineFormat:
        first = next((file for file in files if file.size), None)
        if len(files) < 2 or self.options.names or not first or first.streamed:
            return self
        # A fault in this file is reported when its rows are read.
        with suppress(InputError):
            names = self._read_names(first)
            return replace(self, first=(first.name, names)) if names else self
        return self

    def read_header(self, stream: ByteStream) -> LineParser:
        header = read_header(stream, self.options)
        if not self.options.names:
            header = self._match_spellings(header)
        names = frozenset(header.names)
        if names and self.partitions:
            from flowmr.io.files.hive import parse_partition_path

            names = names.union(parse_partition_path(stream.file.name))
        for column in self.types.columns:
            if names and column not in names:
                from flowmr.formats.csv.advice import explain_missing_column

                message = explain_missing_column(column, header, stream.file.name)
                raise InputError(message, stream.file.name, header.line)
        return CsvParser(header, self.options, self.types, self.bad_records, self._doubt(header))

    def _doubt(self, header: Header) -> str:
        """A warning about a header that can be read, but may not be what the user expects."""
        names = header.names
        if self.first and names and {*names} != {*self.first[1]}:
            from flowmr.formats.csv.advice import explain_other_header

            if doubt := explain_other_header(names, *self.first):
                return doubt
        if header.text.startswith(BOM):
            return 'it begins with UTF-8\'s byte-order mark, so it needs encoding="utf-8-sig".'
        if header.text and any(name[:1].isdigit() for name in names):
            from flowmr.formats.csv.sniffing.titles import is_like_rows

            if is_like_rows(names, header.sample_rows()):
                return (
                    "this line looks like a row, but is read as the header. If the file has no "
                    "header, give names=; if it has, give names= with "
                    f"skip_rows={header.first_line - 1}."
                )
        return ""

    def _read_names(self, file: InputFile) -> tuple[str, ...]:
        if is_splittable(file, self.encoding):
            return cast(CsvParser, RangeSplitter(file, self, 0).parser).header.names
        with closing(read_in_order(file, self, 0, None)) as texts:
            parsers = (cast(CsvParser, text.segments.parser) for text in texts)
            return next((parser.header.names for parser in parsers), ())

    def _match_spellings(self, header: Header) -> Header:
        """A file that spells a name otherwise than `types` takes the first file's spellings too."""
        names = respell(header.names, self.types.columns)
        if names == header.names:
            return header
        return replace(header, names=respell(names, self.first[1]) if self.first else names)


class _CallableName:
    """A callable in the fingerprint. Unlike its `repr`, its name is the same in every run."""

    def __init__(self, function: Convert) -> None:
        self._name: str = getattr(function, "__qualname__", type(function).__qualname__)

    def __repr__(self) -> str:
        return self._name


def _check_null_values(given: str | Iterable[str] | None) -> tuple[str, ...]:
    """In one order, whatever order they came in, since they are part of the fingerprint."""
    listed = [given] if isinstance(given, str) else [] if given is None else given
    if isinstance(listed, Iterable) and not isinstance(listed, Mapping):
        spellings = list(listed)
        if all(isinstance(each, str) for each in spellings):
            return tuple(sorted({*spellings}))
    raise ConfigError(
        "read_csv: null_values must be the texts that mean None in any column, as in "
        f'["NA", "-999"], not {given!r}'
    )


def _check_names(names: Sequence[str]) -> tuple[str, ...]:
    columns = () if isinstance(names, str | set | frozenset) else tuple(names)
    if not columns or len({name for name in columns if isinstance(name, str)}) < len(columns):
        raise ConfigError(f"read_csv: names must be a list of different strings, not {names!r}")
    return columns


def _check_dialect(delimiter: object, quote: object, escape: object, comment: object) -> None:
    if isinstance(delimiter, str) and delimiter[1:] == " " and delimiter[0] != " ":
        delimiter = delimiter[0]
    for argument, mark in ("delimiter", delimiter), ("quote", quote), ("escape", escape):
        single = isinstance(mark, str) and len(mark) == 1 and mark.isascii()
        if mark is not None and (not single or mark in ("\r", "\n", "\0")):
            raise ConfigError(
                f"read_csv: {argument} must be one ASCII character or None, not {mark!r}. "
                "For any other way of splitting a line, use read_text and map."
            )
    delimiters = str(delimiter or ",;\t|")
    for argument, mark in ("quote", quote), ("escape", escape):
        if mark is not None and str(mark) in delimiters:
            raise ConfigError(f"read_csv: {mark!r} cannot be both the {argument} and a delimiter")
    if escape == " ":
        raise ConfigError('read_csv: escape cannot be a space. Most files use "\\\\".')
    reserved = {"\r", "\n", quote, escape, delimiter}
    if comment is not None and (
        not isinstance(comment, str) or not comment or reserved & {*comment}
    ):
        raise ConfigError(
            'read_csv: comment must be the text that begins a comment line, such as "#", with no '
            f"delimiter, quote or escape in it, not {comment!r}"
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
