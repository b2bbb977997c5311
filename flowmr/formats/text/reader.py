"""`read_text`: each line is a record."""

from __future__ import annotations

from collections.abc import Iterator

from flowmr.batch import Batch, Location, Records
from flowmr.errors import InputError
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.charset import Encoding
from flowmr.io.files.paths import PathArgument
from flowmr.io.lines.segments import BOM, LineFormat, LineParser, TextSegment
from flowmr.io.lines.source import LineSource
from flowmr.kernels._native import split_lines
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown
from flowmr.structs import struct


class TextSource(LineSource):
    def __init__(
        self,
        paths: PathArgument,
        *,
        encoding: str = "utf-8-sig",
        errors: str = "strict",
        with_path: bool = False,
    ) -> None:
        text = _CompleteTextInput(Encoding.of(encoding, errors))
        super().__init__(
            "read_text", paths, text, encoding=encoding, errors=errors, with_path=with_path
        )


@struct()
class TextInput(LineFormat, LineParser):
    encoding: Encoding

    def read_header(self, stream: ByteStream) -> LineParser:
        if self.encoding.name == "utf-8-sig":
            stream.skip_prefix(BOM)
        return self

    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        if (
            context.options.native
            and self.encoding.utf8
            and (lines := split_lines(segment.memory, segment.size))
        ):
            yield self._make_batch(segment, lines)
            return
        try:
            text = self.encoding.decode(segment.data)
        except UnicodeDecodeError as error:
            good = segment.data[: segment.data.rfind(b"\n", 0, error.start) + 1]
            if good:
                yield self._make_batch(segment, split_text(self.encoding.decode(good)))
            line = segment.first_line() + good.count(b"\n")
            raise InputError(self.encoding.explain_error(error), segment.path, line) from None
        yield self._make_batch(segment, split_text(text))

    def _make_batch(self, segment: TextSegment, lines: Records) -> Batch:
        path, first_line = segment.path, segment.first_line
        return Batch(lines, lambda row: Location(path, first_line() + row))


class _CompleteTextInput(TextInput):
    """Refuses a file whose lines end in a lone CR. `follow` cannot, since an LF may yet come."""

    def parse(self, segment: TextSegment, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        # What follows a file's last LF is a segment of its own.
        unended = memoryview(segment.memory)[segment.size - 1 : segment.size] != self.newline
        if unended and b"\r" in segment.data and segment.first_line() == 1:
            raise InputError(
                "lines end in a lone CR, so the whole file would be one line. Save it with LF or "
                "CRLF, or take it whole with read_files and split it yourself.",
                segment.path,
                1,
            )
        return super().parse(segment, context, pushdown)


def split_text(text: str) -> list[str]:
    lines = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
    if not lines[-1]:
        lines.pop()
    return lines
