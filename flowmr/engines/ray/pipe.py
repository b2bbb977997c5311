"""`pipe` as a step. Each of its subprocesses is one task, whose split is a range of the flow."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial

from flowmr.batch import Batch
from flowmr.formats.text.subprocess_output import run_subprocess
from flowmr.formats.text.writer import TextOutput
from flowmr.io.commit.encoder import Encoder
from flowmr.operators.context import Context
from flowmr.operators.elementwise.pipe import PipeCommand
from flowmr.operators.protocols import Step, Transform


@dataclass(frozen=True)
class PipeStep(Step):
    pipe: PipeCommand

    def open(self, context: Context) -> Transform:
        return partial(self._lines, context)

    async def _lines(self, context: Context, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        parts = Encoder(str(self.pipe.label), TextOutput())(batches, context, None)
        chunks = (piece.data async for part in parts for piece in part.fragments)
        async with aclosing(run_subprocess(self.pipe, chunks, context.options.native)) as lines:
            async for batch in lines:
                yield batch
