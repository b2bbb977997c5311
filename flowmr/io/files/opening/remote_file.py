"""A file on an fsspec file system, whose version is told by its ETag or modification time."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

from flowmr.io.files.filesystems import find_filesystem, split_url, translate_read_errors
from flowmr.io.files.opening.stored_file import StoredFile, changed_error
from flowmr.io.files.storage_options import StorageOptions, hide_secrets

if TYPE_CHECKING:
    from flowmr.io.files.input_file import InputFile

# The details that name one content. A file that has one of these never grows: it is replaced.
_CONTENT_KEYS = ("ETag", "etag", "CRC", "hex", "sha")
_TIME_KEYS = (
    *("mtime", "LastModified", "last_modified", "modificationTime", "modification_time"),
    *("modify", "created"),
)


def make_stamp(details: dict[str, Any]) -> tuple[Any, ...]:
    """The detail that best tells a file's version, and its value."""
    key = next((key for key in _CONTENT_KEYS + _TIME_KEYS if details.get(key) is not None), "")
    # From one answer to the next, a store may quote an ETag or not, and give a time in two ways.
    value = details.get(key)
    return key, str(value.timestamp() if isinstance(value, datetime) else value).strip('"')


def names_content(stamp: tuple[Any, ...]) -> bool:
    return bool(stamp) and stamp[0] in _CONTENT_KEYS


class RemoteFile(StoredFile):
    """A read is one request for the range, and one for the file's details."""

    block_size = 16 << 20

    def __init__(self, file: InputFile, system: Any, path: str) -> None:
        super().__init__(file)
        self._system, self._path = system, path

    def check(self) -> None:
        file, details = self.file, self._read_details()
        size, (key, value) = details.get("size") or file.size, make_stamp(details)
        # A listing may give other details than a request for one file does.
        is_restamped = (key,) == file.stamp[:1] and value != file.stamp[1]
        if is_restamped or size != file.size:
            self._check_content(size, size > file.size)

    def relist_if_grown(self) -> InputFile:
        file, details = self.file, self._read_details()
        if (details.get("size") or 0) > file.size:
            return file.of_details(file.path, details, file.storage_options)
        return file

    def _fetch(self, start: int, stop: int) -> bytes:
        with translate_remote_errors(self.file):
            try:
                return self._request(start, stop)
            except BaseException:
                # A range past the end of a file that became shorter is an error in some stores. In
                # hdfs-native it is a Rust panic, which is no `Exception`.
                if (self._read_details().get("size") or 0) < self.file.size:
                    self._refuse("became shorter")
                self.check()
                raise

    def _request(self, start: int, stop: int) -> bytes:
        # Pass these by keyword: in s3fs, the second parameter is a version id.
        return bytes(self._system.cat_file(self._path, start=start, end=stop))

    def _read_details(self) -> dict[str, Any]:
        with translate_remote_errors(self.file):
            self._system.invalidate_cache()
            return dict(self._system.info(self._path))


class S3File(RemoteFile):
    """S3 sends the ETag with the bytes, so a read is one request. s3fs's `cat_file` drops it."""

    block_size = 32 << 20

    def read_range(self, start: int, stop: int) -> bytes:
        from fsspec.asyn import sync

        stop = min(stop, self.file.size)
        if start < stop:
            # After any failure the ordinary read follows, which retries or names the cause.
            with suppress(Exception):
                data: bytes = sync(self._system.loop, self._get_if_unchanged, start, stop)
                if len(data) == stop - start:
                    return data
        return super().read_range(start, stop)

    async def _get_if_unchanged(self, start: int, stop: int) -> bytes:
        bucket, key, version = self._system.split_path(self._path)
        request = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{stop - 1}"}
        request |= self._system.req_kw | ({"VersionId": version} if version else {})
        response = await self._system._call_s3("get_object", **request)
        try:
            return await response["Body"].read() if make_stamp(response) == self.file.stamp else b""
        finally:
            response["Body"].close()


class WebHdfsFile(RemoteFile):
    """fsspec would take a data node's error page for the file's bytes."""

    def _request(self, start: int, stop: int) -> bytes:
        system = self._system
        span = {"offset": start, "length": stop - start}
        answer = system._call("OPEN", path=self._path, redirect=False, **span)
        if location := answer.headers.get("Location"):
            try:
                answer = system.session.get(system._apply_proxy(location))
            except OSError as error:  # Its message quotes the URL, which may hold a token.
                raise OSError(f"no answer from the data node ({type(error).__name__})") from None
        if not answer.ok:
            raise OSError(f"the data node answered {answer.status_code} {answer.reason}")
        return bytes(answer.content)


class ArchiveMount:
    """Keeps the latest archive's file system open, since opening one reads all of its index.

    The files of one listing share a mount. It is pickled without the file system.
    """

    def __init__(self) -> None:
        self._latest: tuple[str, Any, object] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ArchiveMount, ()

    def open(self, url: str, options: StorageOptions | None) -> tuple[Any, str, object]:
        """The file system, the path within it, and the archive's version when it was opened."""
        _, scheme, member, archive = split_url(url)
        if archive and (latest := self._latest) and latest[0] == archive:
            return latest[1], latest[1]._strip_protocol(f"{scheme}://{member}"), latest[2]
        system, path = find_filesystem(url, options)
        version = _read_archive_version(system)
        self._latest = archive, system, version
        return system, path, version


class SequentialFile(RemoteFile):
    """A file that is costly to open and to seek in, such as a member of an archive."""

    block_size = 1 << 20
    _stream: Any = None

    def __init__(self, file: InputFile) -> None:
        with translate_remote_errors(file):
            assert file.mount
            system, path, self._archive_version = file.mount.open(file.path, file.storage_options)
            super().__init__(file, system, path)
            self._stream = system.open(path, "rb")
        super().check()

    def check(self) -> None:
        with translate_remote_errors(self.file):
            if _read_archive_version(self._system) != self._archive_version:
                self._refuse("changed")

    def relist_if_grown(self) -> InputFile:
        return self.file

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        super().close()

    def _fetch(self, start: int, stop: int) -> bytes:
        with translate_remote_errors(self.file):
            if self._stream.tell() != start:
                self._stream.seek(start)
            return bytes(self._stream.read(stop - start))


def open_remote(file: InputFile) -> StoredFile:
    if file.sequential:
        return SequentialFile(file)
    with translate_remote_errors(file):
        system, path = find_filesystem(file.path, file.storage_options)
    kinds = {"s3fs.core": S3File, "fsspec.implementations.webhdfs": WebHdfsFile}
    return kinds.get(type(system).__module__, RemoteFile)(file, system, path)


@contextmanager
def translate_remote_errors(file: InputFile) -> Iterator[None]:
    with hide_secrets(file.storage_options), translate_read_errors(file.name):
        try:
            yield
        except FileNotFoundError:
            raise changed_error(file, "was deleted or moved") from None


def _read_archive_version(system: Any) -> object:
    """None unless `system` is an archive. A zip file needs none, as each member has a checksum."""
    archive: Any = getattr(system, "of", None)
    if not hasattr(archive, "fs") or system.protocol == "zip" or "://" in archive.path:
        return None
    archive.fs.invalidate_cache()
    details = archive.fs.info(archive.path)
    return details.get("size"), make_stamp(details)
