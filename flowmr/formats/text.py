"""Lines of text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch, Location
from flowmr.demand import Demand
from flowmr.errors import InputError
from flowmr.formats.blocks import BOM, Block, Format, Parser
from flowmr.formats.decoding import Encoding
from flowmr.formats.feeds import Feed
from flowmr.formats.lines import LineSource
from flowmr.formats.paths import PathArgument
from flowmr.operators.context import Context


class TextSource(LineSource):
    def __init__(
        self,
        paths: PathArgument,
        *,
        encoding: str = "utf-8-sig",
        errors: str = "strict",
        with_path: bool = False,
    ) -> None:
        text = Text(Encoding.of(encoding, errors), with_path)
        super().__init__(
            "read_text", paths, text, encoding=encoding, errors=errors, with_path=with_path
        )


@dataclass
class Text(Format, Parser):
    encoding: Encoding
    with_path: bool

    def begin(self, feed: Feed) -> Parser:
        if self.encoding.name == "utf-8-sig":
            feed.drop(BOM)
        return self

    def parse(self, block: Block, context: Context, demand: Demand) -> Iterator[Batch]:
        try:
            text = self.encoding.decode(block.data)
        except UnicodeDecodeError as error:
            good = block.data[: block.data.rfind(b"\n", 0, error.start) + 1]
            if good:
                yield self._batch(block, self.encoding.decode(good))
            line = block.first_line() + good.count(b"\n")
            raise InputError(self.encoding.complaint(error), block.path, line) from None
        yield self._batch(block, text)

    def _batch(self, block: Block, text: str) -> Batch:
        lines: list[Any] = (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")
        if not lines[-1]:
            lines.pop()
        if self.with_path:
            lines = [(block.path, line) for line in lines]
        return Batch(lines, lambda row: Location(block.path, block.first_line() + row))
