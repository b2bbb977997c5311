"""`with_path` and `partitions` for any format of line-like records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy

from flowmr.batch import Batch
from flowmr.io.files.byte_stream import ByteStream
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
    # The partition columns in the listed paths. Any other is within an archive, where its values
    # are not known in advance, so it is text.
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
