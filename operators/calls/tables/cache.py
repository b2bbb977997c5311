"""What one process keeps of captured tables between actions, by their digests.

Threads share it without a lock, since a garbage collection may `forget` at any time. So each change
is one operation on a dict or a list, and an entry that is in use is never taken out and put back.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import field
from typing import TYPE_CHECKING, Any, TypeAlias

from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.operators.calls.tables.copies import Copy
    from flowmr.operators.calls.tables.table import Table

MAX_TABLES = 32

# For each table that a run's workers have been sent, the same in shared memory.
SentTables: TypeAlias = "dict[Table, Table]"


@struct()
class Entry:
    # About what one loaded copy takes in memory.
    nbytes: int
    # The loaded copies that no run is using.
    idle: list[Copy] = field(default_factory=list)
    # The ids of the `Loans` that have the other copies, and how long the last took to load.
    borrowers: set[int] = field(default_factory=set)
    load_seconds: float = 0.0
    # The native lookup's parts, by the function that builds each.
    built: dict[Callable[[Any], Any], Any] = field(default_factory=dict)
    # In a driver, the table as its workers are given it.
    shared: Table | None = None
    # Held to take or load a copy, or to set `shared`, so that threads repeat none of that work.
    lock: threading.RLock = field(default_factory=threading.RLock)


# The least recently used comes first.
_entries: OrderedDict[bytes, Entry] = OrderedDict()
sent_tables: ContextVar[SentTables | None] = ContextVar("flowmr.tables", default=None)


@contextmanager
def sharing(sent: SentTables) -> Iterator[None]:
    """Within this, a table pickles as a handle, which is valid for as long as `sent` is kept."""
    token = sent_tables.set(sent)
    try:
        yield
    finally:
        sent_tables.reset(token)


def find(digest: bytes, nbytes: int) -> Entry:
    entry = _entries.setdefault(digest, Entry(nbytes))
    with suppress(KeyError):
        _entries.move_to_end(digest)
    for oldest in list(_entries)[:-MAX_TABLES]:
        forget(oldest)
    return entry


def forget(digest: bytes) -> None:
    _entries.pop(digest, None)


def list_digests() -> frozenset[bytes]:
    return frozenset(_entries)


def keep_only(digests: Set[bytes]) -> None:
    """A worker lets go of the tables that its driver has let go of."""
    for digest in list_digests() - digests:
        forget(digest)


def trim(limit: int) -> None:
    """Free the copies and lookups that do not fit in `limit` bytes, the oldest first."""
    for entry in reversed(list(_entries.values())):
        room = limit // entry.nbytes
        if not room:
            entry.built.clear()
        del entry.idle[room:]
        limit -= entry.nbytes * max(len(entry.idle), bool(entry.built))
