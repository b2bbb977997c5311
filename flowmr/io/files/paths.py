"""What a `paths` argument names: local files, remote files and pipes, in their order.

Relative paths are resolved against the directory that is current when the source is made, and globs
are matched when the flow runs.
"""

from __future__ import annotations

import glob
import os
import posixpath
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias, cast

from flowmr.errors import ConfigError, InputError
from flowmr.io.files.filesystems import (
    find_filesystem,
    hide_password,
    is_url,
    translate_read_errors,
)
from flowmr.io.files.input_file import STDIN, InputFile
from flowmr.io.files.storage_options import StorageArgument, StorageOptions, hide_secrets
from flowmr.structs import struct
from flowmr.working_directory import find_base_directory

# A writer keeps this file in a directory while it replaces the parts one at a time.
INCOMPLETE = "_INCOMPLETE"
_PART = re.compile(r"(.*?/)(?:[^/]+=[^/]*/)*part-\d{5,}[.\w]*")
# These are read as pipes: they name something else in each process, or report no true size.
_PER_PROCESS = ("/dev/stdin", "/dev/fd/", "/proc/", "/sys/")
# Opening a file costs about as much as reading this many bytes.
_BYTES_PER_OPEN = 8 << 10
# The keys under which fsspec's file systems give a file's version.
_VERSION_KEYS = ("ETag", "etag", "mtime", "LastModified", "last_modified", "updated", "created")


@struct(frozen=True)
class Paths:
    patterns: tuple[str, ...]
    directory: str
    storage_options: StorageOptions | None = None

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
                f"or a list of one or more of these, not {paths!r:.200}"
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

    def expand(self) -> list[InputFile]:
        """The files of each pattern in natural order, and the patterns in the order given."""
        files: list[InputFile] = []
        for pattern in self.patterns:
            shown = hide_password(pattern)
            with hide_secrets(self.storage_options), translate_read_errors(shown):
                found = (
                    _match_remote(pattern, self.storage_options)
                    if is_url(pattern)
                    else self._match(pattern)
                )
                unique = {file.name: file for file in found}
                _refuse_unfinished_parts(unique.values(), self.storage_options)
            if not unique and not self._is_empty_output(pattern):
                raise InputError(self._explain_no_match(pattern), shown)
            files += (unique[name] for name in sorted(unique, key=natural_key))
        return files

    def expand_local(self) -> list[InputFile]:
        """As `expand`, without the URLs."""
        local = tuple(pattern for pattern in self.patterns if not is_url(pattern))
        return Paths(local, self.directory).expand()

    def are_small(self, max_bytes: int) -> bool:
        """Whether they name a few local files, of no more than this in all. It stops early."""
        if any(is_url(pattern) or "**" in pattern for pattern in self.patterns):
            return False
        try:
            for file in (each for pattern in self.patterns for each in self._match(pattern)):
                max_bytes -= max(file.size, _BYTES_PER_OPEN)
                if file.pipe or max_bytes < 0:
                    return False
        except (InputError, ValueError):
            return False
        return True

    def has_pipe(self) -> bool:
        return any(self._is_pipe(pattern) for pattern in self.patterns)

    def _resolve(self, name: str) -> str:
        return os.path.join(self.directory, os.path.expanduser(name))

    def _is_pipe(self, name: str) -> bool:
        path = self._resolve(name)
        if name == STDIN or not os.path.exists(path) or os.path.isdir(path):
            return name == STDIN
        return path.startswith(_PER_PROCESS) or not os.path.isfile(path)

    def _match(self, pattern: str) -> Iterator[InputFile]:
        if self._is_pipe(pattern):
            path, name = (
                (STDIN, "<stdin>") if pattern == STDIN else (self._resolve(pattern), pattern)
            )
            yield InputFile(path, name, pipe=True)
            return
        pattern = os.path.expanduser(pattern)
        # A file may well be called "sales [2024].csv".
        literal = os.path.lexists(self._resolve(pattern))
        names = (
            [pattern] if literal else glob.iglob(pattern, root_dir=self.directory, recursive=True)
        )
        for name in names:
            yield from self._walk(name, frozenset())

    def _walk(self, name: str, ancestors: frozenset[tuple[int, int]]) -> Iterator[InputFile]:
        path = os.path.join(self.directory, name)
        with translate_read_errors(name):
            status = os.stat(path)
            children = os.listdir(path) if stat.S_ISDIR(status.st_mode) else None
        if stat.S_ISREG(status.st_mode):
            yield InputFile(path, name, status.st_size, str(status.st_mtime_ns))
        elif children is None:
            raise InputError("this is no regular file. To read a pipe, give its own path.", name)
        elif (node := (status.st_dev, status.st_ino)) not in ancestors:
            if INCOMPLETE in children:
                raise _unfinished_error(name)
            for child in filter(_is_data, children):
                yield from self._walk(os.path.join(name, child), ancestors | {node})

    def _is_empty_output(self, pattern: str) -> bool:
        """Whether a writer finished here with no parts. Any other empty match is a mistake."""
        if not is_url(pattern):
            return os.path.exists(os.path.join(self._resolve(pattern), "_SUCCESS"))
        system, path = find_filesystem(pattern, self.storage_options)
        return bool(system.exists(path.rstrip("/") + "/_SUCCESS"))

    def _explain_no_match(self, pattern: str) -> str:
        if os.path.isdir(self._resolve(pattern)):
            return "this directory holds no files, apart from names that begin with '_' or '.'."
        if is_url(pattern) or os.path.isabs(os.path.expanduser(pattern)):
            return "no file matches. Check the path."
        return f"no file matches. Check the path, which is relative to {self.directory}."


