"""`pipe`: the workers format the records as lines, and the driver feeds them to a subprocess.

A subprocess lives as long as the flow. One for each split would let the options change what `sort`
and `wc` give, and whether `grep` fails.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from flowmr.block import Block
from flowmr.channels.queue import Receiver, Sender, channel
from flowmr.errors import FlowError
from flowmr.formats.text.subprocess_output import run_subprocess
from flowmr.formats.text.writer import TextOutput
from flowmr.io.commit.encoder import Encoder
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
        actors = [attempt.spawn(_send(_chunks(stage.run(works), pipe.processes), sender))]
        for _ in range(pipe.processes):
            lines = run_subprocess(pipe, chunks, attempt.options.native)
            actors.append(attempt.spawn(_send(lines, output.new_sender(1), Block.of)))
        try:
            async for block in output:
                yield [block]
        finally:
            for actor in actors:
                actor.cancel()


async def _send(
    items: AsyncGenerator[Any, None],
    sender: Sender[Any],
    encode: Callable[[Any], Any] = lambda x: x,
) -> None:
    """Send `items`. A FlowError is sent too, so that it is raised after the items before it."""
    try:
        async with aclosing(items):
            async for item in items:
                await sender.send(encode(item))
    except FlowError as error:
        sender.fail(error)
    else:
        sender.close()


async def _chunks(events: StageEvents, processes: int) -> AsyncGenerator[bytes, None]:
    """Cut each part into up to `processes` chunks of lines, so a small input keeps all busy."""
    async with aclosing(events):
        async for event in events:
            if isinstance(event, Block):
                data = b"".join(fragment.data for fragment in event.decode().fragments)
                start, count = 0, processes
                while start < len(data):
                    end = data.index(b"\n", start + (len(data) - start - 1) // count) + 1
                    yield data[start:end]
                    start, count = end, count - 1
