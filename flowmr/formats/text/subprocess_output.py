"""A subprocess's output, in pieces that end where lines end."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from flowmr.io.lines.segments import MAX_RECORD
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
