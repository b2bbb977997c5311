"""The four ways to take an action's outcome: as a result or as records, blocking or awaited."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future, wait
from typing import Any

from flowmr.api.runner.action import RunningAction
from flowmr.api.runner.small_action import SmallAction
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Node
from flowmr.runtime.driver.caller_sinks import CollectForIteration, Handoff

_SIGNAL_CHECK_SECONDS = 0.5


def compute(node: Node, sink: Sink) -> Any:
    if small := SmallAction.start(node, sink):
        with small.blocking():
            if _wait_for(small.ended).result():
                if error := small.outcome.exception():
                    raise error
                return small.outcome.result()
    action = RunningAction(node, sink)
    with action.blocking():
        # `Future.result` would add its own frames to the user's traceback.
        if error := _wait_for(action.outcome).exception():
            raise error
        return action.outcome.result()


async def compute_async(node: Node, sink: Sink) -> Any:
    if small := SmallAction.start(node, sink):
        try:
            if await asyncio.wrap_future(small.ended):
                return small.outcome.result()
        finally:
            await small.aclose()
    action = RunningAction(node, sink, asyncio.get_running_loop())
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
    action = RunningAction(node, handoff)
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
    if small := SmallAction.start(node, CollectForIteration()):
        try:
            if await asyncio.wrap_future(small.ended):
                for record in small.outcome.result():
                    yield record
                return
        finally:
            await small.aclose()
    handoff = Handoff(node.traits.ordered and node.traits.repeatable)
    action = RunningAction(node, handoff, asyncio.get_running_loop())
    action.outcome.add_done_callback(lambda _: handoff.hang_up())
    try:
        while (records := await asyncio.wrap_future(handoff.next())) is not None:
            for record in records:
                yield record
        await action.awaitable_outcome()
    finally:
        handoff.hang_up()
        await action.aclose()


def _wait_for(future: Future[Any]) -> Future[Any]:
    """Waits in short steps, because a signal that arrives just before a wait does not end it."""
    while not future.done():
        wait([future], _SIGNAL_CHECK_SECONDS)
    return future
