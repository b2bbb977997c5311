"""The four ways to take an action's outcome: as a result or as records, blocking or awaited.

Each first tries the job without workers. asyncio and the runtime are imported only when needed.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any

from flowmr.api.early_start import import_without_gc, start_fork_server
from flowmr.api.runner.small_action import SmallAction
from flowmr.config.precedence import current_options
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Node
from flowmr.runtime.driver.caller_sinks import CollectForIteration, Handoff

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from flowmr.api.runner.action import RunningAction

_SIGNAL_CHECK_SECONDS = 0.5


def compute(node: Node, sink: Sink) -> Any:
    if small := SmallAction.start(node, sink):
        with small.blocking():
            if _wait_for(small.ended).result():
                if error := small.outcome.exception():
                    raise error
                return small.outcome.result()
    action = _start_action(node, sink)
    with action.blocking():
        # `Future.result` would add its own frames to the user's traceback.
        if error := _wait_for(action.outcome).exception():
            raise error
        return action.outcome.result()


async def compute_async(node: Node, sink: Sink) -> Any:
    import asyncio

    if small := SmallAction.start(node, sink):
        try:
            if await asyncio.wrap_future(small.ended):
                return small.outcome.result()
        finally:
            await small.aclose()
    action = _start_action(node, sink, asyncio.get_running_loop())
    try:
        return await action.awaitable_outcome()
    finally:
        await action.aclose()


def iterate(node: Node) -> Iterator[Any]:
    if small := SmallAction.start(node, CollectForIteration()):
        with small.blocking():
            if _wait_for(small.ended).result():
                yield from small.outcome.result()
                return
    handoff = Handoff(node.traits.ordered and node.traits.repeatable)
    action = _start_action(node, handoff)
    action.outcome.add_done_callback(lambda _: handoff.hang_up())
    with action.blocking():
        try:
            while (records := _wait_for(handoff.next()).result()) is not None:
                yield from records
        finally:
            handoff.hang_up()
        if error := action.outcome.exception():
            raise error


async def iterate_async(node: Node) -> AsyncIterator[Any]:
    import asyncio

    if small := SmallAction.start(node, CollectForIteration()):
        try:
            if await asyncio.wrap_future(small.ended):
                for record in small.outcome.result():
                    yield record
                return
        finally:
            await small.aclose()
    handoff = Handoff(node.traits.ordered and node.traits.repeatable)
    action = _start_action(node, handoff, asyncio.get_running_loop())
    action.outcome.add_done_callback(lambda _: handoff.hang_up())
    try:
        while (records := await asyncio.wrap_future(handoff.next())) is not None:
            for record in records:
                yield record
        await action.awaitable_outcome()
    finally:
        handoff.hang_up()
        await action.aclose()


def _start_action(node: Node, sink: Sink, loop: AbstractEventLoop | None = None) -> RunningAction:
    if current_options().engine == "local":
        start_fork_server()
    import_without_gc("flowmr.api.runner.action")
    from flowmr.api.runner.action import RunningAction

    return RunningAction(node, sink, loop)


def _wait_for(future: Future[Any]) -> Future[Any]:
    """Waits in short steps, because a signal that arrives just before a wait does not end it."""
    while not future.done():
        wait([future], _SIGNAL_CHECK_SECONDS)
    return future
