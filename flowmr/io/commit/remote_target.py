"""Output at an fsspec URL.

Object stores have no rename, but an upload or a copy appears there whole. File systems show a file
while it grows, but can rename it. A commit relies on one or the other.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from flowmr.config.options import Options
from flowmr.errors import OutputError
from flowmr.io.commit.staging import Staging
from flowmr.io.commit.target import UPLOADS, Target
from flowmr.io.files.paths import find_filesystem

_FILE_SYSTEMS = {"file", "local", "ftp", "hdfs", "sftp", "smb", "ssh", "webhdfs"}
_WITH_BUCKETS = {"s3", "s3a", "gs", "gcs"}
_TEMPORARY_PREFIX = ".uploading-"


class RemoteTarget(Target):
    def __init__(self, url: str, directory: bool, parts: re.Pattern[str]) -> None:
        super().__init__(re.sub(r"(?<=://)[^/@]*@", "", url), directory, parts)
        self._system, root = find_filesystem(url)
        self._root: str = root.rstrip("/")
        self._scheme = url.partition(":")[0].lower()
        self._renames = self._scheme in _FILE_SYSTEMS

    def stage(self, options: Options) -> Staging:
        if self._scheme in _WITH_BUCKETS:
            self._check_bucket(self._root.partition("/")[0])
        import tempfile

        parent = options.checkpoint or options.temp_dir or tempfile.gettempdir()
        return Staging(parent, self.path, options.checkpoint)

    def replace(self, staging: Staging, tree: str, names: Iterable[str]) -> None:
        try:
            super().replace(staging, tree, names)
        finally:
            with suppress(OSError):
                self._system.rm(self._resolve(UPLOADS).rstrip("/"), recursive=True)

    def put(self, staging: Staging, file: str, name: str) -> None:
        key = self._make_parents(name)
        if self._renames:
            directory, _, base = key.rpartition("/")
            self._system.put_file(file, temporary := f"{directory}/{_TEMPORARY_PREFIX}{base}")
            self._system.mv(temporary, key)
        else:
            self._system.put_file(file, key)
        os.unlink(file)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._system.rm_file(self._resolve(name))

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
        self._system.put_file(file, self._make_parents(UPLOADS + name))

    def _reveal(self, staging: Staging, file: str, name: str) -> None:
        transfer = self._system.mv if self._renames else self._system.cp_file
        transfer(self._resolve(UPLOADS + name), self._make_parents(name))

    def _make_parents(self, name: str) -> str:
        key = self._resolve(name)
        # Object stores need no directories, and `makedirs` there would create a mistyped bucket.
        if not self._system.async_impl:
            self._system.makedirs(key.rpartition("/")[0] or "/", exist_ok=True)
        return key

    def _resolve(self, name: str) -> str:
        return f"{self._root}/{name}" if name else self._root

    def _find_kind(self) -> str | None:
        self._system.invalidate_cache()
        try:
            return str(self._system.info(self._root)["type"])
        except FileNotFoundError:
            return None

    def _list_files(self) -> Iterator[str]:
        for key in self._system.find(self._root):
            if not key.endswith("/") and key != self._root and f"/{_TEMPORARY_PREFIX}" not in key:
                yield key.removeprefix(self._root + "/")
