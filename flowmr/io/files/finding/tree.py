"""A file system as a tree of directories, each listed at most once, and the local one."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Any

from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.finding.pattern import Pattern, States
from flowmr.structs import struct


@struct()
class Entries:
    """The names in a directory. In an object store, one name may be in both."""

    directories: set[str]
    # With what the listing says of each: fsspec's details, or None for a local file.
    files: dict[str, Any]

    def __contains__(self, name: str) -> bool:
        return name in self.files or name in self.directories


class Tree(ABC):
    """What is absent lists as empty. Any other failure, such as a denied request, is raised."""

    # Looking a name up costs requests, and the listing for a `*` would show that name anyway.
    has_costly_lookups = False
    # A denial may mean that one directory is another user's, and not that the credentials are bad.
    has_private_directories = True

    def __init__(self) -> None:
        # The directories whose whole listing is known, by their paths without a final slash.
        self.listed: dict[str, Entries] = {}
        self._probed: dict[tuple[str, str], bool] = {}

    def list(self, directory: str) -> Entries:
        key = strip_slash(directory)
        if key not in self.listed:
            try:
                self.listed[key] = self._list(key)
            except (FileNotFoundError, NotADirectoryError):
                self.listed[key] = Entries(set(), {})
        return self.listed[key]

    def list_for(self, directory: str, pattern: Pattern, states: States) -> Entries:
        """At least the entries that may match."""
        return self.list(directory)

    def holds(self, directory: str, name: str) -> bool:
        """Whether a marker is there. Credentials need not reach beyond the files that are read."""
        if directory in self.listed:
            return name in self.listed[directory]
        if (directory, name) not in self._probed:
            try:
                self._probed[directory, name] = self._probe(directory, name)
            except PermissionError:
                self._probed[directory, name] = False
        return self._probed[directory, name]

    def join(self, directory: str, name: str) -> str:
        return f"{directory}/{name}" if directory and directory[-1] != "/" else directory + name

    def split(self, path: str) -> tuple[str, str]:
        """A path's directory and its name, which is empty only at the top."""
        directory, slash, name = path.rpartition("/")
        return strip_slash(directory + slash), name

    def identify(self, directory: str) -> Hashable:
        """The same for two paths that links lead to one directory."""
        return directory

    @abstractmethod
    def look_up(self, path: str) -> Entries:
        """What is at a path, under the name "". A final slash asks for a directory first."""

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def _list(self, directory: str) -> Entries: ...

    def _probe(self, directory: str, name: str) -> bool:
        return "" in self.look_up(self.join(directory, name))


class LocalTree(Tree):
    def __init__(self, base: str) -> None:
        """Relative paths are taken from `base`, and stay relative."""
        super().__init__()
        self._base = base

    def look_up(self, path: str) -> Entries:
        full = self.resolve(path)
        try:
            os.lstat(full)
        except PermissionError:
            raise
        except (OSError, ValueError):  # A pattern may be too long for a name.
            return Entries(set(), {})
        return Entries({""}, {}) if os.path.isdir(full) else Entries(set(), {"": None})

    def split(self, path: str) -> tuple[str, str]:
        directory, name = super().split(path)
        if name in ("", os.curdir, os.pardir):
            return os.path.split(os.path.realpath(self.resolve(path)))
        return directory, name

    def identify(self, directory: str) -> Hashable:
        try:
            status = os.stat(self.resolve(directory))
        except OSError:  # The listing will report it.
            return directory
        return status.st_dev, status.st_ino

    def list(self, directory: str) -> Entries:
        try:
            return super().list(directory)
        except OSError:
            with translate_read_errors(directory or os.curdir):
                raise

    def read(self, path: str) -> bytes:
        with open(self.resolve(path), "rb") as file:
            return file.read()

    def _list(self, directory: str) -> Entries:
        found = Entries(set(), {})
        for entry in os.scandir(self.resolve(directory)):
            # `DirEntry.is_dir` raises for a link that loops, which matters only if it matches.
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                found.directories.add(entry.name)
            else:
                found.files[entry.name] = None
        return found

    def resolve(self, path: str) -> str:
        return path if path.startswith("/") else self.join(self._base, path)


def strip_slash(path: str) -> str:
    return path.rstrip("/") or path[:1]
