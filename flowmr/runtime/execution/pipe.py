"""`pipe`: the workers format the records as lines, and the driver feeds them to a subprocess.

A subprocess lives as long as the flow. One for each split would let the options change what `sort`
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
from flowmr.planning.physical.nodes import PipeExec
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageEvents, StageScheduler
from flowmr.runtime.driver.work import WorkStream
from flowmr.runtime.execution.relay import BlockStream
from flowmr.runtime.messages import ToDriver


async def execute_pipe(attempt: Attempt, node: PipeExec, works: WorkStream) -> BlockStream:
    """The lines that the subprocesses write when they read the records of `works`."""
    pipe = node.logical.pipe
    outlet = ToDriver(Encoder(str(pipe.label), TextOutput(), eager=True))
    stage = StageScheduler(attempt, f"{node.key}-relay", node.stage, outlet)
    sender: Sender[bytes]
    sender, chunks = channel(pipe.processes)
    output: Receiver[Block] = Receiver(pipe.processes)
    with attempt.epochs.paused():
        actors = [attempt.spawn(_send_input(stage.run(works), sender, pipe.processes))]
        for _ in range(pipe.processes):
            actors.append(attempt.spawn(_send_output(pipe, chunks, output, attempt.options.native)))
        try:
            async for block in output:
                yield block
        finally:
            for actor in actors:
                actor.cancel()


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


async def _send_input(events: StageEvents, sender: Sender[bytes], processes: int) -> None:
    try:
        async with aclosing(events):
            async for event in events:
                if isinstance(event, Block):
                    data = b"".join(piece.data for piece in event.decode().fragments)
                    for chunk in _divide_lines(data, processes):
                        await sender.send(chunk)
    except FlowError as error:
        sender.fail(error)
    else:
        sender.close()


def _divide_lines(data: bytes, count: int) -> Iterator[bytes]:
    """Up to `count` runs of lines, so that even a small input keeps every subprocess busy."""
    start = 0
    while start < len(data):
        end = data.index(b"\n", start + (len(data) - start - 1) // count) + 1
        yield data[start:end]
        start, count = end, count - 1


async def _send_output(
    pipe: PipeCommand, chunks: AsyncIterator[bytes], output: Receiver[Block], native: bool
) -> None:
    sender: Sender[Block] = Sender(1, lambda item: output.deliver(item, sender.credit), output.end)
    try:
        async with aclosing(run_subprocess(pipe, chunks, native)) as lines:
            async for batch in lines:
                await sender.send(Block.of(batch))
    except FlowError as error:
        sender.fail(error)
    else:
        sender.close()
