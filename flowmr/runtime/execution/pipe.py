"""A flow through an outside program. Workers spell the lines, and the driver moves their bytes.

A program lives as long as the flow. One for each split would let the options change what `sort`
and `wc` give, and whether `grep` fails.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing

from flowmr.batch import Batch
from flowmr.block import Block
from flowmr.channels.queue import Receiver, Sender, channel
from flowmr.errors import FlowError
from flowmr.formats.text.reader import split_text
from flowmr.formats.text.subprocess_output import read_whole_lines
from flowmr.formats.text.writer import TextOutput
from flowmr.io.commit.encoder import Encoder
from flowmr.kernels._native import Buffer, split_lines
from flowmr.operators.elementwise.pipe import PipeCommand
from flowmr.operators.elementwise.subprocess import Subprocess
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Works
from flowmr.runtime.execution.relay import Blocks
from flowmr.runtime.tasks import ToDriver


async def piped(attempt: Attempt, key: str, pipe: PipeCommand, works: Works) -> Blocks:
    """The lines that the program writes when it reads the records of `works`."""
    name = str(pipe.label)
    stage = StageScheduler(
        attempt, key, f"input of {name}", ToDriver(Encoder(name, TextOutput(), eager=True))
    )
    sender: Sender[bytes]
    sender, chunks = channel(pipe.processes)
    output: Receiver[Block] = Receiver(pipe.processes)
    with attempt.epochs.paused():
        actors = [attempt.spawn(_deal(stage, works, sender, pipe.processes))]
        for _ in range(pipe.processes):
            actors.append(attempt.spawn(_run(pipe, chunks, output, attempt.options.native)))
        try:
            async for block in output:
                yield block
        finally:
            for actor in actors:
                actor.cancel()


async def _deal(stage: StageScheduler, works: Works, sender: Sender[bytes], processes: int) -> None:
    try:
        async with aclosing(stage.run(works)) as events:
            async for event in events:
                if isinstance(event, Block):
                    data = b"".join(piece.data for piece in event.decode().fragments)
                    for share in _shares(data, processes):
                        await sender.send(share)
    except FlowError as error:
        sender.fail(error)
    else:
        sender.close()


def _shares(data: bytes, count: int) -> Iterator[bytes]:
    """Up to `count` runs of lines, so that even a small input keeps every process busy."""
    start = 0
    while start < len(data):
        end = data.index(b"\n", start + (len(data) - start - 1) // count) + 1
        yield data[start:end]
        start, count = end, count - 1


async def _run(
    pipe: PipeCommand, chunks: AsyncIterator[bytes], output: Receiver[Block], native: bool
) -> None:
    sender: Sender[Block] = Sender(1, lambda item: output.deliver(item, sender.credit), output.end)
    try:
        async with aclosing(program_lines(pipe, chunks, native)) as lines:
            async for batch in lines:
                await sender.send(Block.of(batch))
    except FlowError as error:
        sender.fail(error)
    else:
        sender.close()


async def program_lines(
    pipe: PipeCommand, chunks: AsyncIterator[bytes], native: bool
) -> AsyncGenerator[Batch, None]:
    """What one process of the program writes when it reads `chunks`."""
    with Subprocess(str(pipe.label), pipe.command, detached=True) as program:
        async with aclosing(read_whole_lines(program, chunks)) as pieces:
            async for data in pieces:
                yield _lines(data, native)
        program.check()


def _lines(data: bytes, native: bool) -> Batch:
    memoryview(padded := Buffer(len(data)))[:] = data
    vector = split_lines(padded, len(data)) if native else None
    # Bytes that are not UTF-8 stay as they are, and `write_text` gives them back.
    return Batch(vector or split_text(data.decode(errors="surrogateescape")))
