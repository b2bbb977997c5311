"""Lends a process's loaded copies of a table to functions, one function at a time.

A function may change its copy. So a copy comes back only when its run ends, and is lent again only
if a snapshot shows that it is unchanged, and nothing else refers to it.

A run that finds every copy lent waits for as long as a load takes, and only then loads another. So
short runs take turns with one copy, and a run that feeds another is only delayed.
"""

from __future__ import annotations

import gc
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from flowmr.compiler.kept_tables import StandIn, kept_copies
from flowmr.kernels._native import Snapshot
from flowmr.operators.calls.tables import cache
from flowmr.operators.calls.tables.table import Table, take_snapshot
from flowmr.operators.context import Context

T = TypeVar("T")

# Further copies are not kept, or a function that is loaded for each split would pile them up.
_MAX_COPIES = 4
# A worker keeps tables in this part of its share of `memory`.
_MEMORY_DIVISOR = 2
_POLL_SECONDS = 0.005


class Copy:
    """A loaded table, and what the compiler has derived from it."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        # While it is lent: the handle that is valid in that run, and who has it.
        self.table: Table | None = None
        self.borrower: Hashable = None
        # Something else referred to it when a run last looked for a copy.
        self.was_held = False
        self._derived: dict[Callable[[Any], Any], Any] = {}
        kept_copies[id(snapshot.root)] = self

    def derive(self, compute: Callable[[Any], T]) -> T:
        if compute in self._derived:
            result: T = self._derived[compute]
            return result
        result = compute(self.snapshot.root)
        if self.snapshot.is_current():
            self._derived[compute] = result
        return result

    def share(self, compute: Callable[[Any], T]) -> T:
        if not (table := self.table):
            return compute(self.snapshot.root)
        snapshot = self.snapshot
        return _build(
            table, lambda: snapshot.root if snapshot.is_current() else table.load(), compute
        )


class Loans:
    """The copies that one run has borrowed in one worker."""

    def __init__(self, context: Context) -> None:
        self._lent: defaultdict[Table, list[Copy]] = defaultdict(list)
        self._limit = context.options.memory // context.workers // _MEMORY_DIVISOR
        context.exits.callback(self._give_back)

    @classmethod
    def of(cls, context: Context) -> Loans:
        return context.cached(cls, lambda: cls(context))

    def borrow(self, table: Table, borrower: Hashable) -> Any:
        """A copy that nothing else has."""
        lent = self._lent[table]
        if len(lent) >= _MAX_COPIES:
            return table.load()
        entry = cache.find(table.digest, table.nbytes)
        with entry.lock:
            if not (copy := self._wait_for_copy(entry)):
                started = time.monotonic()
                snapshot = take_snapshot(container := table.load())
                if snapshot is None:
                    return container
                copy, entry.load_seconds = Copy(snapshot), time.monotonic() - started
            entry.borrowers.add(id(self))
        copy.table, copy.borrower, copy.was_held = table, borrower, False
        lent.append(copy)
        return copy.snapshot.root

    def peek(self, table: Table, borrower: Hashable) -> Any:
        """A copy to read, which `borrower` may have already."""
        for copy in self._lent[table]:
            if copy.borrower == borrower:
                return copy.snapshot.root
        return self.borrow(table, borrower)

    def stand_in(self, table: Table) -> StandIn:
        return StandIn(table.kind, partial(_build, table, table.load))

    def _wait_for_copy(self, entry: cache.Entry) -> Copy | None:
        deadline = time.monotonic() + entry.load_seconds
        while not (copy := _take_idle(entry.idle)):
            if not (entry.borrowers - {id(self)} or entry.idle) or time.monotonic() > deadline:
                break
            time.sleep(_POLL_SECONDS)
        return copy

    def _give_back(self) -> None:
        for table, copies in self._lent.items():
            for copy in copies:
                copy.table = copy.borrower = None
            entry = cache.find(table.digest, table.nbytes)
            entry.idle.extend(copies)
            entry.borrowers.discard(id(self))
        self._lent.clear()
        cache.trim(self._limit)


def _take_idle(idle: list[Copy]) -> Copy | None:
    # A function of an earlier run is often garbage in a cycle. A young one is cheap to collect.
    for generation in (None, 1, 2):
        if generation and idle:
            gc.collect(generation)
        for copy in list(idle):
            if not copy.snapshot.holders and _remove(idle, copy) and copy.snapshot.is_current():
                return copy
    # What holds a copy may be a run that is just ending, so it is dropped only the second time.
    for copy in list(idle):
        if copy.was_held:
            _remove(idle, copy)
        copy.was_held = True
    return None


def _remove(idle: list[Copy], copy: Copy) -> bool:
    """False if another thread has trimmed it away."""
    with suppress(ValueError):
        idle.remove(copy)
        return True
    return False


def _build(table: Table, load: Callable[[], Any], compute: Callable[[Any], T]) -> T:
    """`compute(load())`, unless this process or another worker has that already."""
    built, shared = cache.find(table.digest, table.nbytes).built, table.shared
    try:
        result: T = built[compute]
    except KeyError:
        result = (
            shared.get(compute.__name__, lambda: compute(load())) if shared else compute(load())
        )
        built[compute] = result
    return result
