"""What a running function can reach: its worker's resources, and the run's counters."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from itertools import count
from numbers import Real
from types import FrameType
from typing import Any, Generic, TypeVar, overload

from flowmr.errors import PlanError
from flowmr.operators.context import Context, current

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_NOT_MADE: Any = object()
# Numbers each module's handles. They are made at import, outside any run, so this is per process.
_handle_numbers: dict[str, Iterator[int]] = {}


class _LazyValue:
    """A resource's value in one worker and run."""

    def __init__(self) -> None:
        import asyncio

        self.value: Any = _NOT_MADE
        self.thread_lock, self.task_lock = threading.RLock(), asyncio.Lock()


class Resource(Generic[T_co]):
    """A handle to a value that each worker makes for itself. See `resource`."""

    def __init__(self, factory: Callable[[], Any]) -> None:
        self._factory = factory
        self._name = _next_name()

    def get(self) -> T_co:
        """This worker's value, made on first use."""
        context, lazy = self._lazy_value()
        if lazy.value is _NOT_MADE:
            with lazy.thread_lock:
                if lazy.value is _NOT_MADE:
                    made = self._factory()
                    if _needs_await(made):
                        _discard(made)
                        raise TypeError("this resource is async: use `await handle.aget()`")
                    lazy.value = _enter(context, made)
        value: T_co = lazy.value
        return value

    async def aget(self) -> T_co:
        """As `get`, for a factory that is async or gives an async context manager."""
        context, lazy = self._lazy_value()
        if lazy.value is _NOT_MADE:
            async with lazy.task_lock:
                with lazy.thread_lock:
                    if lazy.value is _NOT_MADE:
                        made = self._factory()
                        if not _is_async(made):
                            lazy.value = _enter(context, made)
                if lazy.value is _NOT_MADE:
                    lazy.value = await _enter_async(context, made)
        value: T_co = lazy.value
        return value

    def _lazy_value(self) -> tuple[Context, _LazyValue]:
        context = current.get()
        if context is None:
            raise PlanError(
                "a resource has a value only inside a running flow. "
                "Call handle.get() in the function that you give to the verb."
            )
        # Not `context.cached`, since threads may race here, and only `setdefault` is atomic.
        key = (Resource, self._name)
        return context, context.shared.get(key) or context.shared.setdefault(key, _LazyValue())


@overload
def resource(factory: Callable[[], AbstractAsyncContextManager[T]]) -> Resource[T]: ...
@overload
def resource(factory: Callable[[], AbstractContextManager[T]]) -> Resource[T]: ...
@overload
def resource(factory: Callable[[], Awaitable[T]]) -> Resource[T]: ...
@overload
def resource(factory: Callable[[], T]) -> Resource[T]: ...
def resource(factory: Callable[[], Any]) -> Resource[Any]:
    """A handle whose `get()` gives one `factory()` for each worker and run.

    It is for what cannot travel, or is slow to make: a connection, a model, an HTTP session. A
    context manager is entered, and is exited when the run ends, however it ends. An async one is
    reached with `await handle.aget()`.
    """
    if not callable(factory):
        _discard(factory)
        raise PlanError(
            f"resource takes a function that makes the value, not a {type(factory).__name__}. "
            "Write fm.resource(lambda: ...)."
        )
    return Resource(factory)


def increment(name: str, by: float = 1) -> None:
    """Add to one of the run's counters, which `last_run().counters` shows.

    Outside a run it does nothing, so a function that counts can also be called directly.
    """
    if not isinstance(name, str) or not isinstance(by, int | Real):
        raise TypeError(f"increment takes a name and a number, not {name!r} and {by!r}")
    if context := current.get():
        context.counters.increment(name, by)


def _next_name() -> str:
    """Name a handle by the module whose body is making it, and by its number in that module.

    That is the same in every run of a script, and in a worker that imports the module for itself.
    """
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    owner = frame.f_globals.get("__name__", "") if frame else "a thread"
    if current.get() and (frame is None or owner == "__main__"):
        owner = "a step"
    return f"{owner}#{next(_handle_numbers.setdefault(owner, count(1)))}"


def _is_async(made: object) -> bool:
    return inspect.isawaitable(made) or isinstance(made, AbstractAsyncContextManager)


def _needs_await(made: object) -> bool:
    return _is_async(made) and not isinstance(made, AbstractContextManager)


def _enter(context: Context, made: Any) -> Any:
    if not isinstance(made, AbstractContextManager):
        return made
    value = made.__enter__()

    # `__exit__` is told of the run's failure, but its result is ignored, so it cannot suppress it.
    def leave(*failure: Any) -> None:
        made.__exit__(*failure)

    context.exits.push(leave)
    return value


async def _enter_async(context: Context, made: Any) -> Any:
    if not isinstance(made, AbstractAsyncContextManager):
        made = await made
    if not isinstance(made, AbstractAsyncContextManager):
        return _enter(context, made)
    value = await made.__aenter__()

    async def leave(*failure: Any) -> None:
        await made.__aexit__(*failure)

    context.exits.push_async_exit(leave)
    return value


def _discard(awaitable: object) -> None:
    # Imported late, since it brings the compiler with it.
    from flowmr.operators.calls.caller import discard_awaitables

    discard_awaitables([awaitable])
