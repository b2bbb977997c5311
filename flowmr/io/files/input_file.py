"""One file that a source reads, as it was when it was listed. Every read of it starts here."""

from __future__ import annotations

import heapq
import io
import os
from contextlib import suppress
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any, BinaryIO, cast

from flowmr.errors import InputError
from flowmr.io.files.filesystems import hide_credentials, hide_password, is_url
from flowmr.io.files.opening import local_file
from flowmr.io.files.opening.stored_file import FileChanged, StoredFile
from flowmr.structs import struct

if TYPE_CHECKING:
    from flowmr.io.files.finding.delta_schema import TableColumns
    from flowmr.io.files.opening.remote_file import ArchiveMount
    from flowmr.io.files.storage_options import StorageOptions

STDIN = "-"
WEB_URLS = ("http://", "https://")
# A web server may ignore a range, `memory://` is private to the driver, and each process that
# opened a tar file would read all of it to find its members.
_STREAMED_URLS = (*WEB_URLS, "memory://", "tar://", "libarchive://")
# These file systems inflate or fetch a file from its start for any range of it.
SEQUENTIAL_SCHEMES = ("zip", "tar", "libarchive", "git", "github", "gist", "jupyter")
# The keys under which fsspec's file systems give a file's `version`. Checkpoints freeze this list.
_VERSION_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")
# To pin a file is to open it, which the driver cannot afford for each of very many.
_MAX_PINNED_FILES = 256
# A file of up to this size is read in one piece.
_SMALL_LOCAL, _SMALL_REMOTE = 128 << 10, 32 << 20


@struct(frozen=True, slots=True)
class InputFile:
    # An absolute path, a URL, or STDIN.
    path: str
    # The path as the user would write it. Messages and records hold this one.
    name: str
    size: int = 0
    # What a checkpoint knows it by: a modification time or an ETag.
    version: str = ""
    # It can be read only once.
    pipe: bool = False
    storage_options: StorageOptions | None = None
    # What a read compares with the file's status, to see that it has not changed.
    stamp: tuple[Any, ...] = ()
    # A checksum of parts of it, once it is pinned.
    sample: int | None = None
    # What opens it, if its file system is one of `SEQUENTIAL_SCHEMES`.
    mount: ArchiveMount | None = field(default=None, compare=False, repr=False)
    # Its columns, if it was found as a file of a Delta table.
    table: TableColumns | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of_status(cls, path: str, name: str, status: os.stat_result) -> InputFile:
        stamp = local_file.make_stamp(status)
        return cls(path, name, status.st_size, str(status.st_mtime_ns), False, None, stamp)

    @classmethod
    def of_details(
        cls,
        url: str,
        details: dict[str, Any],
        options: StorageOptions | None,
        mount: ArchiveMount | None = None,
    ) -> InputFile:
        """`details` are what fsspec's `info` gives."""
        from flowmr.io.files.opening.remote_file import make_stamp

        version = next((str(details[key]) for key in _VERSION_KEYS if key in details), "")
        size = details.get("size") or 0
        name, stamp = hide_credentials(url), make_stamp(details)
        return cls(url, name, size, version, storage_options=options, stamp=stamp, mount=mount)

    def __reduce__(self) -> tuple[Any, ...]:
        listed = self.path, self.name, self.size, self.version, self.pipe, self.storage_options
        return InputFile, (*listed, self.stamp, self.sample, self.mount, self.table)

    @property
    def remote(self) -> bool:
        return self.path[0] != "/" and is_url(self.path)

    @property
    def streamed(self) -> bool:
        """Only the driver can read it, and only from start to end."""
        return self.pipe or self.path.startswith(_STREAMED_URLS)

    @property
    def sequential(self) -> bool:
        """A range of it costs as much as all that comes before the range."""
        return self.mount is not None

    @property
    def is_small(self) -> bool:
        """It is read in one piece."""
        return self.size <= _SMALL_LOCAL or (self.size <= _SMALL_REMOTE and self.remote)

    @property
    def is_pinned(self) -> bool:
        """Whether every read of it gives the same bytes, or an error."""
        if self.sample is not None or not self.remote:
            return self.sample is not None
        from flowmr.io.files.opening.remote_file import names_content

        return names_content(self.stamp) and not self.path.startswith(WEB_URLS)

    def identity(self) -> list[str | int]:
        # Only a digest of this is stored, so it may have the signature that `name` hides.
        has_query = self.remote and "?" in self.path
        return [hide_password(self.path) if has_query else self.name, self.size, self.version]

    def extra_version(self) -> tuple[Any, ...]:
        """Its version, if a store such as HDFS gives that under none of `_VERSION_KEYS`."""
        return () if self.version else self.stamp

    def pinned(self, may_grow: bool = True) -> InputFile:
        """The same file with a sample, so that it can be read while it grows.

        If it has grown already, nothing can show that its listed bytes are still there. It is
        then taken as it is at present, which `may_grow` allows if none of it has been read.
        """
        if self.is_pinned or self.sequential or self.streamed:
            return self
        with self.open_stored() as stored:
            file = stored.relist_if_grown() if may_grow else self
            if file is self:
                stored.file = replace(self, sample=stored.take_sample())
                stored.check()
                return stored.file
        return file.pinned(may_grow=False)

    def read(self, start: int, stop: int) -> bytes:
        """A range of the stored bytes, as far as the listed size."""
        with self.open_stored() as stored:
            return stored.read_range(start, stop)

    def read_all(self) -> bytes:
        """All of the stored bytes. A file that has grown and is not pinned is read to its end."""
        if self.path.startswith(WEB_URLS):
            with self.open() as stream:
                return stream.read()
        try:
            return self.read(0, self.size)
        except FileChanged:
            if (file := self.pinned()).size == self.size:
                raise
        return file.read(0, file.size)

    def open(self) -> BinaryIO:
        """The bytes that `read_all` gives, as a stream."""
        if self.path.startswith(WEB_URLS):
            from flowmr.io.files.opening.web import open_download

            return open_download(self)
        if self.is_small and not self.sequential:
            return io.BytesIO(self.read_all())
        stored = self.pinned().open_stored()
        return cast(BinaryIO, io.BufferedReader(stored, min(stored.block_size, self.size + 1)))

    def open_stored(self) -> StoredFile:
        """The listed bytes, with no buffer. It is not for a pipe or a web page."""
        if not self.remote:
            return local_file.LocalFile(self)
        from flowmr.io.files.opening.remote_file import open_remote

        return open_remote(self)


def pin_newest(files: list[InputFile]) -> list[InputFile]:
    """Pin the local files that are likeliest to grow."""
    files = list(files)
    times = [(file.stamp[0], n) for n, file in enumerate(files) if file.stamp and not file.remote]
    for _, index in heapq.nlargest(_MAX_PINNED_FILES, times[::-1]):
        # A file that cannot be read is reported in its turn.
        with suppress(InputError):
            files[index] = files[index].pinned()
    return files
