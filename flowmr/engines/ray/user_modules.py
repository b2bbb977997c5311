"""The script's own modules, which travel with each run, since a node may not have them."""

from __future__ import annotations

import atexit
import hashlib
import importlib.util
import os
import shutil
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from flowmr.engines.ray.object_store import Serialized
from flowmr.errors import ConfigError
from flowmr.operators.calls.settings.apply import Setting, WorkerSettings
from flowmr.runtime.ambient.worker_end import get_worker_end
from flowmr.working_directory import find_working_directory

MOST_BYTES = 64 << 20

# In a worker: the digest of the modules that it installed last, and the directories that hold them.
_installed: tuple[str, list[str]] = ("", [])
# The action that it served last, and the settings in those modules.
_settings = b"", WorkerSettings()


@dataclass(frozen=True)
class UserModules:
    # For each entry of `sys.path` that is not Python's own: its source files, by relative name.
    roots: dict[str, dict[str, bytes]]
    digest: str
    directory: str
    # Only for workers on the driver's machine. Another node has credentials and paths of its own.
    environment: dict[str, str]
    # The modules' settings without their large values, and with them.
    settings: tuple[Setting, ...] = ()
    whole_settings: Serialized | None = None
    # The same for all the tasks of one action.
    action: bytes = b""

    @classmethod
    def current(cls, with_environment: bool) -> UserModules:
        roots: dict[str, dict[str, bytes]] = {root: {} for root in _own_roots()}
        digest, room = hashlib.sha256(), MOST_BYTES
        for root, files in roots.items():
            for path in _sources(Path(root)):
                with suppress(OSError):
                    content = files[str(path.relative_to(root))] = path.read_bytes()
                    digest.update(b"%b\0%b\0" % (os.fsencode(path), content))
                    room -= len(content)
                if room < 0:
                    raise ConfigError(
                        f"The Python files in {root} would go to every node, and are over "
                        f"{MOST_BYTES >> 20} MB. Give the script a directory of its own."
                    )
        environment = dict(os.environ) if with_environment else {}
        return cls(roots, digest.hexdigest(), find_working_directory() or os.sep, environment)

    def with_settings(self, settings: Sequence[Setting]) -> UserModules:
        abridged, whole = tuple(each.abridge() for each in settings), Serialized.of(settings)
        return replace(self, settings=abridged, whole_settings=whole, action=os.urandom(16))

    def install(self) -> None:
        """In a worker: make the script's modules importable, in place of any earlier run's."""
        global _installed, _settings
        if _settings[0] != self.action:
            _settings[1].restore()
            _settings = self.action, _settings[1]
        os.environ.update(self.environment)
        with suppress(OSError):
            os.chdir(self.directory)
        if _installed[0] == self.digest:
            return
        _unload(_installed[1] or list(self.roots))
        directories = [_find_or_copy(root, files) for root, files in self.roots.items()]
        sys.path[:] = directories + [
            path for path in sys.path if path not in directories + _installed[1]
        ]
        importlib.invalidate_caches()
        _installed, _settings = (self.digest, directories), (self.action, WorkerSettings())

    def apply_settings(self) -> None:
        get_worker_end().imports.after_import = _settings[1].apply_deferred
        if _settings[1].apply(self.settings) and self.whole_settings:
            _settings[1].apply(self.whole_settings.load())


def _own_roots() -> Iterator[str]:
    libraries = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    paths = sys.path if find_working_directory() else filter(os.path.isabs, sys.path)
    for root in map(os.path.abspath, paths):
        if os.path.isdir(root) and not any(map(Path(root).is_relative_to, libraries)):
            yield root


def _sources(root: Path) -> Iterator[Path]:
    """Modules and packages. One with compiled parts, as flowmr is, must be installed instead."""
    for entry in sorted(root.glob("*")):
        if not entry.stem.isidentifier() or entry.name == "flowmr":
            continue
        if entry.suffix == ".py":
            yield entry
        elif os.path.exists(entry / "__init__.py") or _is_imported(entry):
            files = sorted(entry.rglob("*.*"))
            if not any(file.name.endswith(tuple(EXTENSION_SUFFIXES)) for file in files):
                yield from (file for file in files if file.suffix == ".py")


def _is_imported(directory: Path) -> bool:
    return str(directory) in getattr(sys.modules.get(directory.name), "__path__", ())


def _find_or_copy(root: str, files: dict[str, bytes]) -> str:
    """`root` if this node has the same files there, so data files are found too; else a copy."""
    with suppress(OSError):
        if all(Path(root, name).read_bytes() == content for name, content in files.items()):
            return root
    copy = tempfile.mkdtemp(prefix="flowmr-modules-")
    atexit.register(shutil.rmtree, copy, ignore_errors=True)
    for name, content in files.items():
        Path(copy, name).parent.mkdir(parents=True, exist_ok=True)
        Path(copy, name).write_bytes(content)
    return copy


def _unload(directories: list[str]) -> None:
    """Have the modules that came from these directories imported afresh."""
    sources = {str(path) for each in directories for path in _sources(Path(each))}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if file in sources and not name.startswith("flowmr."):
            del sys.modules[name]
            # Cached bytecode is checked only to the second, which a quick edit can fall within.
            with suppress(OSError):
                os.unlink(importlib.util.cache_from_source(file))
