"""`pipe` as a step. Each of its processes is one task, whose split is a run of the flow."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from flowmr.batch import Batch
from flowmr.formats.output.encoding import Encoder
from flowmr.formats.output.lines import Text
from flowmr.operators.context import Context
from flowmr.operators.piping import Pipe
from flowmr.operators.protocols import Transform
from flowmr.runtime.piping import program_lines


@dataclass(frozen=True)
class Piping:
    pipe: Pipe

    def open(self, context: Context) -> Transform:
        return partial(self._lines, context)

    async def _lines(self, context: Context, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        parts = Encoder(str(self.pipe.label), Text())(batches, context, None)
        chunks = (piece.data async for part in parts for piece in part.pieces)
        async with aclosing(program_lines(self.pipe, chunks, context.options.native)) as lines:
            async for batch in lines:
                yield batch
