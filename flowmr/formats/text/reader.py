"""Lines of text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from flowmr.batch import Batch, Location, Records
from flowmr.errors import InputError
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.paths import PathArgument
from flowmr.io.lines.segments import BOM, LineFormat, Parser, TextSegment
from flowmr.io.lines.source import LineSource
from flowmr.kernels._native import Vector, split_lines
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown


class TextSource(LineSource):
    def __init__(
        self,
        paths: PathArgument,
        *,
        encoding: str = "utf-8-sig",
        errors: str = "strict",
        with_path: bool = False,
    ) -> None:
        text = _FileText(Encoding.of(encoding, errors), with_path)
        super().__init__(
            "read_text", paths, text, encoding=encoding, errors=errors, with_path=with_path
        )


@dataclass
class TextInput(LineFormat, Parser):
    encoding: Encoding
    with_path: bool = False

    def begin(self, feed: ByteStream) -> Parser:
        if self.encoding.name == "utf-8-sig":
            feed.drop(BOM)
        return self

    def parse(self, block: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        if (
            context.options.native
            and self.encoding.utf8
            and (lines := split_lines(block.memory, block.size))
        ):
            yield self._batch(block, lines)
            return
        try:
            text = self.encoding.decode(block.data)
        except UnicodeDecodeError as error:
            good = block.data[: block.data.rfind(b"\n", 0, error.start) + 1]
            if good:
                yield self._batch(block, split_text(self.encoding.decode(good)))
            line = block.first_line() + good.count(b"\n")
            raise InputError(self.encoding.complaint(error), block.path, line) from None
        yield self._batch(block, split_text(text))

    def _batch(self, block: TextSegment, lines: Records) -> Batch:
        path, first_line = block.path, block.first_line
        records = _with_path(path, lines) if self.with_path else lines
        return Batch(records, lambda row: Location(path, first_line() + row))


class _FileText(TextInput):
    """The text of finished files, so one that has no LF at all is known to get none."""

    def parse(self, block: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        # What follows a file's last LF is a block of its own.
        unended = memoryview(block.memory)[block.size - 1 : block.size] != self.newline
        if unended and b"\r" in block.data and block.first_line() == 1:
            raise InputError(
                "lines end in a lone CR, so the whole file would be one line. Save it with LF or "
                "CRLF, or take it whole with read_files and split it yourself.",
                block.path,
                1,
            )
        return super().parse(block, context, pushdown)


def split_text(text: str) -> list[str]:
    lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
    if not lines[-1]:
        lines.pop()
    return lines


def _with_path(path: str, lines: Records) -> Records:
    if isinstance(lines, Vector):
        if paths := Vector.constant(path, len(lines)):
            return Vector.tuple_of([paths, lines])
        lines = lines.to_list()
    return [(path, line) for line in lines]
