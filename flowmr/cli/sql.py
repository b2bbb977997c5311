"""`flowmr sql`: a query over files, printed or written."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from flowmr.api.flow import Flow
from flowmr.api.iterable_source import from_iterable
from flowmr.api.sql_sources import make_query
from flowmr.cli.flags import add_flags, apply_flags
from flowmr.cli.result_table import format_table
from flowmr.errors import ConfigError, InputError
from flowmr.formats.protocols import FileFormat, TextOptions
from flowmr.formats.registry import FORMATS, detect_format, find_format
from flowmr.io.files.compression import remove_archive_suffix
from flowmr.io.files.filesystems import is_url
from flowmr.io.files.input_file import STDIN
from flowmr.io.files.paths import Paths
from flowmr.operators.calls.function import Label
from flowmr.query.csv_types import TypeInference
from flowmr.query.names import find_table_names

# A reader's advice names arguments of Python's, such as "use skip_rows=2".
_ADVISED_ARGUMENT = re.compile(
    r"\b(delimiter|names|skip_rows|comment|decimal|thousands|encoding"
    r"|quote|escape|pad|null_values|errors|on_error|storage_options)="
)


def main(arguments: list[str]) -> int:
    parser = _parser()
    parsed = parser.parse_args(arguments)
    # --table takes every word that follows it, including a query that comes last.
    if parsed.query is None and len(parsed.table) > 1:
        parsed.query = parsed.table.pop()
    if parsed.query is None:
        parser.error("a query is required")
    apply_flags(parsed)

    paths = _paths_by_table(parsed.table)
    paths |= {name: [name] for name in _find_paths(parsed.query) if name not in paths}
    formats = {name: _choose_input_format(paths[name], parsed.input_format) for name in paths}
    options = _parse_text_options(parsed)
    tables = {name: Flow._read(formats[name].make_source(paths[name], options)) for name in paths}
    inference = TypeInference(parsed.decimal, parsed.thousands, frozenset(parsed.text))
    typed = {name: inference for name in paths if formats[name].text_cells}
    # Known once the query has begun.
    columns: list[str] = []

    def save_columns(names: list[str]) -> None:
        columns[:] = names

    rows = make_query(Label("sql"), parsed.query, tables, (), typed, save_columns)

    def show_warning(message: Warning | str, *_: object) -> None:
        advice = _explain_arguments(str(message), parsed)
        print(f"warning: {message}", *advice, sep="\n  ", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show_warning  # type: ignore[assignment]
        try:
            _write(rows, columns, parsed.output, parsed.format)
        except InputError as error:
            raise InputError("\n  ".join([str(error), *_explain_advice(error, parsed)])) from error
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flowmr sql",
        usage="flowmr sql QUERY [--table NAME=PATH...] [--output PATH] [options]",
        description="Run a DuckDB query over CSV, JSON and Parquet files. "
        "The rows are shown as a table on a terminal, and as CSV in a pipe.",
    )
    add, formats = parser.add_argument, [each.name for each in FORMATS]
    add("query", metavar="QUERY", nargs="?", help="one statement that gives rows")
    help_text = "a file, glob, directory or URL, or - for standard input"
    add("--table", metavar="NAME=PATH", nargs="+", action="extend", default=[], help=help_text)
    add("--output", metavar="PATH", default=STDIN, help="a file, or a directory that ends in /")
    add("--format", choices=(*formats, "table"), help="of the output (default: by its suffix)")
    inputs = [name for each in FORMATS for name in (each.name, *each.other_input_names)]
    add("--input-format", choices=inputs, help="of the tables whose suffix does not say")

    add = parser.add_argument_group("reading CSV, as in read_csv").add_argument
    help_text = "keep a column as text, even if its cells are numbers or dates"
    add("--text", metavar="COLUMN", action="append", default=[], help=help_text)
    add("--delimiter", metavar="CHARACTER", help="default: whichever of , ; tab and | fits")
    add("--names", metavar="A,B,...", help="the columns of files that have no header")
    add("--skip-rows", metavar="N", type=int, default=0, help="lines above the header")
    add("--comment", metavar="TEXT", help="what a line to pass over begins with")
    add("--decimal", metavar="MARK", default=".", help="the mark before a number's fraction")
    add("--thousands", metavar="MARK", help="the mark between a number's groups of digits")
    add("--encoding", metavar="NAME", default="utf-8-sig", help="of JSON too")
    add_flags(parser)
    return parser


def _paths_by_table(words: list[str]) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for word in words:
        name, _, path = word.partition("=")
        if not name or not path:
            raise ConfigError(f"--table takes NAME=PATH, as in visits=visits.csv, not {word!r}")
        paths.setdefault(name, []).append(path)
    return paths


def _find_paths(query: str) -> list[str]:
    """The tables that the query names by a path. Not by a URL, which may hold a password."""
    if "'" not in query and '"' not in query:
        return []
    return [
        name
        for name in find_table_names(query)
        if not is_url(name)
        and (detect_format(name) or "/" in name or ("." in name and os.path.exists(name)))
    ]


def _explain_advice(error: InputError, parsed: argparse.Namespace) -> Iterator[str]:
    """What to type in a shell, for each reader or argument that the error advises."""
    if "JSON, not CSV" in str(error) and error.path:
        remedy = (
            "rename it to end in .json"
            if detect_format(error.path)
            else "give --input-format jsonl"
        )
        yield f"In flowmr sql, {remedy}."
    yield from _explain_arguments(str(error), parsed)


def _explain_arguments(message: str, parsed: argparse.Namespace) -> Iterator[str]:
    advised = dict.fromkeys(_ADVISED_ARGUMENT.findall(message))
    for argument in advised:
        if argument in parsed:
            flag = f"--{argument.replace('_', '-')}{' a,b,c' * (argument == 'names')}"
            yield f"In flowmr sql, {argument}= is the flag {flag}."
    if others := [f"{argument}=" for argument in advised if argument not in parsed]:
        yield (
            f"No flag gives {' or '.join(others)}, so read the file in Python, and query that flow "
            'with fm.sql("SELECT * FROM t", {"t": flow}).'
        )
    if ".filter(" in message:
        yield "In flowmr sql, use WHERE in place of filter."


def _choose_input_format(paths: list[str], default: str | None) -> FileFormat:
    """The one format of a table's files. A pipe, or no file at all, is taken to be CSV."""
    csv = find_format("csv")
    assert csv
    found: dict[FileFormat, str] = {}
    for file in Paths.of(paths).expand():
        named = detect_format(remove_archive_suffix(file.name))
        format = named or find_format(default) or (csv if file.pipe else None)
        if format is None:
            raise ConfigError(
                f"the name of {file.name} does not say what it holds. Give --input-format, "
                "or choose other files with a glob."
            )
        found.setdefault(format, file.name)
    if len(found) > 1:
        raise ConfigError(
            f"one table cannot mix formats, as {' and '.join(found.values())} do. "
            "Choose its files with a glob."
        )
    return next(iter(found), csv)


