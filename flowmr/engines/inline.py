"""One worker on the driver's own loop, where a debugger and coverage can see it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from flowmr.channels.router import Router, RouterMessage
from flowmr.config.options import Options
from flowmr.operators.context import Context
from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.worker.service import Worker

_WORKER, _DRIVER = 0, 1


@asynccontextmanager
async def inline(options: Options, group: object) -> AsyncIterator[WorkerGroup]:
    loop = asyncio.get_running_loop()

    def transmit(peer: int, message: RouterMessage) -> None:
        loop.call_soon(routers[peer].deliver, _WORKER + _DRIVER - peer, message)

    routers = [Router(_WORKER, transmit), Router(_DRIVER, transmit)]
    Worker(Context(options), routers[_WORKER])
    worker_group = WorkerGroup(routers[_DRIVER], size=1)
    try:
        yield worker_group
    finally:
        await worker_group.finish()
