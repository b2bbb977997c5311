"""Asyncio tasks that end together: the first failure among them ends them all."""

from __future__ import annotations

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

# How long an error is held back in case an earlier record fails too, so runs report the same error.
_ERROR_SECONDS = 0.25


class TaskScope:
    def __init__(self) -> None:
        # Holds the first error that nothing else is waiting for.
        self.failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._tasks: set[asyncio.Task[Any]] = set()

    def spawn(self, coroutine: Coroutine[Any, Any, T], awaited: bool = False) -> asyncio.Task[T]:
        """If the task raises, the scope fails, unless the error is `awaited` elsewhere."""

        def on_exit(task: asyncio.Task[T]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and (error := task.exception()) and not awaited:
                self.fail(error)

        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(on_exit)
        return task

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_result(error)

    def fail_soon(self, error: BaseException) -> None:
        """Fail with a task's error, unless the tasks before it finish or fail first."""
        asyncio.get_running_loop().call_later(_ERROR_SECONDS, self.fail, error)

    async def run(self, main: Coroutine[Any, Any, T]) -> T:
        """The result of `main`, or the scope's failure if that comes first. No task outlives it."""
        try:
            task = self.spawn(main, awaited=True)
            either: list[asyncio.Future[Any]] = [task, self.failure]
            await asyncio.wait(either, return_when="FIRST_COMPLETED")
            # If both have ended, an error of `main` comes first, but its success does not.
            if self.failure.done() and not (task.done() and task.exception()):
                raise self.failure.result()
            return task.result()
        finally:
            await self.cancel()

    async def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
