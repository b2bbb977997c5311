"""One file that a source reads, as it was when it was listed."""

import weakref
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

from flowmr.io.files.filesystems import find_filesystem, is_url, translate_read_errors
from flowmr.io.files.storage_options import StorageOptions

STDIN = "-"
# A web server may ignore a range, and `memory://` is private to the driver.
_STREAMED_URLS = ("http://", "https://", "memory://")


@dataclass(frozen=True, slots=True)
class InputFile:
    # An absolute path, a URL, or STDIN.
    path: str
    # The path as the user would write it. Messages and records hold this one.
    name: str
    size: int = 0
    # Changes when the content does: a modification time or an ETag.
    version: str = ""
    # It can be read only once.
    pipe: bool = False
    storage_options: StorageOptions | None = None

    @property
    def remote(self) -> bool:
        return is_url(self.path)

    @property
    def streamed(self) -> bool:
        """Only the driver can read it, and only from start to end."""
        return self.pipe or self.path.startswith(_STREAMED_URLS)

    def identity(self) -> list[str | int]:
        return [self.name, self.size, self.version]

    def open(self, **settings: Any) -> BinaryIO:
        """The file's bytes as they are stored. `settings` are for fsspec."""
        with translate_read_errors(self.name):
            if not self.remote:
                return open(self.path, "rb", buffering=0)
            system, path = find_filesystem(self.path, self.storage_options)
            stream = system.open(path, "rb", **settings)
            # The file system of an archive closes it when collected, so it must outlive this.
            weakref.finalize(stream, lambda: system)
            return cast(BinaryIO, stream)

    def read(self, start: int, stop: int) -> bytes:
        """A range of the stored bytes, in one request."""
        with translate_read_errors(self.name):
            if self.remote:
                system, path = find_filesystem(self.path, self.storage_options)
                # Pass these by keyword: in s3fs, the second parameter is a version id.
                return bytes(system.cat_file(path, start=start, end=stop)) if start < stop else b""
            with open(self.path, "rb") as file:
                file.seek(start)
                return file.read(stop - start)
