"""Keeps a warm worker in step with the driver's directory, variables, settings and modules."""

from __future__ import annotations

import importlib.util
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import field
from typing import TypeAlias

from flowmr.operators.calls.settings.apply import WorkerSettings
from flowmr.operators.calls.tables import cache as table_cache
from flowmr.runtime.ambient.caller_end import AmbientState
from flowmr.runtime.ambient.random_streams import Seeds
from flowmr.runtime.ambient.worker_end import get_worker_end
from flowmr.structs import struct
from flowmr.working_directory import enter_working_directory, find_working_directory

# When a file's content or metadata last changed, and its size. None if there is no such file.
Stamp: TypeAlias = tuple[int, int] | None
# A module's name, its file, and that file's stamp when it was imported.
ImportedModule: TypeAlias = tuple[str, str, Stamp]


@struct(frozen=True)
class Environment:
    directory: str | None
    variables: dict[str, str]
    path: list[str]
    arguments: list[str]
    ambient: AmbientState
    # The digests of the captured tables that the driver keeps. Runs may differ in these alone.
    tables: frozenset[bytes] = field(compare=False)

    @classmethod
    def current(cls, ambient: AmbientState) -> Environment:
        directory, tables = find_working_directory(), table_cache.list_digests()
        return cls(directory, dict(os.environ), list(sys.path), list(sys.argv), ambient, tables)

    def apply(self, seeds: Seeds) -> None:
        enter_working_directory(self.directory)
        if os.environ != self.variables:
            os.environ.clear()
            os.environ.update(self.variables)
            time.tzset()
        sys.path[:], sys.argv[:] = self.path, self.arguments
        get_worker_end().set_process_state(self.ambient, seeds)


class WorkerEnvironment:
    """What all the lanes of a worker share: one `Environment`, and the modules that it imported."""

    def __init__(self, event_pipe: int) -> None:
        # The descriptor that every lane writes its events to.
        self.event_pipe = event_pipe
        self.settings = WorkerSettings()
        get_worker_end().imports.after_import = self.settings.apply_deferred
        self._lock = threading.Lock()
        self._owner: int | None = None
        self._seen = set(sys.modules)
        self._seen_at = 0
        self._imported: list[ImportedModule] = []

    def enter(self, environment: Environment, owner: int, seeds: Seeds) -> None:
        """`owner` is the run that found the pool idle. Those that join it change nothing."""
        with self._lock:
            if owner != self._owner:
                self._owner, self._seen_at = owner, time.time_ns()
                self.settings.restore()
                environment.apply(seeds)
            # It raises KeyError if two threads call it at once.
            importlib.invalidate_caches()
        table_cache.keep_only(environment.tables)

    def imported_modules(self) -> list[ImportedModule]:
        """Those that users' functions have imported, so that the driver can detect later edits."""
        with self._lock:
            since, self._seen_at = self._seen_at, time.time_ns()
            before, self._seen = self._seen, set(sys.modules)
            for name in self._seen - before:
                if (file := _file_of(name)) and _is_watched(name, file):
                    stamp = _file_stamp(file)
                    if stamp and stamp[0] > since:
                        stamp = 0, 0  # It may have changed after its import, so nothing matches.
                    self._imported.append((name, file, stamp))
            return list(self._imported)


def _is_watched(name: str, file: str) -> bool:
    package = name.partition(".")[0]
    # Upgrading a package rewrites its top file too, so only that one is watched.
    is_installed_part = "site-packages" in file and name != package
    return package != "flowmr" and package not in sys.stdlib_module_names and not is_installed_part


def module_changed(name: str, file: str, stamp: Stamp) -> bool:
    """Whether a module that a worker holds has been edited, or its name means another file."""
    if _file_stamp(file) == stamp:
        return _file_of(name) not in (None, file)
    # Python checks a .pyc against its source only to the second, so it could miss a quick edit.
    with suppress(OSError, ValueError):
        os.unlink(importlib.util.cache_from_source(file))
    return True


def _file_stamp(file: str) -> Stamp:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size


def _file_of(name: str) -> str | None:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None
