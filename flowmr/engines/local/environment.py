"""What a warm worker must have in common with the driver, at the start of each run."""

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
    environment: dict[str, str]
    path: list[str]
    arguments: list[str]

    @classmethod
    def current(cls) -> Environment:
        return cls(os.getcwd(), dict(os.environ), list(sys.path), list(sys.argv))

    def adopt(self) -> None:
        os.chdir(self.directory)
        if os.environ != self.environment:
            os.environ.clear()
            os.environ.update(self.environment)
            time.tzset()
        sys.path[:], sys.argv[:] = self.path, self.arguments
        importlib.invalidate_caches()


class Imports:
    """The files of the modules that a worker's functions have brought in."""

    def __init__(self) -> None:
        self._seen = set(sys.modules)

    def newly_loaded(self) -> dict[str, tuple[str, tuple[int, int] | None]]:
        """By module name: the file, and its stamp."""
        fresh, self._seen = sys.modules.keys() - self._seen, set(sys.modules)
        files = {name: _file_of(name) for name in fresh}
        return {
            name: (file, stamp(file))
            for name, file in files.items()
            if file
            and name.partition(".")[0] not in {"flowmr", *sys.stdlib_module_names}
            # Upgrading a package rewrites its top file too, so that stands for the rest.
            and not ("site-packages" in file and "." in name)
        }


def has_changed(name: str, file: str, loaded: tuple[int, int] | None) -> bool:
    """Whether a module that a worker holds has been edited, or the name now means another."""
    if stamp(file) == loaded:
        return _file_of(name) not in (None, file)
    # Cached bytecode is checked only to the second, which a quick edit can fall within.
    with suppress(OSError, ValueError):
        os.unlink(importlib.util.cache_from_source(file))
    return True


def stamp(file: str) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _file_of(name: str) -> str | None:
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return file if isinstance(file, str) else None
