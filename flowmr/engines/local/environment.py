"""Keeps a warm worker in step with the driver: its directory, variables, paths and modules."""

from __future__ import annotations

import importlib.util
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Environment:
    directory: str
    variables: dict[str, str]
    path: list[str]
    arguments: list[str]

    @classmethod
    def current(cls) -> Environment:
        return cls(os.getcwd(), dict(os.environ), list(sys.path), list(sys.argv))

    def apply(self) -> None:
        os.chdir(self.directory)
        if os.environ != self.variables:
            os.environ.clear()
            os.environ.update(self.variables)
            time.tzset()
        sys.path[:], sys.argv[:] = self.path, self.arguments
        importlib.invalidate_caches()


class ImportTracker:
    """Finds the modules that users' functions have imported in a worker, to detect later edits."""

    def __init__(self) -> None:
        self._seen = set(sys.modules)

    def newly_loaded(self) -> dict[str, tuple[str, tuple[int, int] | None]]:
        """Each module imported since the last call: its file, and that file's time and size."""
        fresh, self._seen = sys.modules.keys() - self._seen, set(sys.modules)
        files = {name: _file_of(name) for name in fresh}
        return {
            name: (file, _file_stamp(file))
            for name, file in files.items()
            if file
            and name.partition(".")[0] not in {"flowmr", *sys.stdlib_module_names}
            # Upgrading a package rewrites its top file too, so only that one is watched.
            and not ("site-packages" in file and "." in name)
        }


def module_changed(name: str, file: str, stamp: tuple[int, int] | None) -> bool:
    """Whether a module that a worker holds has been edited, or its name means another file."""
    if _file_stamp(file) == stamp:
        return _file_of(name) not in (None, file)
    # Python checks a .pyc against its source only to the second, so it could miss a quick edit.
    with suppress(OSError, ValueError):
        os.unlink(importlib.util.cache_from_source(file))
    return True


def _file_stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _file_of(name: str) -> str | None:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None
