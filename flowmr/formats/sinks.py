"""The writers. Each is a format and a place; all the files share one commit."""

import os
from collections.abc import Iterable
from typing import Any, TypeAlias

from flowmr.errors import ConfigError
from flowmr.extras import require
from flowmr.formats.csv.writer import CsvOutput
from flowmr.formats.json.writer import JsonOutput, TextOutput
from flowmr.io.columns import column_names
from flowmr.io.commit.encoder import Encoder, OutputFormat
from flowmr.io.commit.file_sink import FileSink
from flowmr.io.commit.stream_sink import StreamSink, is_stream
from flowmr.io.files.compression import detect_compression
from flowmr.io.files.paths import is_url
from flowmr.operators.protocols import Sink

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str] | None


def text_sink(path: Path, *, partition_by: Names = None) -> Sink:
    partitions = _partitions(partition_by)
    return _sink("write_text", path, TextOutput(partitions), partitions)


def jsonl_sink(path: Path, *, partition_by: Names = None) -> Sink:
    return _sink("write_jsonl", path, JsonOutput(), _partitions(partition_by))


def csv_sink(
    path: Path,
    *,
    names: Names = None,
    delimiter: str = ",",
    escape_formulas: bool = False,
    partition_by: Names = None,
) -> Sink:
    if not isinstance(delimiter, str) or len(delimiter) != 1 or delimiter in '"\r\n':
        raise ConfigError(
            f"delimiter must be one character, and no quote or line end, not {delimiter!r}"
        )
    columns = None if names is None else column_names(names, "names")
    form = CsvOutput(columns, delimiter, bool(escape_formulas))
    arguments = {"names": columns, "delimiter": delimiter, "escape_formulas": escape_formulas}
    return _sink("write_csv", path, form, _partitions(partition_by), **arguments)


def parquet_sink(path: Path, *, schema: Any = None, partition_by: Names = None) -> Sink:
    require("pyarrow", "arrow")
    from flowmr.formats.parquet.writer import Parquet

    partitions = _partitions(partition_by)
    form = Parquet(schema, partitions)
    return _sink("write_parquet", path, form, partitions, schema=form.describe_schema())


def arrow_sink() -> Sink:
    """Gives a pyarrow Table."""
    from flowmr.formats.arrow.writer import TableSink

    return TableSink()


def _partitions(partition_by: Names) -> tuple[str, ...]:
    return () if partition_by in (None, [], ()) else column_names(partition_by, "partition_by")


def _sink(
    action: str, path: Path, form: OutputFormat, partitions: tuple[str, ...], **arguments: object
) -> Sink:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ConfigError(f"{action} needs a path, a URL or '-', not {path!r:.200}")
    name = os.fsdecode(path)
    arguments["partition_by"] = partitions or None
    given = "".join(f", {key}={value!r}" for key, value in arguments.items() if value)
    call = f"{action}({name!r}{given})"

    compression = detect_compression(name.rstrip("/"))
    if compression and not form.appendable:
        raise ConfigError(f"{call}: this format compresses itself. Leave out {compression!r}.")
    place = name
    if name != "-" and not is_url(name):
        place = os.path.join(os.getcwd(), os.path.expanduser(name))
    if is_stream(place):
        if partitions:
            raise ConfigError(f"{call}: partition_by makes directories, so it needs a directory")
        return StreamSink(call, place, Encoder(action, form, compression, eager=True))
    directory = name.endswith("/") or bool(partitions)
    return FileSink(call, place, directory, Encoder(action, form, compression, partitions))
