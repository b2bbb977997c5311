"""Recognises a container that has been captured before and has not changed since.

Dicts and lists have no weak references, so a snapshot keeps its container alive. A thread therefore
looks every few seconds for those that nothing else holds, and lets go of them.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import threading
import time
import weakref
from collections.abc import Container, Sized
from typing import NamedTuple

from flowmr.kernels._native import Snapshot
from flowmr.operators.calls.tables import cache
from flowmr.operators.calls.tables.table import Table, take_snapshot

_SWEEP_SECONDS = 2.0
# An object's header, its slot in the container, and its entry in a snapshot.
_ITEM_BYTES = 64
_SWEEPER = "flowmr-tables"


class Original(NamedTuple):
    snapshot: Snapshot
    table: Table
    length: int


# By the id of the container. The least recently used comes first.
_originals: dict[int, Original] = {}
# One object for each digest, so that its end means that no flow needs that table.
_tables: weakref.WeakValueDictionary[bytes, Table] = weakref.WeakValueDictionary()
# Threads that capture one container at once must not each pickle it.
_lock = threading.RLock()


def capture(container: Sized) -> Original | None:
    """The container as it is now, or None if it holds something that could change unseen."""
    with _lock:
        return _capture(container)


def _capture(container: Sized) -> Original | None:
    known = _originals.pop(id(container), None)
    original = known if known and known.snapshot.is_current() else _pickle(container)
    if original:
        _originals[id(container)] = original
        for oldest in list(_originals)[: -cache.MAX_TABLES]:
            _originals.pop(oldest, None)
        if all(thread.name != _SWEEPER for thread in threading.enumerate()):
            threading.Thread(target=_sweep_regularly, name=_SWEEPER, daemon=True).start()
    return original


def forget(identities: Container[int]) -> None:
    """Let go of containers that were captured only to learn their digests."""
    with _lock:
        for identity in [each for each in list(_originals) if each in identities]:
            _originals.pop(identity, None)


def sweep() -> None:
    """Let go of the containers that the user has dropped, emptied or resized."""
    for identity, (snapshot, _, length) in list(_originals.items()):
        if not snapshot.holders or len(snapshot.root) != length:
            _originals.pop(identity, None)


def _sweep_regularly() -> None:
    while _originals:
        time.sleep(_SWEEP_SECONDS)
        sweep()


def _pickle(container: Sized) -> Original | None:
    sweep()
    if (snapshot := take_snapshot(container)) is None:
        return None
    # For plain data this gives the bytes of `pickling.dumps`, without its call for each object.
    pickled = pickle.dumps(container, protocol=5)
    # Another thread may have changed it meanwhile.
    if not snapshot.is_current():
        return None
    digest = hashlib.sha256(pickled).digest()
    if (table := _tables.get(digest)) is None:
        nbytes = len(pickled) + snapshot.items * _ITEM_BYTES
        table = _tables[digest] = Table(digest, type(container), nbytes, pickled)
        weakref.finalize(table, cache.forget, digest)
    return Original(snapshot, table, len(container))


def _renew_lock() -> None:
    """In a forked child, where a thread that no longer exists may have held it."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
