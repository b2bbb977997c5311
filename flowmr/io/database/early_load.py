"""Loading a bounded flow's rows into an open transaction while the flow is still making more.

This is only an optimization. It reads the staged file on its own thread, so the flow never waits
for it. If anything stops it before its commit, the whole file is loaded at the end as usual.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from queue import SimpleQueue
from typing import Literal

from flowmr.io.database.connection import Database
from flowmr.io.database.insert import TableLoader
from flowmr.io.database.rows import read_inserts

# A flow that is silent for this long may be waiting for a lock that the transaction holds.
IDLE_SECONDS = 2.0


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
        self._commands: SimpleQueue[int | Literal["commit", "abandon"]] = SimpleQueue()
        self._busy: Database | None = None
        self._committing = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._serve, name="flowmr", daemon=True)
        self._thread.start()

    def extend(self, size: int) -> None:
        """The file now holds this many bytes."""
        self._commands.put(size)

    def commit(self) -> bool:
        """False if nothing was loaded. A failed commit raises, since its outcome is unknown."""
        self._commands.put("commit")
        self._thread.join()
        if self._committing and self._error:
            raise self._error
        return self._committing

    def abandon(self) -> None:
        self._commands.put("abandon")
        if database := self._busy:
            database.interrupt()

    def _serve(self) -> None:
        try:
            with self._database() as database, database.transaction():
                self._load_until_commit(database)
                # If the connection was lost, fail here, while it is certain nothing is committed.
                database.run("SELECT 1")
                self._committing = True
        except Exception as error:
            self._error = error

    def _load_until_commit(self, database: Database) -> None:
        loaded, command, loader = 0, None, None
        while command != "commit":
            size, command = loaded, self._commands.get(timeout=IDLE_SECONDS)
            while isinstance(command, int):
                size = command
                if self._commands.empty():
                    break
                command = self._commands.get()
            if command == "abandon":
                raise _Abandoned
            self._busy = database
            try:
                loader = loader or TableLoader(database, self._table)
                loader.load(read_inserts(self._path, loaded, size))
            finally:
                self._busy, loaded = None, size
