"""A head start on a bounded load: rows go into an open transaction while the flow makes more.

It is only ever a shortcut. It follows the staged file on a thread of its own, so the flow never
waits for it, and whatever stops it before its commit leaves that file to be loaded at the end.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Literal

from flowmr.io.database.connection import Database
from flowmr.io.database.rows import loads_in

# A flow that is silent for this long may be waiting for a lock that the transaction holds.
PATIENCE_SECONDS = 2.0


class _Abandoned(Exception):
    pass


class EarlyLoad:
    def __init__(
        self,
        database: Callable[[], AbstractContextManager[Database]],
        table: Sequence[str],
        path: str,
    ) -> None:
        self._database, self._table, self._path = database, table, path
        self._orders: SimpleQueue[int | Literal["commit", "abandon"]] = SimpleQueue()
        self._busy: Database | None = None
        self._committing = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._serve, name="flowmr", daemon=True)
        self._thread.start()

    def extend(self, size: int) -> None:
        """The file now holds this many bytes."""
        self._orders.put(size)

    def commit(self) -> bool:
        """False if no row has gone in. A failed commit raises, since its rows may have."""
        self._orders.put("commit")
        self._thread.join()
        if self._committing and self._error:
            raise self._error
        return self._committing

    def abandon(self) -> None:
        self._orders.put("abandon")
        if database := self._busy:
            database.interrupt()

    def _serve(self) -> None:
        try:
            with self._database() as database, database.transaction():
                self._follow(database)
                # A connection that was lost meanwhile shows here, where nothing is in doubt.
                database.run("SELECT 1")
                self._committing = True
        except Exception as error:
            self._error = error

    def _follow(self, database: Database) -> None:
        loaded, order = 0, None
        while order != "commit":
            size, order = loaded, self._orders.get(timeout=PATIENCE_SECONDS)
            while isinstance(order, int):
                size = order
                if self._orders.empty():
                    break
                order = self._orders.get()
            if order == "abandon":
                raise _Abandoned
            self._busy = database
            try:
                database.insert(database.quote(*self._table), loads_in(self._path, loaded, size))
            finally:
                self._busy, loaded = None, size
