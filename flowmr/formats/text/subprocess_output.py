"""A subprocess's output, in pieces that end where lines end."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from flowmr.batch import Batch
from flowmr.formats.text.reader import split_text
from flowmr.io.lines.segments import MAX_RECORD
from flowmr.kernels._native import Buffer, split_lines
from flowmr.operators.elementwise.pipe import PipeCommand
from flowmr.operators.elementwise.subprocess import Subprocess


async def read_whole_lines(
    program: Subprocess, chunks: AsyncIterator[bytes], least: int = 1
) -> AsyncGenerator[bytes, None]:
    """Run `program` on `chunks`. All pieces but the last end in LF, and reach `least` bytes."""
    held, end = bytearray(), 0
    async with aclosing(program.run(chunks)) as output:
        async for data in output:
            if found := data.rfind(b"\n") + 1:
                end = len(held) + found
            held += data
            if end >= least:
                yield bytes(memoryview(held)[:end])
                del held[:end]
                end = 0
            if len(held) - end > MAX_RECORD:
                limit = f"{MAX_RECORD >> 20} MB"
                raise program.failure(f"wrote a line that is longer than the limit of {limit}")
    if held:
        yield bytes(held)


async def run_subprocess(
    pipe: PipeCommand, chunks: AsyncIterator[bytes], native: bool
) -> AsyncGenerator[Batch, None]:
    """The lines that one subprocess writes when it reads `chunks`."""
    with Subprocess(str(pipe.label), pipe.command, detached=True) as process:
        async with aclosing(read_whole_lines(process, chunks)) as pieces:
            async for data in pieces:
                memoryview(padded := Buffer(len(data)))[:] = data
                vector = split_lines(padded, len(data)) if native else None
                # Bytes that are not UTF-8 stay as they are, and `write_text` gives them back.
                yield Batch(vector or split_text(data.decode(errors="surrogateescape")))
        process.check()
