"""A private directory where one run's output waits for its commit.

Its run holds a lock on the file `owner` inside it, which also names the run's checkpoint, if any.
So a later run can tell a directory that is in use from one that a killed run left, and remove that.

Workers write in it under a permit, which a rollback revokes. So a worker of an earlier attempt that
has not yet died cannot touch the files of the next.
"""

from __future__ import annotations

import fcntl
import os
import pickle
import shutil
import stat
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, BinaryIO, NoReturn

from flowmr.errors import OutputError, translate_errors
from flowmr.io.files.filesystems import hide_credentials
from flowmr.structs import struct

PREFIX = ".flowmr-staging-"
# Holds the output that a commit is replacing, under its own name.
EARLIER = "earlier"
# Holds the finished files, under their real names.
TREE = "tree"
# Holds a directory for each bucket, with its files and its receipt.
PARTED = "parted"
# What `EARLIER` becomes once it is not to be put back.
_REPLACED = "replaced"
_OWNER = "owner"
_PERMIT = "permit-"
# A run locks its new directory within this time.
_CLAIM_SECONDS = 60


class _Directory:
    path: str
    # A checkpoint relies on its files.
    durable: bool

    def __truediv__(self, name: str) -> str:
        return f"{self.path}/{name}"

    def sync(self, *paths: str) -> None:
        """Make files and directories survive a loss of power, if a checkpoint relies on them."""
        for path in paths if self.durable else ():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


@struct(frozen=True)
class Permit(_Directory):
    """Lets any process write in a staging directory, until that is cleared or closed."""

    path: str
    durable: bool
    # The writer's call, for errors.
    call: str
    # The file that stands for the permit. Its holders share a lock on it.
    name: str
    # The permissions that the driver's umask gives. A worker may have another umask.
    file_mode: int
    directory_mode: int

    @contextmanager
    def held(self) -> Iterator[None]:
        """Raises OutputError if it has been revoked, and for any failure inside."""
        with translate_write_errors(self.call), open(self / self.name, "rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            os.stat(file.name)  # It may have been revoked while this waited for the lock.
            yield

    def make_directories(self, names: Iterable[str]) -> None:
        """Make the directories on the way to these relative paths, as the driver would."""
        for name in list_ancestors(names):
            with suppress(FileExistsError):
                os.mkdir(self / name)
            _set_permissions(self / name, self.directory_mode)

    def remove(self, names: Iterable[str]) -> None:
        with self.held():
            for name in names:
                _remove_entry(self / name)

    def set_file_mode(self, path: str) -> None:
        _set_permissions(path, self.file_mode)


class Staging(_Directory):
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

    def make_permit(self, call: str) -> Permit:
        name = _PERMIT + os.urandom(8).hex()
        # The umask cannot be read without changing it for every thread, so this sees its effect.
        open(self / name, "xb").close()
        os.makedirs(self / PARTED, exist_ok=True)
        file_mode, directory_mode = (os.stat(self / n).st_mode & 0o777 for n in (name, PARTED))
        return Permit(self.path, self.durable, call, name, file_mode, directory_mode)

    def clear(self, keep: set[str]) -> None:
        self.revoke_permits()
        _restore(self.path)
        for entry in list(os.scandir(self.path)):
            if entry.name != _OWNER and entry.name not in keep:
                _remove_entry(entry.path)

    def list_replaced(self) -> list[str]:
        """Give up the output that the commit replaced, and name its entries for removal."""
        _give_up_earlier(self.path)
        homes = [f"{_REPLACED}/{name}" for name in os.listdir(self / _REPLACED)]
        return [f"{home}/{name}" for home in homes for name in os.listdir(self / home)]

    def close(self, keep: bool) -> None:
        try:
            self.revoke_permits()
            if not keep:
                _remove(self.path)
        finally:
            os.close(self._lock)

    def revoke_permits(self) -> None:
        """Waits for their holders to finish, or to die."""
        with suppress(FileNotFoundError):
            for name in [name for name in os.listdir(self.path) if name.startswith(_PERMIT)]:
                with open(self / name, "r+b") as permit:
                    fcntl.flock(permit, fcntl.LOCK_EX)
                    os.unlink(permit.name)


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"a staged file names {module}.{name}, so it is not flowmr's")


def load_plain(file: BinaryIO) -> Any:
    """The next pickle in a staged file, which may hold only built-in values.

    Whoever can write beside an output can replace its staging directory, and must not get to run
    code that way.
    """
    return _PlainUnpickler(file).load()


def translate_write_errors(call: str) -> AbstractContextManager[None]:
    return translate_errors(lambda cause: OutputError(f"{call} failed: {hide_credentials(cause)}"))


def list_ancestors(names: Iterable[str]) -> list[str]:
    """All that comes before a "/" in these relative paths, with each parent first."""
    paths = (name.split("/") for name in names)
    return sorted({"/".join(steps[:depth]) for steps in paths for depth in range(1, len(steps))})


def _set_permissions(path: str, permissions: int) -> None:
    """Only if they differ, since a disk that has no permissions may refuse to set them."""
    mode = stat.S_IMODE(os.stat(path).st_mode)
    if mode & 0o777 != permissions:
        os.chmod(path, mode & ~0o777 | permissions)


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


def _give_up_earlier(path: str) -> None:
    """Rename it, so that `_restore` never puts back an output that is half removed."""
    _restore(path)
    with suppress(FileNotFoundError):
        os.rename(os.path.join(path, EARLIER), os.path.join(path, _REPLACED))


def _remove(path: str) -> None:
    _give_up_earlier(path)
    shutil.rmtree(path, ignore_errors=True)


def _remove_entry(path: str) -> None:
    shutil.rmtree(path) if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink(path)
