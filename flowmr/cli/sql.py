"""`flowmr sql`: a query over files, printed or written."""

from __future__ import annotations

import argparse
import json
import os
import sys
import warnings
from typing import Any

from flowmr.api.file_sources import read_csv, read_jsonl
from flowmr.api.flow import Flow, from_iterable
from flowmr.api.sql_sources import query_over
from flowmr.api.table_sources import read_parquet
from flowmr.cli.flags import add_flags, apply_flags
from flowmr.cli.result_table import format_table
from flowmr.errors import ConfigError
from flowmr.extras import require
from flowmr.io.files.compression import detect_compression
from flowmr.io.files.paths import STDIN, Paths
from flowmr.operators.calls.function import Label
from flowmr.query.csv_types import TypeInference

_FORMATS = {".csv": "csv", ".tsv": "csv", ".parquet": "parquet", ".pq": "parquet"}
_FORMATS |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_CHOICES = ("csv", "jsonl", "parquet")


def main(arguments: list[str]) -> int:
    parser = _parser()
    parsed = parser.parse_args(arguments)
    # --table takes every word that follows it, a query that comes last among them.
    if parsed.query is None and len(parsed.table) > 1:
        parsed.query = parsed.table.pop()
    if parsed.query is None:
        parser.error("a query is required")
    apply_flags(parsed)

    paths = _paths_by_table(parsed.table)
    formats = {name: _input_format(each, parsed.input_format) for name, each in paths.items()}
    tables = {name: _read(paths[name], formats[name], parsed) for name in paths}
    cells = TypeInference(parsed.decimal, parsed.thousands, frozenset(parsed.text))
    typed = {name: cells for name in paths if formats[name] == "csv"}
    # Known once the query has begun.
    columns: list[str] = []

    def note_columns(names: list[str]) -> None:
        columns[:] = names

    rows = query_over(Label("sql"), parsed.query, tables, (), typed, note_columns)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"warning: {message}", file=sys.stderr)
        _write(rows, columns, parsed.output, parsed.format)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flowmr sql",
        usage="flowmr sql QUERY --table NAME=PATH... [--output PATH] [options]",
        description="Run a DuckDB query over CSV, JSON Lines and Parquet files. "
        "The rows are shown as a table on a terminal, and as CSV in a pipe.",
    )
    add = parser.add_argument
    add("query", metavar="QUERY", nargs="?", help="one statement that gives rows")
    help_text = "a file, glob, directory or URL, or - for standard input"
    add("--table", metavar="NAME=PATH", nargs="+", action="extend", default=[], help=help_text)
    add("--output", metavar="PATH", default=STDIN, help="a file, or a directory that ends in /")
    add("--format", choices=(*_CHOICES, "table"), help="of the output (default: by its suffix)")
    add("--input-format", choices=_CHOICES, help="of the tables whose suffix does not say")

    add = parser.add_argument_group("reading CSV, as in read_csv").add_argument
    help_text = "keep a column as text, even if its cells are numbers or dates"
    add("--text", metavar="COLUMN", action="append", default=[], help=help_text)
    add("--delimiter", metavar="CHARACTER", help="default: whichever of , ; tab and | fits")
    add("--names", metavar="A,B,...", help="the columns of files that have no header")
    add("--skip-rows", metavar="N", type=int, default=0, help="lines above the header")
    add("--comment", metavar="TEXT", help="what a line to pass over begins with")
    add("--decimal", metavar="MARK", default=".", help="the mark before a number's fraction")
    add("--thousands", metavar="MARK", help="the mark between a number's groups of digits")
    add("--encoding", metavar="NAME", default="utf-8-sig", help="of JSON Lines too")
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


def _suffix(path: str) -> str:
    path = path.rstrip("/").lower()
    return os.path.splitext(path.removesuffix(detect_compression(path)))[1]


def _input_format(paths: list[str], default: str | None) -> str:
    found: dict[str, str] = {}
    for file in Paths.of(paths).expand():
        kind = _FORMATS.get(_suffix(file.name), default or ("csv" if file.pipe else None))
        if kind is None:
            raise ConfigError(
                f"the name of {file.name} does not say what it holds. Give --input-format, "
                "or choose other files with a glob."
            )
        found.setdefault(kind, file.name)
    if len(found) > 1:
        raise ConfigError(
            f"one table cannot mix formats, as {' and '.join(found.values())} do. "
            "Choose its files with a glob."
        )
    return next(iter(found), "csv")


def _read(paths: list[str], kind: str, parsed: argparse.Namespace) -> Flow[Any]:
    if kind == "parquet":
        return read_parquet(paths)
    if kind == "jsonl":
        return read_jsonl(paths, encoding=parsed.encoding)
    return read_csv(
        paths,
        names=parsed.names and parsed.names.split(","),
        delimiter="\t" if parsed.delimiter == r"\t" else parsed.delimiter,
        comment=parsed.comment,
        skip_rows=parsed.skip_rows,
        decimal=parsed.decimal,
        thousands=parsed.thousands,
        encoding=parsed.encoding,
    )


def _write(rows: Flow[dict[str, Any]], columns: list[str], path: str, kind: str | None) -> None:
    """A writer takes its columns from the first row. With no rows, it is rerun with `columns`."""
    if path == STDIN:
        kind = kind or ("table" if sys.stdout.isatty() else "csv")
    kind = kind or _FORMATS.get(_suffix(path))
    if kind == "table" and path == STDIN:
        sys.stdout.writelines(f"{line}\n" for line in format_table(rows))
    elif kind == "csv":
        delimiter = "\t" if _suffix(path) == ".tsv" else ","
        if not rows.map(_encode_nested).write_csv(path, delimiter=delimiter) and columns:
            from_iterable(()).write_csv(path, names=columns, delimiter=delimiter)
    elif kind == "jsonl":
        rows.write_jsonl(path)
    elif kind == "parquet":
        if not rows.write_parquet(path) and columns and path != STDIN:
            pa = require("pyarrow", "sql")
            schema = pa.schema([(column, pa.null()) for column in columns])
            from_iterable(()).write_parquet(path, schema=schema)
    else:
        raise ConfigError(f"to write {path}, give --format csv, jsonl or parquet")


def _encode_nested(row: dict[str, Any]) -> dict[str, Any]:
    """A CSV cell holds a list or a struct as JSON."""
    for name, value in row.items():
        if isinstance(value, list | dict):
            row[name] = json.dumps(value, ensure_ascii=False, default=str)
    return row
