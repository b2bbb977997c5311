"""A large container that a function captured, pickled apart from that function."""

from __future__ import annotations

import io
import pickle
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from flowmr.kernels._native import Snapshot
from flowmr.operators.calls.tables import cache
from flowmr.operators.storage.built_once import BuiltOnce

_FACTORIES = (None, int, float, str, bool, list, set, dict, tuple, Counter)


@dataclass(frozen=True)
class Table:
    """It pickles whole, unless it is for the workers: see `cache.sharing`."""

    # Of the pickle.
    digest: bytes
    kind: type = field(compare=False)
    # About what one loaded copy takes in memory.
    nbytes: int = field(compare=False)
    # The pickle, or its size if it is at the start of `shared.file`.
    pickled: bytes | int = field(compare=False, repr=False)
    shared: BuiltOnce | None = field(default=None, compare=False, repr=False)

    def read(self) -> bytes:
        if isinstance(self.pickled, bytes):
            return self.pickled
        assert self.shared
        return self.shared.file.read(0, self.pickled)

    def load(self) -> Any:
        return pickle.load(_YieldingReader(self.read()))

    def _share(self) -> Table:
        """The same table in shared memory, where it stays for as long as the cache keeps it."""
        entry = cache.find(self.digest, self.nbytes)
        with entry.lock:
            if not entry.shared:
                shared, pickled = BuiltOnce(), self.read()
                shared.file.append(pickled)
                entry.shared = Table(self.digest, self.kind, self.nbytes, len(pickled), shared)
            return entry.shared

    def __reduce__(self) -> tuple[Any, ...]:
        sent = cache.sent_tables.get()
        if sent is None or (self not in sent and len(sent) >= cache.MAX_TABLES):
            return Table, (self.digest, self.kind, self.nbytes, self.read())
        handle = sent[self] = sent.get(self) or self._share()
        return Table, (self.digest, self.kind, self.nbytes, handle.pickled, handle.shared)


class _YieldingReader(io.BytesIO):
    """Runs Python code for each frame of a pickle, which lets other threads take the GIL.

    A worker that kept the GIL for a whole table would be taken for stalled.
    """

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size)


def take_snapshot(container: object) -> Snapshot | None:
    """None unless all that the container's pickle depends on is in the snapshot."""
    return Snapshot.take(container, _is_plain)


def _is_plain(value: Any) -> bool:
    cls = type(value)
    if cls is defaultdict:
        return any(value.default_factory is each for each in _FACTORIES)
    if cls is datetime or cls is time:
        return value.tzinfo is None or value.tzinfo is UTC
    decimal = getattr(sys.modules.get("decimal"), "Decimal", None)
    return cls in (Counter, date, timedelta, complex, decimal)
