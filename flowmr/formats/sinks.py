"""The sink for a format and a path: one file, a directory of parts, or a stream."""

import os
from collections.abc import Iterable
from typing import TypeAlias

from flowmr.errors import ConfigError
from flowmr.formats.protocols import FileOutput
from flowmr.formats.registry import FORMATS
from flowmr.io.call_text import drop_defaults, format_call
from flowmr.io.columns import parse_column_names
from flowmr.io.commit.encoder import Encoder
from flowmr.io.commit.file_sink import FileSink
from flowmr.io.commit.stream_sink import StreamSink, is_stream
from flowmr.io.files.compression import detect_compression
from flowmr.io.files.filesystems import hide_credentials, is_url
from flowmr.io.files.storage_options import StorageArgument, StorageOptions
from flowmr.operators.protocols import Sink
from flowmr.working_directory import make_absolute

Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Iterable[str] | None


def make_sink(
    output: FileOutput,
    path: Path,
    *,
    partition_by: Names = None,
    storage_options: StorageArgument = None,
) -> Sink:
    storage = StorageOptions.of(storage_options)
    action, columns = output.action, tuple[str, ...]()
    if partition_by not in (None, [], ()):
        columns = parse_column_names(partition_by, "partition_by")
        output = output.partitioned_by(columns)
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ConfigError(f"{action} needs a path, a URL or '-', not {path!r:.200}")
    name = os.fsdecode(path)
    given = drop_defaults(type(output).__init__, output.arguments())
    given |= drop_defaults(make_sink, {"partition_by": columns or None})
    call = format_call(action, repr(name), **given)

    compression = detect_compression(name.rstrip("/"))
    if compression and not output.appendable:
        raise ConfigError(
            f"{hide_credentials(call)}: this format compresses itself. Leave out {compression!r}."
        )
    target = name
    if name != "-" and not is_url(name):
        target = make_absolute(name)
    if is_stream(target):
        if columns:
            raise ConfigError(f"{call}: partition_by makes directories, so it needs a directory")
        return StreamSink(call, target, Encoder(action, output, compression, eager=True))
    is_directory = name.endswith("/") or bool(columns)
    encoder = Encoder(action, output, compression, columns)
    replaces = [each.suffixes[0] for each in FORMATS]
    return FileSink(call, target, is_directory, encoder, replaces, storage)
