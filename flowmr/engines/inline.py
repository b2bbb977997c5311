"""One worker on the driver's own loop, where a debugger and coverage can see it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from flowmr.channels.post import Message, Post
from flowmr.operators.context import Context
from flowmr.runtime.crew import Crew
from flowmr.runtime.worker import Worker
from flowmr.settings import Options

_WORKER, _DRIVER = 0, 1


@asynccontextmanager
async def inline(options: Options) -> AsyncIterator[Crew]:
    loop = asyncio.get_running_loop()

    def transmit(peer: int, message: Message) -> None:
        loop.call_soon(posts[peer].deliver, _WORKER + _DRIVER - peer, message)

    posts = [Post(_WORKER, transmit), Post(_DRIVER, transmit)]
    Worker(Context(options), posts[_WORKER])
    crew = Crew(posts[_DRIVER], workers=1)
    try:
        yield crew
    finally:
        await crew.finish()
