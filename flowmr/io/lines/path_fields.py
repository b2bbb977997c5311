"""`with_path` and `partitions` for any format of line-like records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy

from flowmr.batch import Batch
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.compression import find_archive_suffix
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.opening.texts import open_texts
from flowmr.io.lines.rows import RowParser
from flowmr.io.lines.segments import LineFormat, LineParser, TextSegment
from flowmr.io.with_path import pair_with_path
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct


@struct()
class PathFields(LineFormat):
    """Another format, whose records take something from their file's path."""

    format: LineFormat
    with_path: bool
    # The partition columns that do not look like integers. None if directories make no columns.
    text_partitions: frozenset[str] | None
    # The partition columns whose values were seen in advance. Any other, in an archive, is text.
    listed_partitions: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        self.encoding = self.format.encoding

    def read_header(self, stream: ByteStream) -> LineParser:
        parser = copy(self.format.read_header(stream))
        parser.path_fields = self
        return parser

    def parse(
        self,
        parser: LineParser,
        path: str,
        segments: Iterable[TextSegment],
        context: Context,
        pushdown: Pushdown,
    ) -> Iterator[Batch]:
        needed = pushdown.of_second_item() if self.with_path else pushdown
        if self.text_partitions is None:
            batches = parser.parse_all(segments, context, needed)
        else:
            from flowmr.io.files.hive import find_text_partitions, parse_partition_path
            from flowmr.io.lines.partitions import PartitionedFile

            assert isinstance(parser, RowParser)
            unlisted = parse_partition_path(path).keys() - self.listed_partitions
            in_text = self.text_partitions | unlisted | find_text_partitions([path])
            file = PartitionedFile(parser, path, in_text, context)
            batches = file.parse(segments, needed)
        return pair_with_path(path, batches) if self.with_path else batches


def list_partitioned_members(files: list[InputFile], encoding: Encoding) -> list[str]:
    """The paths of archives' members that may be in `name=value` directories of the archive.

    The driver must read an archive for this, so it goes on only if the first one has some.
    """
    paths: list[str] = []
    for file in files:
        if find_archive_suffix(file.path)[0] and not file.pipe:
            names = (text.file.name for text in open_texts(file, encoding))
            paths += (name for name in names if "=" in name[len(file.name) : name.rfind("/")])
            if not paths:
                break
    return paths
