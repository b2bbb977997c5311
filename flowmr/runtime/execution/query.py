"""`sql`: the workers encode the tables, DuckDB runs in the driver, and its rows become splits."""

from __future__ import annotations

import weakref
from concurrent.futures import wait
from contextlib import aclosing
from functools import partial

from flowmr.io.protocols import DirectTable
from flowmr.operators.storage.spool import Spool
from flowmr.planning.physical.nodes import QueryExec
from flowmr.query.session import QuerySession
from flowmr.query.tables import StoredTable, TableCollector
from flowmr.runtime.checkpoint.progress import StoreProgress
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.work import WorkStream
from flowmr.runtime.execution.relay import (
    BlockStream,
    redistribute,
    replay,
    run_storing_stage,
    store,
    store_in,
)
from flowmr.runtime.threads import SideThread

_INTERRUPT_SECONDS = 0.02


async def execute_query(attempt: Attempt, node: QueryExec, inputs: list[WorkStream]) -> WorkStream:
    rows = _run_query(attempt, node, inputs)
    if not node.stores_rows:
        async with aclosing(redistribute(attempt, node.key, rows)) as works:
            async for work in works:
                yield work
        return
    async for barrier in store(attempt, node.key, lambda _: rows):
        yield barrier
    async for work in replay(attempt, node.key, attempt.state.spool(node.key)):
        yield work
    attempt.state.retire(node.key)


async def _run_query(attempt: Attempt, node: QueryExec, inputs: list[WorkStream]) -> BlockStream:
    query, thread = node.logical, SideThread()
    session = QuerySession(query.statement, str(query.label), attempt.options)
    keys = [f"{node.key}-table-{slot}" for slot in range(len(inputs))]
    # Also called at exit, where a thread that is still inside DuckDB would abort the process.
    close = weakref.finalize(session, _close_session, session, thread)
    try:
        await thread.call(session.open)
        tables: dict[str, DirectTable | StoredTable] = {}
        for slot, (name, key) in enumerate(zip(query.tables, keys, strict=True)):
            if files := await thread.call(query.files_of, name):
                tables[name] = files
                continue
            write = partial(_encode_table, attempt, key, node.stage_of_input(slot), inputs[slot])
            async for barrier in store(attempt, key, write):
                yield barrier
            shape = attempt.progress(StoreProgress, key).shape
            tables[name] = StoredTable(attempt.state.spool(key), shape)
        await thread.call(session.start, tables)
        while block := await thread.call(session.next_block):
            yield [block]
    finally:
        close()
    for key in keys:
        attempt.state.retire(key)


def _encode_table(
    attempt: Attempt, key: str, name: str, works: WorkStream, spool: Spool
) -> BlockStream:
    """A table's records in Arrow's format. Its progress keeps the schema that holds them all."""
    collector, progress = TableCollector(name), attempt.progress(StoreProgress, key)

    def add_schema(schema: bytes) -> None:
        progress.shape = collector.merge_schemas(progress.shape, schema)

    next_store = store_in(attempt, spool)
    return run_storing_stage(attempt, key, name, works, collector, next_store, add_schema)


def _close_session(session: QuerySession, thread: SideThread) -> None:
    """This blocks, because DuckDB must let go of the spools even if the task is cancelled again."""
    session.interrupt()
    idle = thread.submit(lambda: None)
    while not wait([idle], _INTERRUPT_SECONDS).done:
        session.interrupt()
    closed = thread.submit(session.close)
    thread.shutdown()
    closed.result()
