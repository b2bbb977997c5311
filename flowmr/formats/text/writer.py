"""Text: one record to a line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flowmr.batch import Records
from flowmr.errors import OutputError
from flowmr.formats.protocols import FileOutput
from flowmr.io.columns import get_fields
from flowmr.kernels._native import Vector, format_lines
from flowmr.operators.records import objects
from flowmr.structs import struct


@struct(frozen=True)
class TextOutput(FileOutput):
    """`str(record)` and a line feed, in UTF-8."""

    partition_by: tuple[str, ...] = ()
    action = "write_text"
    extension = ""

    def partitioned_by(self, columns: tuple[str, ...]) -> TextOutput:
        return TextOutput(columns)

    def encode(self, records: Records) -> tuple[None, bytes]:
        if (
            isinstance(records, Vector)
            and not self.partition_by
            and (data := format_lines(records))
        ):
            return None, data
        lines = objects(records)
        if self.partition_by:
            lines = [self._extract_line(get_fields(record) or {}) for record in lines]
        try:
            text = "\n".join(lines)
        except TypeError:
            text = "\n".join(map(_to_text, lines))
        if text.count("\n") >= len(lines):
            raise OutputError(
                "it holds a line end, so it would be read back as more than one record. "
                "Strip it, split the record with flat_map, or use write_jsonl."
            )
        try:
            # Bytes that were read with errors="surrogateescape" are written back unchanged.
            return None, (text + "\n").encode(errors="surrogateescape")
        except UnicodeEncodeError:
            raise OutputError("it holds a lone surrogate, which UTF-8 cannot spell") from None

    def _extract_line(self, fields: Mapping[Any, Any]) -> Any:
        rest = [value for name, value in fields.items() if name not in self.partition_by]
        if len(rest) != 1:
            raise OutputError(
                "with partition_by, a record is a dict of the partition columns and one more, "
                "which holds the line"
            )
        return rest[0]


def _to_text(record: object) -> str:
    if isinstance(record, bytes | bytearray):
        raise OutputError("it is bytes, not text. Decode it first.")
    return str.__str__(record) if isinstance(record, str) else str(record)
