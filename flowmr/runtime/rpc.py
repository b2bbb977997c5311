"""The driver's calls to a worker's methods. Cancelling a call cancels it in the worker."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from flowmr.channels.router import Router
from flowmr.runtime.failures import Failure

T = TypeVar("T")


class Client:
    """The driver's end. A method is passed as in `Worker.run`, so that mypy checks its result."""

    def __init__(self, router: Router, on_result: Callable[[Any], None]) -> None:
        """`on_result` sees every result as it arrives, even if its call has been cancelled."""
        self._router, self._on_result = router, on_result
        self._numbers = itertools.count()
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        router.handle("reply", self._on_reply)

    async def call(self, peer: int, method: Callable[..., Awaitable[T]], *arguments: Any) -> T:
        number = next(self._numbers)
        reply = self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            self._router.send(peer, ("call", number, (method.__name__, arguments)))
            result: T | Failure = await reply
        except asyncio.CancelledError:
            self._router.send(peer, ("cancel", number, None))
            raise
        finally:
            del self._waiting[number]
        if isinstance(result, Failure):
            raise result.rebuild()
        return result

    def tell(self, peer: int, method: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        """Make a call without waiting for it. Calls begin in the order they are made."""
        self._router.send(peer, ("call", next(self._numbers), (method.__name__, arguments)))

    def _on_reply(self, peer: int, number: int, result: Any) -> None:
        self._on_result(result)
        reply = self._waiting.get(number)
        if reply and not reply.done():
            reply.set_result(result)


class Server:
    def __init__(self, router: Router, target: object) -> None:
        self._router = router
        self._target = target
        self._running: dict[int, asyncio.Task[None]] = {}
        router.handle("call", self._on_call)
        router.handle("cancel", self._on_cancel)

    async def cancel_others(self) -> None:
        """Cancel every call except the one that is calling this."""
        others = set(self._running.values()) - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def _on_call(self, peer: int, number: int, body: tuple[str, tuple[Any, ...]]) -> None:
        task = self._running[number] = asyncio.create_task(self._answer(peer, number, *body))
        task.add_done_callback(lambda _: self._running.pop(number))

    def _on_cancel(self, peer: int, number: int, body: None) -> None:
        if task := self._running.get(number):
            task.cancel()

    async def _answer(
        self, peer: int, number: int, method: str, arguments: tuple[Any, ...]
    ) -> None:
        try:
            result = await getattr(self._target, method)(*arguments)
            self._router.send(peer, ("reply", number, result))
        except BaseException as error:
            # Report even a CancelledError: unless the driver cancelled, it still awaits a reply.
            self._router.send(peer, ("reply", number, Failure.of(error)))
