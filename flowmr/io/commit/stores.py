"""A store: where workers leave logs and finished files, on a disk or at a URL.

A worker on another machine may see nothing at the store's address, or something else. So a store
holds a token with a random name, and a worker uses the store only if it finds that token there.
The driver removes the token before it clears the store, which fences a worker that is late.
"""

from __future__ import annotations

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any, ClassVar, TypeAlias

from flowmr.errors import OutputError
from flowmr.io.commit.staging import TREE, Permit, Staging, translate_write_errors
from flowmr.io.files.filesystems import find_filesystem
from flowmr.io.files.storage_options import StorageOptions
from flowmr.structs import struct

# The name of a file in a store, an offset in it, and a length.
Extent: TypeAlias = tuple[str, int, int]
# By its name in the output, the key at which a finished file waits at a URL; "" if it is on disk.
Uploads: TypeAlias = dict[str, str]

TOKEN = "token"
# A client may retry for minutes when a firewall drops its packets.
_PROBE_SECONDS = 20
_READING_THREADS = 8


class Store(ABC):
    # A log can be written a piece at a time. If not, it is written once, whole.
    appendable: ClassVar[bool]

    @abstractmethod
    def is_reachable(self) -> bool:
        """Whether this process finds the token, and can write beside it."""

    @abstractmethod
    def write_log(self, name: str, chunks: Sequence[bytes]) -> None: ...

    @abstractmethod
    def adopt_log(self, path: str) -> None:
        """Make a file of the driver's staging directory a log, under the same name."""

    @abstractmethod
    def read_extents(self, extents: Sequence[Extent]) -> Iterable[bytes]: ...

    @abstractmethod
    def make_workspace(self) -> AbstractContextManager[Permit]:
        """A new directory on a disk, which only the caller uses. It is removed afterwards."""

    @abstractmethod
    def deliver(self, tree: str, names: Iterable[str]) -> Uploads:
        """Bring finished files to where the commit takes them from. Others may bring them too."""


@struct(frozen=True)
class DiskStore(Store):
    """The staging directory itself. Its token is the permit."""

    appendable = True
    permit: Permit

    def is_reachable(self) -> bool:
        permit = self.permit
        with suppress(OutputError), permit.held():
            with open(path := permit / f"probe-{os.urandom(8).hex()}", "xb") as probe:
                owner = os.fstat(probe.fileno()).st_uid
            os.unlink(path)
            # The driver might be unable to move or remove another user's files.
            return owner == os.stat(permit / permit.name).st_uid
        return False

    def write_log(self, name: str, chunks: Sequence[bytes]) -> None:
        with self.permit.held(), open(self.permit / name, "ab") as log:
            log.writelines(chunks)

    def adopt_log(self, path: str) -> None:
        pass

    def read_extents(self, extents: Sequence[Extent]) -> Iterator[bytes]:
        for name, offset, size in extents:
            with open(self.permit / name, "rb") as log:
                log.seek(offset)
                yield log.read(size)

    @contextmanager
    def make_workspace(self) -> Iterator[Permit]:
        import tempfile

        permit = self.permit
        with permit.held(), tempfile.TemporaryDirectory(dir=permit.path) as path:
            yield replace(permit, path=path, name=f"../{permit.name}")

    def deliver(self, tree: str, names: Iterable[str]) -> Uploads:
        delivered = dict.fromkeys(names, "")
        self.permit.make_directories(f"{TREE}/{name}" for name in delivered)
        for name in delivered:
            os.replace(f"{tree}/{name}", self.permit / f"{TREE}/{name}")
        return delivered


@struct(frozen=True)
class UrlStore(Store):
    """A hidden prefix at the output's URL. No key in it is written twice."""

    appendable = False
    # The output's URL, which gives the file system, and the prefix within that.
    url: str
    prefix: str
    # The writer's call, for errors.
    call: str
    temp_dir: str | None
    storage_options: StorageOptions | None

    def is_reachable(self) -> bool:
        return _probe(self)

    def write_log(self, name: str, chunks: Sequence[bytes]) -> None:
        with self._write(name) as key:
            self._system.pipe_file(key, b"".join(chunks))

    def adopt_log(self, path: str) -> None:
        with self._write(os.path.basename(path)) as key:
            self._system.put_file(path, key)
        os.unlink(path)

    def read_extents(self, extents: Sequence[Extent]) -> list[bytes]:
        from concurrent.futures import ThreadPoolExecutor

        system = self._system

        def read(extent: Extent) -> Any:
            name, offset, size = extent
            return system.cat_file(f"{self.prefix}/{name}", start=offset, end=offset + size)

        # Only the asynchronous file systems are known to be safe on several threads.
        with ThreadPoolExecutor(_READING_THREADS if system.async_impl else 1) as threads:
            return list(threads.map(read, extents))

    @contextmanager
    def make_workspace(self) -> Iterator[Permit]:
        import tempfile

        with translate_write_errors(self.call):
            staging = Staging(self.temp_dir or tempfile.gettempdir(), self.prefix, None)
            try:
                yield staging.make_permit(self.call)
            finally:
                staging.close(keep=False)

    def deliver(self, tree: str, names: Iterable[str]) -> Uploads:
        uploads = {}
        for name in names:
            with self._write(f"file-{os.urandom(8).hex()}") as uploads[name]:
                self._system.put_file(f"{tree}/{name}", uploads[name])
        return uploads

    @property
    def _system(self) -> Any:
        return find_filesystem(self.url, self.storage_options)[0]

    @contextmanager
    def _write(self, name: str) -> Iterator[str]:
        """Gives the key to write. If the driver has cleared the store meanwhile, it is removed."""
        with translate_write_errors(self.call):
            yield (key := f"{self.prefix}/{name}")
            if not self._has_token():
                with suppress(FileNotFoundError):
                    self._system.rm_file(key)
                raise OutputError(f"{self.call} failed: its staged output has been removed")

    def _has_token(self) -> bool:
        # `exists` may answer from a cached listing.
        with suppress(FileNotFoundError):
            return bool(self._system.cat_file(f"{self.prefix}/{TOKEN}"))
        return False


@lru_cache(maxsize=16)
def _probe(store: UrlStore) -> bool:
    reached = threading.Event()

    def try_to_write() -> None:
        # Each client has errors of its own, for a missing package, credential or route.
        with suppress(Exception):
            if store._has_token():
                store.write_log(f"probe-{os.urandom(8).hex()}", [b"probe"])
                reached.set()

    (thread := threading.Thread(target=try_to_write, daemon=True)).start()
    thread.join(_PROBE_SECONDS)
    return reached.is_set()
