"""`-input`: the files that it names, and their division among map tasks.

Each task starts a process, so splits are few and large. The process's environment names one input
file, so a split never spans files.
"""

from __future__ import annotations

import glob
import math
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.errors import InputError
from flowmr.formats.text.reader import TextInput
from flowmr.hadoop.globs import split_patterns, translate_glob
from flowmr.hadoop.lines import with_line_feeds
from flowmr.hadoop.properties import Properties
from flowmr.io.files.byte_stream import is_splittable, open_range, open_stream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.filesystems import (
    find_filesystem,
    hide_credentials,
    is_url,
    translate_read_errors,
)
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.paths import Paths
from flowmr.io.files.source import list_extra_versions
from flowmr.io.lines.boundaries import RangeSplitter
from flowmr.io.lines.segments import BOM, SegmentReader
from flowmr.io.lines.splits import LineNumbers
from flowmr.io.protocols import Cursor, Source, Split
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

_FORMAT = "mapreduce.input.fileinputformat"
_BYTES = TextInput(Encoding.of("latin-1"))
_BLOCK_BYTES = 256 << 10
# Below this, starting another process would cost more than it saves.
_SMALLEST_SPLIT = 1 << 20
# A split may be larger by this fraction, if that saves a task.
_SPLIT_SLOP = 0.1
# Hadoop would decompress these, so their bytes must not pass for text.
_OTHER_CODECS = (".deflate", ".snappy", ".lz4", ".lzo", ".lzo_deflate")


@dataclass
class MapInput(Split):
    """One map task's part of one file. It is read as one record: the MapInput itself."""

    number: int
    file: InputFile
    start: int
    size: int

    def __str__(self) -> str:
        if self.size == self.file.size:
            return self.file.name
        return f"{self.file.name}, bytes {self.start:,} to {self.start + self.size:,}"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        yield Batch([self])

    def text(self) -> Iterator[bytes]:
        file, start = self.file, self.start
        plain = is_splittable(file, _BYTES.encoding)
        with open_range(file, start, start + self.size) if plain else open_stream(file) as stream:
            if not start:
                stream.skip_prefix(BOM)
            blocks = SegmentReader(stream, _BYTES, LineNumbers(file, b"\n").at if plain else None)
            while block := blocks.take(_BLOCK_BYTES):
                yield with_line_feeds(block.data)


@dataclass
class MapInputSource(Source):
    splits: list[MapInput]

    def open(self, options: Options) -> Cursor:
        return _MapInputCursor(self.splits)

    def fingerprint(self) -> str:
        return f"the input of {len(self.splits):,} map tasks"


class _MapInputCursor(Cursor):
    max_split_size = 1

    def __init__(self, splits: list[MapInput]) -> None:
        self._splits, self._next = splits, 0
        self.total = sum(split.size for split in splits)

    def take(self, size: int) -> Split | None:
        if self._next == len(self._splits):
            return None
        self._next += 1
        return self._splits[self._next - 1]

    def position(self) -> Any:
        return self._next

    def seek(self, position: Any) -> None:
        self._next = position

    def identity(self) -> Any:
        return [[*split.file.identity(), split.start] for split in self._splits]

    def versions(self) -> list[Any]:
        return list_extra_versions(split.file for split in self._splits)


@dataclass(frozen=True)
class InputRules:
    recursive: bool
    # How many splits to aim for, and the bounds on their size.
    tasks: int
    least: int
    most: int

    @classmethod
    def of(cls, properties: Properties, options: Options) -> InputRules:
        tasks = properties.number("mapreduce.job.maps", 0)
        most = properties.number(f"{_FORMAT}.split.maxsize", options.chunk_size, least=1)
        least = 1 if tasks else min(most, _SMALLEST_SPLIT)
        return cls(
            properties.switch(f"{_FORMAT}.input.dir.recursive", False),
            tasks or options.mappers,
            properties.number(f"{_FORMAT}.split.minsize", least),
            most,
        )

    def source(self, arguments: Iterable[str]) -> MapInputSource:
        patterns = [local_path(each) for argument in arguments for each in split_patterns(argument)]
        files = [file.pinned() for pattern in patterns for file in self._find(pattern)]
        total = sum(file.size for file in files)
        # Whole rounds of equal splits, so that the mappers finish together.
        rounds = max(1, -(-total // (self.tasks * self.most)))
        size = max(self.least, -(-total // (self.tasks * rounds)), 1)
        ranges = ((file, *each) for file in files for each in _ranges(file, size))
        return MapInputSource([MapInput(number, *each) for number, each in enumerate(ranges)])

    def _find(self, pattern: str) -> list[InputFile]:
        """The files of one pattern in Hadoop's syntax. Some of its alternatives may not exist."""
        if not is_url(pattern):
            pattern = re.sub("/+", "/", os.path.expanduser(pattern))
        elif glob.has_magic(pattern):
            pattern = pattern.rstrip("/")
        globs = list(filter(None, translate_glob(pattern)))
        is_glob = glob.has_magic(pattern) or "{" in pattern
        files = {file.path: file for each in globs for file in self._match(each, is_glob)}
        if not files and not is_url(pattern) and pattern[1:].endswith("/"):
            # A final slash asks for directories. Hadoop ignores it, so files are the second choice.
            return self._find(pattern[:-1])
        if files or not globs or any(map(_is_directory, globs)):
            return list(files.values())
        # A file may well be called "a{1}".
        if globs != [pattern] and (named := self._match(glob.escape(pattern), False)):
            return named
        _to_paths(globs[0]).expand()  # This raises, unless it names an output with no parts.
        return []

    def _match(self, pattern: str, is_glob: bool) -> list[InputFile]:
        files, depth = [], pattern.rstrip("/").count("/")
        at_any_depth = "**" in pattern.split("/")
        for file in _to_paths(pattern).expand(missing_ok=True):
            matched, *below = file.name.split("/")[depth:] or [""]
            if matched.startswith(("_", ".")) and is_glob:
                continue
            if not at_any_depth and any(name.startswith("_") for name in below):
                continue  # Hadoop passes over a partition such as `_day=1` too.
            if file.pipe or file.path.endswith(_OTHER_CODECS):
                message = "Streaming reads only files that are plain, .gz, .bz2, .xz or .zst."
                raise InputError(message, file.name)
            if len(below) > 1 and not (self.recursive or at_any_depth):
                raise InputError(
                    f"it holds the directory {below[0]}. To read that too, add "
                    f"-D {_FORMAT}.input.dir.recursive=true.",
                    hide_credentials(pattern),
                )
            files.append(file)
        return files


def local_path(path: str) -> str:
    return re.sub("^file:(//(?=/))?", "", path)


def _to_paths(pattern: str) -> Paths:
    return replace(Paths.of(pattern), tables=False)


def _is_directory(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(path)
    system, inner = find_filesystem(path)
    with translate_read_errors(hide_credentials(path)):
        return bool(system.isdir(inner))


def _ranges(file: InputFile, size: int) -> Iterator[tuple[int, int]]:
    """The start and the length of each of a file's splits, of about `size` bytes."""
    count = math.ceil(file.size / size - _SPLIT_SLOP)
    if count < 2 or not is_splittable(file, _BYTES.encoding):
        yield 0, file.size
        return
    splitter = RangeSplitter(file, _BYTES, 0)
    for left in range(count, 0, -1):
        if extent := splitter.take(max(1, (file.size - splitter.offset) // left)):
            yield extent.start, extent.size
