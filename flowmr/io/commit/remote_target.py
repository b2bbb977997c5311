"""Output at an fsspec URL.

Object stores have no rename, but an upload or a copy appears there whole. File systems show a file
while it grows, but can rename it. A commit relies on one or the other.
"""

import errno
import os
import pickle
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from functools import partial

from flowmr.config.options import Options
from flowmr.errors import OutputError
from flowmr.io.commit.staging import PREFIX, TREE, Permit, Staging, load_plain
from flowmr.io.commit.stores import TOKEN, Store, Uploads, UrlStore
from flowmr.io.commit.target import UPLOADS, Target
from flowmr.io.files.filesystems import find_filesystem
from flowmr.io.files.storage_options import StorageOptions
from flowmr.operators.protocols import SinkTask

_HDFS = {"arrow_hdfs", "hdfs", "viewfs"}
_FILE_SYSTEMS = {"file", "local", "ftp", "sftp", "smb", "ssh", "webhdfs", *_HDFS}
_WITH_BUCKETS = {"s3", "s3a", "gs", "gcs"}
_TEMPORARY_PREFIX = ".uploading-"


class RemoteTarget(Target):
    def __init__(
        self,
        url: str,
        directory: bool,
        parts: re.Pattern[str],
        storage_options: StorageOptions | None,
    ) -> None:
        super().__init__(re.sub(r"(?<=://)[^/@]*@", "", url), directory, parts)
        self._system, root = find_filesystem(url, storage_options)
        self._root: str = root.rstrip("/")
        self._scheme = url.partition(":")[0].lower()
        self._renames = self._scheme in _FILE_SYSTEMS
        self._transfer = self._rename if self._renames else self._system.cp_file
        self._url, self._storage_options = url, storage_options
        # Holds the store. It is inside a directory, since credentials may reach nothing else.
        parent, _, base = self._root.rpartition("/")
        self._home = f"{self._root}/{PREFIX}store" if directory else f"{parent}/{PREFIX}{base}"
        self._store: UrlStore | None = None
        self._made_root = False

    def stage(self, options: Options) -> Staging:
        if self._scheme in _WITH_BUCKETS:
            self._check_bucket(self._root.partition("/")[0])
        import tempfile

        parent = options.checkpoint or options.temp_dir or tempfile.gettempdir()
        staging = Staging(parent, self.path, options.checkpoint)
        self._remove_home()  # A killed run may have left it.
        return staging

    def open_store(self, permit: Permit, temp_dir: str | None) -> UrlStore | None:
        """None unless the driver may remove, write and move objects there, as the commit must."""
        prefix = f"{self._home}/{os.urandom(8).hex()}"
        store = UrlStore(self._url, prefix, permit.call, temp_dir, self._storage_options)
        token = f"{store.prefix}/{TOKEN}"
        try:
            with suppress(FileNotFoundError):
                self._system.rm_file(token)
            self._store = store
            if not self._system.async_impl:
                self._made_root = self.directory and self._find_kind() is None
                self._system.makedirs(store.prefix, exist_ok=True)
            self._system.pipe_file(f"{token}-new", b"token")
            self._transfer(f"{token}-new", token)
        except Exception:  # Each client has errors of its own.
            self.close_store()
        return self._store

    def close_store(self) -> None:
        store, self._store = self._store, None
        if store:
            with suppress(Exception):
                self._system.rm_file(f"{store.prefix}/{TOKEN}")
            self._remove_home()
            if self._made_root:
                with suppress(Exception):
                    self._remove_if_empty(self._root)

    def replace(self, staging: Staging, tree: str, names: Iterable[str]) -> None:
        try:
            super().replace(staging, tree, names)
        finally:
            with suppress(OSError):
                self._system.rm(self._resolve(UPLOADS).rstrip("/"), recursive=True)

    def put(self, staging: Staging, file: str, name: str) -> None:
        key = self._make_parents(name)
        if name in self.uploads:
            self._transfer(self.uploads[name], key)
            return
        if self._renames:
            directory, _, base = key.rpartition("/")
            self._system.put_file(file, temporary := f"{directory}/{_TEMPORARY_PREFIX}{base}")
            self._rename(temporary, key)
        else:
            self._system.put_file(file, key)
        os.unlink(file)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._system.rm_file(self._resolve(name))
        while self._renames and (name := name.rpartition("/")[0]):
            self._remove_if_empty(self._resolve(name))

    def _rename(self, source: str, key: str) -> None:
        """Replace any file at `key`, which HDFS and SMB do not do unless they are asked."""
        system = self._system
        if self._scheme in _HDFS:
            system.mv(source, key, overwrite=True)
            return
        if self._scheme == "webhdfs":
            # fsspec's `mv` sends no options, and ignores the `false` with which HDFS refuses.
            system._call("RENAME", "put", source, destination=key, renameoptions="OVERWRITE")
        else:
            try:
                system.mv(source, key)
            except OSError as error:
                if error.errno != errno.EEXIST:
                    raise
        # SMB and HttpFS gateways cannot replace a file in one step.
        if system.exists(source) and system.isfile(key):
            system.rm_file(key)
            system.mv(source, key)
        if system.exists(source):
            raise OutputError(f"{self.path}: the file system refused to rename {source} to {key}")

    def _remove_if_empty(self, directory: str) -> None:
        # On some file systems `rmdir` takes the content too, and in WebHDFS it does nothing.
        with suppress(FileNotFoundError):
            if not self._system.ls(directory):
                remove = self._system.rm if self._scheme == "webhdfs" else self._system.rmdir
                remove(directory)

    def _check_bucket(self, bucket: str) -> None:
        """Otherwise a mistyped name would show only in the upload, after all the work."""
        try:
            # Some credentials reach a prefix, and may not ask about its bucket.
            with suppress(PermissionError):
                self._system.info(bucket)
        except FileNotFoundError:
            raise OutputError(
                f"{self.path}: there is no bucket {bucket!r}. Make it first."
            ) from None

    def _upload(self, file: str, name: str) -> None:
        if name not in self.uploads:
            self._system.put_file(file, self._make_parents(UPLOADS + name))

    def _reveal(self, staging: Staging, file: str, name: str) -> None:
        key = self.uploads.get(name) or self._resolve(UPLOADS + name)
        self._transfer(key, self._make_parents(name))

    def _remove_home(self) -> None:
        """What cannot be removed stays hidden, and is no reason to fail a run."""
        with suppress(Exception):
            self._system.invalidate_cache()
            # `rm` would take the brackets in an output's name for a pattern.
            for key in self._system.find(self._home):
                self._system.rm_file(key)
            if not self._system.async_impl:
                for directory in (*self._system.ls(self._home, detail=False), self._home):
                    self._remove_if_empty(directory)

    def _make_parents(self, name: str) -> str:
        key = self._resolve(name)
        # Object stores need no directories, and `makedirs` there would create a mistyped bucket.
        if not self._system.async_impl:
            self._system.makedirs(key.rpartition("/")[0] or "/", exist_ok=True)
        return key

    def _resolve(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    def _find_kind(self) -> str | None:
        from flowmr.io.files.finding.remote_trees import make_tree

        found = make_tree(self._system).look_up(self._root)
        return "directory" if found.directories else "file" if found.files else None

    def _list_files(self) -> Iterator[str]:
        for key in self._system.find(self._root):
            is_hidden = f"/{_TEMPORARY_PREFIX}" in key or key.startswith(f"{self._home}/")
            if not key.endswith("/") and key != self._root and not is_hidden:
                yield key.removeprefix(self._root + "/")


def upload_by_workers(
    store: Store, permit: Permit, names: list[str], workers: int
) -> Generator[list[SinkTask], None, Uploads]:
    """A round of tasks for workers that see the tree. The commit uploads what they could not."""
    count = min(len(names), workers)
    receipts = [permit / f"uploads-{number}" for number in range(count)]
    yield [
        partial(_upload_files, store, permit, names[number::count], receipt)
        for number, receipt in enumerate(receipts)
    ]
    uploads: Uploads = {}
    for receipt in receipts:
        with open(receipt, "rb") as file:
            uploads |= load_plain(file)
    return uploads


def _upload_files(store: Store, permit: Permit, names: list[str], receipt: str) -> None:
    with permit.held(), open(receipt, "wb") as file:
        pickle.dump(store.deliver(permit / TREE, names) if store.is_reachable() else {}, file)
