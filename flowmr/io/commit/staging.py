"""A private directory where one run's output waits for its commit.

Its run holds a lock on the file `owner` inside it, which also names the run's checkpoint, if any.
So a later run can tell a directory that is in use from one that a killed run left, and remove that.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import time
import zlib
from contextlib import AbstractContextManager, suppress

from flowmr.errors import OutputError, translate_errors

PREFIX = ".flowmr-staging-"
# Holds the output that a commit is replacing, under its own name.
EARLIER = "earlier"
_OWNER = "owner"
# A run locks its new directory within this time.
_CLAIM_SECONDS = 60


class Staging:
    def __init__(self, parent: str, output: str, checkpoint: str | None) -> None:
        """With a checkpoint, this reopens the directory that an earlier run had for this output."""
        self.durable = checkpoint is not None
        token = os.urandom(8).hex()
        if checkpoint is not None:
            token = f"{zlib.crc32(os.fsencode(checkpoint + output)):08x}"
        self.path = os.path.join(parent, PREFIX + token)
        os.makedirs(parent, exist_ok=True)
        _sweep(parent)
        os.makedirs(self.path, 0o700, exist_ok=True)
        try:
            self._lock = _lock(self.path)
        except BlockingIOError:
            raise OutputError(f"another run with this checkpoint is writing {output}") from None
        try:
            os.pwrite(self._lock, os.fsencode(checkpoint or "") + b"\n", 0)
            self.sync(self / _OWNER, self.path, parent)
        except OSError:
            self.close(keep=self.durable)
            raise

    def __truediv__(self, name: str) -> str:
        return os.path.join(self.path, name)

    def sync(self, *paths: str) -> None:
        """Make files and directories survive a loss of power, if a checkpoint relies on them."""
        for path in paths if self.durable else ():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def clear(self, keep: set[str]) -> None:
        _restore(self.path)
        for entry in list(os.scandir(self.path)):
            if entry.name != _OWNER and entry.name not in keep:
                shutil.rmtree(entry) if entry.is_dir() else os.unlink(entry)

    def close(self, keep: bool) -> None:
        try:
            if not keep:
                _remove(self.path)
        finally:
            os.close(self._lock)


def translate_write_errors(call: str) -> AbstractContextManager[None]:
    return translate_errors(lambda cause: OutputError(f"{call} failed: {cause}"))


def _lock(path: str) -> int:
    """Raises BlockingIOError while the run that made the directory is alive."""
    # Some mounts give every file to one user, whoever made it.
    trusted = (os.geteuid(), os.stat(os.path.dirname(path)).st_uid)
    if os.path.islink(path) or os.stat(path).st_uid not in trusted:
        raise PermissionError(f"{path} belongs to another user")
    lock = os.open(os.path.join(path, _OWNER), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(lock)
        raise
    return lock


def _sweep(parent: str) -> None:
    """Remove the staging directories of dead runs."""
    with suppress(OSError):
        for path in [entry.path for entry in os.scandir(parent) if entry.name.startswith(PREFIX)]:
            with suppress(OSError):
                if not _is_reserved(path):
                    with open(_lock(path), "rb"):
                        _remove(path)


def _is_reserved(path: str) -> bool:
    """Whether a checkpoint can resume from it, or it is too new for its run to have locked it."""
    checkpoint_path = b""
    with suppress(FileNotFoundError), open(os.path.join(path, _OWNER), "rb") as owner:
        checkpoint_path = owner.read()
    if not checkpoint_path:
        return time.time() - os.stat(path).st_mtime < _CLAIM_SECONDS
    return os.path.isdir(checkpoint_path.removesuffix(b"\n"))


def _restore(path: str) -> None:
    """Put back an output that a commit moved aside, if the commit never replaced it."""
    with suppress(FileNotFoundError):
        for name in os.listdir(os.path.join(path, EARLIER)):
            home = os.path.join(os.path.dirname(path), name)
            if not os.path.lexists(home):
                os.rename(os.path.join(path, EARLIER, name), home)


def _remove(path: str) -> None:
    _restore(path)
    # Renamed first, so that `_restore` never puts back an output that is half removed.
    with suppress(FileNotFoundError):
        os.rename(os.path.join(path, EARLIER), os.path.join(path, "replaced"))
    shutil.rmtree(path, ignore_errors=True)