def _parse_text_options(parsed: argparse.Namespace) -> TextOptions:
    return TextOptions(
        names=parsed.names and parsed.names.split(","),
        delimiter="\t" if parsed.delimiter == r"\t" else parsed.delimiter,
        comment=parsed.comment,
        skip_rows=parsed.skip_rows,
        decimal=parsed.decimal,
        thousands=parsed.thousands,
        encoding=parsed.encoding,
    )


def _write(rows: Flow[dict[str, Any]], columns: list[str], path: str, name: str | None) -> None:
    if path == STDIN:
        name = name or ("table" if sys.stdout.isatty() else "csv")
    if name == "table" and path == STDIN:
        sys.stdout.writelines(f"{line}\n" for line in format_table(rows))
        return
    format = find_format(name) if name else detect_format(path)
    if format is None:
        *others, last = (each.name for each in FORMATS)
        raise ConfigError(f"to write {path}, give --format {', '.join(others)} or {last}")
    if format.text_cells:
        rows = rows.map(_nested_to_json)
    count = rows._write(format.make_output(path), path)
    # A writer learns its columns from the first row. With no row, it runs again and is told them.
    if not count and columns and (output := format.make_empty_output(path, columns)):
        from_iterable(())._write(output, path)


def _nested_to_json(row: dict[str, Any]) -> dict[str, Any]:
    """Lists and structs as JSON, for a format whose cells are text."""
    for name, value in row.items():
        if isinstance(value, list | dict):
            row[name] = json.dumps(value, ensure_ascii=False, default=str)
    return row
