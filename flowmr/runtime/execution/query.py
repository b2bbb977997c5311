"""Runs `sql`: the workers store its tables, DuckDB runs in the driver, and the rows are dealt.

A query need not give the same rows twice, so no epoch points into one that is running.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import aclosing
from typing import TYPE_CHECKING

from flowmr.block import Block
from flowmr.io.protocols import DirectTable
from flowmr.planning.logical.nodes import Shuffle, Sorted, walk
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.logical.query import Query
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Done, Works
from flowmr.runtime.execution.relay import Blocks, dealt, replayed, stored
from flowmr.runtime.tasks import ToDriver
from flowmr.runtime.threads import SideThread

if TYPE_CHECKING:
    from flowmr.query.session import QuerySession

_INTERRUPT_SECONDS = 0.02


async def queried(
    attempt: Attempt, key: str, node: Query, plan: LogicalPlan, table: Callable[[int], Works]
) -> Works:
    rows = _rows(attempt, key, node, table)
    # DuckDB and a keyed verb may each take most of `memory`, so they take turns.
    competes = any(isinstance(n, Shuffle | Sorted) and node in walk(n) for n in plan.nodes)
    if not competes and not attempt.options.checkpoint:
        async with aclosing(dealt(attempt, key, rows)) as works:
            async for work in works:
                yield work
        return
    async for barrier in stored(attempt, key, rows):
        yield barrier
    async for work in replayed(attempt, key, attempt.state.spool(key)):
        yield work
    attempt.state.retire(key)


async def _rows(attempt: Attempt, key: str, node: Query, table: Callable[[int], Works]) -> Blocks:
    from flowmr.query.session import QuerySession
    from flowmr.query.tables import StoredTable

    state, thread = attempt.state, SideThread()
    session = QuerySession(node.statement, str(node.label), attempt.options)
    keys = {name: f"{key}-table-{slot}" for slot, name in enumerate(node.tables)}
    # Also called at exit, where a thread that is still inside DuckDB would abort the process.
    end = weakref.finalize(session, _end, session, thread)
    try:
        await thread.call(session.open)
        tables: dict[str, DirectTable | StoredTable] = {}
        for slot, (name, its_key) in enumerate(keys.items()):
            if files := await thread.call(node.files_of, name):
                tables[name] = files
                continue
            parts = _parts(attempt, its_key, f"sql table {name!r}", table(slot))
            async for barrier in stored(attempt, its_key, parts):
                yield barrier
            tables[name] = StoredTable(state.spool(its_key), state.marks.get(f"{its_key}:shape"))
        await thread.call(session.start, tables)
        while block := await thread.call(session.next_block):
            yield block
    finally:
        end()
    for its_key in keys.values():
        state.retire(its_key)


async def _parts(attempt: Attempt, key: str, name: str, works: Works) -> Blocks:
    """A table's records in Arrow's format. The schema that holds them all is kept as a mark."""
    from flowmr.io.commit.encoder import Encoder
    from flowmr.query.tables import TableOutput

    encoder, marks = Encoder(name, TableOutput()), attempt.state.marks
    async with aclosing(StageScheduler(attempt, key, name, ToDriver(encoder)).run(works)) as events:
        async for event in events:
            for piece in event.decode().fragments if isinstance(event, Block) else ():
                marks[f"{key}:shape"], _ = encoder.reconcile(piece, marks.get(f"{key}:shape"))
            if not isinstance(event, Done):
                yield event


def _end(session: QuerySession, thread: SideThread) -> None:
    """This blocks, because DuckDB must let go of the spools even if the task is cancelled again."""
    session.interrupt()
    idle = thread.submit(lambda: None)
    while not wait([idle], _INTERRUPT_SECONDS).done:
        session.interrupt()
    closed = thread.submit(session.close)
    thread.shutdown()
    closed.result()