PathArgument: TypeAlias = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | Paths


def natural_key(name: str) -> tuple[list[list[int | str]], str]:
    """Sorts "part-2" before "part-10", a directory at a time."""
    pieces = (re.split(r"([0-9]+)", part) for part in name.split("/"))
    return [[int(x) if i % 2 else x for i, x in enumerate(part)] for part in pieces], name


def _unfinished_error(name: str) -> InputError:
    return InputError(
        f"a writer has not finished replacing these files (see {INCOMPLETE}), so they may mix two "
        "runs. Wait for it or, if it was stopped, run it again.",
        name,
    )


def _refuse_unfinished_parts(files: Iterable[InputFile], options: StorageOptions | None) -> None:
    """A glob can match parts without listing their directory, and so miss its `_INCOMPLETE`."""
    parts = (_PART.fullmatch(file.path) for file in files if not file.streamed)
    for directory in {match[1] for match in parts if match}:
        marker, exists = directory + INCOMPLETE, os.path.exists
        if is_url(marker):
            system, marker = find_filesystem(marker, options)
            exists = system.exists
        if exists(marker):
            raise _unfinished_error(hide_password(directory))


def _is_data(name: str) -> bool:
    return not name.startswith(("_", "."))


def _match_remote(url: str, options: StorageOptions | None) -> Iterator[InputFile]:
    system, pattern = find_filesystem(url, options)
    # Listings are cached for the life of the process, and would hide what was written since.
    system.invalidate_cache()
    try:
        matches = {pattern: system.info(pattern)}
    except FileNotFoundError:
        matches = system.glob(pattern, detail=True) if glob.has_magic(pattern) else {}
    for path, details in matches.items():
        if details["type"] != "directory":
            yield _make_remote_file(url, pattern, path, details, options)
            continue
        for child, details in system.find(path, detail=True).items():
            below = child.removeprefix(path.rstrip("/")).split("/")
            if below[-1] == INCOMPLETE and all(map(_is_data, below[:-1])):
                raise _unfinished_error(url)
            if all(map(_is_data, below)) and not child.endswith("/"):
                yield _make_remote_file(url, pattern, child, details, options)


def _make_remote_file(
    url: str, pattern: str, path: str, details: dict[str, Any], options: StorageOptions | None
) -> InputFile:
    """`url` with `path` in place of `pattern`, keeping its host and any `::` chain."""
    if "://" not in path:
        link = next(link for link in url.split("::") if "://" in link)
        scheme, _, rest = link.partition("://")
        host = "/" if scheme in ("file", "local") else rest.rpartition(pattern.strip("/") or "/")[0]
        path = url.replace(link, f"{scheme}://{posixpath.join(host, path.lstrip('/'))}", 1)
    version = next((str(details[key]) for key in _VERSION_KEYS if key in details), "")
    return InputFile(
        path, hide_password(path), details.get("size") or 0, version, storage_options=options
    )
