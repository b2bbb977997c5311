"""What a `paths` argument names: local files, remote files and pipes, in their order.

Relative paths are resolved against the directory that is current when the source is made, and globs
are matched when the flow runs.
"""

from __future__ import annotations

import os
import re
import stat
import zlib
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias, cast

from flowmr.errors import ConfigError, InputError
from flowmr.io.files.filesystems import (
    find_local_path,
    hide_credentials,
    hide_password,
    is_url,
    translate_read_errors,
)
from flowmr.io.files.finding.listing import Listing
from flowmr.io.files.input_file import STDIN, InputFile
from flowmr.io.files.storage_options import StorageArgument, StorageOptions, hide_secrets
from flowmr.structs import struct
from flowmr.working_directory import find_base_directory

# These are read as pipes: they name something else in each process, or report no true size.
_PER_PROCESS = ("/dev/stdin", "/dev/fd/", "/proc/", "/sys/")
# Opening a file costs about as much as reading this many bytes.
_BYTES_PER_OPEN = 8 << 10


@struct(frozen=True)
class Paths:
    patterns: tuple[str, ...]
    directory: str
    storage_options: StorageOptions | None = None
    # The files are read for their rows, so of a table such as Delta's, only the live ones count.
    tables: bool = True

    @classmethod
    def of(cls, paths: PathArgument, storage_options: StorageArgument = None) -> Paths:
        if isinstance(paths, Paths):
            return paths
        if hasattr(paths, "readline"):
            raise ConfigError(
                "paths must be a path, not an open file. Give the file's name, or '-' for "
                "standard input; fm.from_iterable(file) takes the lines of one that is open."
            )
        many = isinstance(paths, Iterable) and not isinstance(paths, str | bytes | os.PathLike)
        given: list[Any] = list(cast(Iterable[Any], paths)) if many else [paths]
        if not given or not all(isinstance(path, str | os.PathLike) and path for path in given):
            raise ConfigError(
                "paths must be a path, a glob, a directory, a URL, '-' for standard input, "
                f"or a list of one or more of these, not {hide_credentials(repr(paths)):.200}"
            )
        if isinstance(paths, set | frozenset):
            given.sort(key=lambda path: natural_key(os.fsdecode(path)))
        patterns = tuple(map(os.fsdecode, given))
        local = (each for each in patterns if each != STDIN and not is_url(each))
        return cls(patterns, find_base_directory(*local), StorageOptions.of(storage_options))

    def fingerprint(self) -> str:
        """The patterns, as a source's fingerprint has them."""
        shown = list(map(hide_password, self.patterns))
        if len(shown) > 4:
            # The names that are left out must still tell one job from another.
            checksum = zlib.crc32(repr(shown).encode())
            return f"[{shown[0]!r} and {len(shown) - 1:,} more, #{checksum:08x}]"
        return repr(shown[0] if len(shown) == 1 else shown)

    def expand(self, *, missing_ok: bool = False) -> list[InputFile]:
        """The files of each pattern in natural order, and the patterns in the order given."""
        files: list[InputFile] = []
        listing = Listing(self.directory, self.storage_options, self.tables, missing_ok)
        for pattern in self.patterns:
            shown = hide_credentials(pattern)
            with hide_secrets(self.storage_options), translate_read_errors(shown):
                found = self._find_pipe(pattern) or listing.find(pattern)
            files += sorted(found, key=lambda file: natural_key(file.name))
        return files

    def expand_local(self, behind_urls: bool) -> list[InputFile]:
        """As `expand`, without the URLs, or with the local files that they lead to."""
        local = tuple(pattern for pattern in self.patterns if not is_url(pattern))
        urls = filter(is_url, self.patterns if behind_urls else ())
        # fsspec takes a relative path from the directory that is current when the flow runs.
        behind = tuple(map(os.path.abspath, filter(None, map(find_local_path, urls))))
        files = replace(self, patterns=local).expand()
        return files + replace(self, patterns=behind).expand(missing_ok=True)

    def are_small(self, max_bytes: int) -> bool:
        """Whether they name a few local files, of no more than this in all. It stops early."""
        if any(is_url(each) or "**" in each or self._is_pipe(each) for each in self.patterns):
            return False
        listing = Listing(self.directory, None, tables=False)
        try:
            for file in (each for pattern in self.patterns for each in listing.scan_local(pattern)):
                max_bytes -= max(file.size, _BYTES_PER_OPEN)
                if max_bytes < 0:
                    return False
        except (InputError, OSError):
            return False
        return True

    def has_pipe(self) -> bool:
        return any(self._is_pipe(pattern) for pattern in self.patterns)

    def _resolve(self, name: str) -> str:
        return os.path.join(self.directory, os.path.expanduser(name))

    def _is_pipe(self, name: str) -> bool:
        if name == STDIN:
            return True
        path = self._resolve(name)
        try:
            mode = os.stat(path).st_mode
        except (OSError, ValueError):
            return False
        return not stat.S_ISDIR(mode) and (path.startswith(_PER_PROCESS) or not stat.S_ISREG(mode))

    def _find_pipe(self, pattern: str) -> list[InputFile]:
        if pattern == STDIN:
            return [InputFile(STDIN, "<stdin>", pipe=True)]
        is_pipe = self._is_pipe(pattern)
        return [InputFile(self._resolve(pattern), pattern, pipe=True)] if is_pipe else []


PathArgument: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Paths


def natural_key(name: str) -> tuple[list[tuple[int | str, ...]], str]:
    """Sorts "part-2" before "part-10", a directory at a time."""
    return list(map(_split_numbers, name.split("/"))), name


@lru_cache(maxsize=1024)
def _split_numbers(name: str) -> tuple[int | str, ...]:
    pieces = re.split(r"([0-9]+)", name)
    pieces[1::2] = map(int, pieces[1::2])
    return tuple(pieces)
