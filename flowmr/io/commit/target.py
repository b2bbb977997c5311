"""Where output is committed: the base class, and local paths.

A commit moves a finished *tree* of local files into place. It may be repeated after a crash at
any point. A file, or a local directory, changes by renaming. A directory that cannot be renamed (in
an object store, or at a mount point) changes a file at a time, and holds `_INCOMPLETE` meanwhile,
which makes readers refuse it.
"""

from __future__ import annotations

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress

from flowmr.config.options import Options
from flowmr.errors import OutputError
from flowmr.io.commit.staging import EARLIER, PREFIX, Permit, Staging
from flowmr.io.commit.stores import DiskStore, Store, Uploads
from flowmr.io.files.compression import COMPRESSIONS
from flowmr.io.files.finding.pattern import INCOMPLETE, SUCCESS

# Where the parts wait, in a directory that changes a file at a time.
UPLOADS = "_uploading/"


def compile_part_pattern(extensions: Iterable[str]) -> re.Pattern[str]:
    """Matches a part's name with one of these extensions, or none. Group 1 is its number."""
    formats, codecs = ("|".join(map(re.escape, each)) for each in (extensions, COMPRESSIONS))
    return re.compile(rf"(?:[^/]+=[^/]*/)*part-(\d{{5,}})({formats})?({codecs})?")


class Target(ABC):
    """An output file or directory. Names are relative to it, and "" is the target itself."""

    def __init__(self, path: str, directory: bool, parts: re.Pattern[str]) -> None:
        self.path = path
        self.directory = directory
        self._parts = parts
        # The finished files that workers have brought to the store.
        self.uploads: Uploads = {}

    def check(self) -> list[str]:
        """Refuse to replace what a writer did not make. Gives the files of a directory."""
        kind = self._find_kind()
        if kind == "directory" and not self.directory:
            raise OutputError(
                f"{self.path} is a directory. To write parts into it, end the path with '/'."
            )
        if kind == "file" and self.directory:
            raise OutputError(f"{self.path} is a file, so it cannot be a directory of parts")
        names = []
        for name in self._list_files() if kind == "directory" else ():
            is_part = self._parts.fullmatch(name.removeprefix(UPLOADS))
            if not is_part and name not in (SUCCESS, INCOMPLETE):
                raise OutputError(
                    f"{self.path} holds {name!r}, which is no part of an earlier output, so it "
                    "will not be replaced. Choose a new or an empty directory."
                )
            names.append(name)
        return names

    def replace(self, staging: Staging, tree: str, names: Iterable[str]) -> None:
        """Replace the directory's content with the files `names` in `tree`."""
        earlier, names = self.check(), list(names)
        for name in names:
            self._upload(os.path.join(tree, name), name)
        self.put_marker(staging, INCOMPLETE)
        self.remove(SUCCESS)
        for name in names:
            self._reveal(staging, os.path.join(tree, name), name)
        for name in set(earlier) - {*names, INCOMPLETE}:
            self.remove(name)
        self.put_marker(staging, SUCCESS)
        self.remove(INCOMPLETE)

    def _upload(self, file: str, name: str) -> None:  # noqa: B027
        """The slow first step of putting a file in place. Readers do not see it yet."""

    def _reveal(self, staging: Staging, file: str, name: str) -> None:
        """The quick second step, which makes the file visible."""
        if os.path.exists(file):
            self.put(staging, file, name)

    def put_marker(self, staging: Staging, name: str) -> None:
        """Put an empty marker file in place."""
        open(staging / "marker", "wb").close()
        self.put(staging, staging / "marker", name)

    @abstractmethod
    def stage(self, options: Options) -> Staging: ...

    def open_store(self, permit: Permit, temp_dir: str | None) -> Store | None:
        """Where workers can leave output that the commit moves into place without reading it."""
        return DiskStore(permit)

    def close_store(self) -> None:  # noqa: B027
        """Remove what is in the store, unless that is the staging directory."""

    @abstractmethod
    def put(self, staging: Staging, file: str, name: str) -> None:
        """Move a local file into place, where it appears whole."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file, if it is there."""

    @abstractmethod
    def _find_kind(self) -> str | None:
        """What is there now: "file", "directory" or None."""

    @abstractmethod
    def _list_files(self) -> Iterable[str]: ...


class LocalTarget(Target):
    def __init__(self, path: str, directory: bool, parts: re.Pattern[str]) -> None:
        # A symbolic link stays, and what it points to is replaced.
        super().__init__(os.path.realpath(path), directory, parts)
        self._parent = os.path.dirname(self.path)

    def stage(self, options: Options) -> Staging:
        if self._find_kind() and not os.access(self.path, os.W_OK):
            raise OutputError(f"{self.path} is read-only")
        parent = self.path if self._must_stay_in_place() else self._parent
        return Staging(parent, self.path, options.checkpoint)

    def replace(self, staging: Staging, tree: str, names: Iterable[str]) -> None:
        if os.path.dirname(staging.path) == self.path:
            super().replace(staging, tree, names)
            return
        self.check()
        open(os.path.join(tree, SUCCESS), "wb").close()
        staging.sync(tree)
        if self._find_kind():
            shutil.copymode(self.path, tree)
            os.makedirs(staging / EARLIER, exist_ok=True)
            os.rename(self.path, os.path.join(staging / EARLIER, os.path.basename(self.path)))
        os.rename(tree, self.path)
        staging.sync(self._parent)

    def put(self, staging: Staging, file: str, name: str) -> None:
        final = os.path.join(self.path, name) if name else self.path
        os.makedirs(os.path.dirname(final), exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copymode(final, file)
        os.replace(file, final)
        staging.sync(*self._list_parents(name), self._parent)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            os.unlink(os.path.join(self.path, name))
        with suppress(OSError):
            for directory in self._list_parents(name)[:-1]:
                os.rmdir(directory)

    def _list_parents(self, name: str) -> list[str]:
        """The directories that hold a file, from its own up to the target."""
        steps = name.split("/") if name else []
        return [os.path.join(self.path, *steps[:depth]) for depth in reversed(range(len(steps)))]

    def _must_stay_in_place(self) -> bool:
        """Whether it is a directory that cannot be renamed, or is the current directory."""
        return self._find_kind() == "directory" and (
            _is_mount(self.path)
            or not os.access(self._parent, os.W_OK)
            or os.path.samefile(self.path, os.curdir)
        )

    def _find_kind(self) -> str | None:
        if not os.path.exists(self.path):
            return None
        return "directory" if os.path.isdir(self.path) else "file"

    def _list_files(self, below: str = "") -> Iterator[str]:
        for entry in list(os.scandir(os.path.join(self.path, below))):
            if entry.is_dir(follow_symlinks=False) and "=" in entry.name:
                yield from self._list_files(f"{below}{entry.name}/")
            elif not entry.name.startswith(PREFIX):
                yield below + entry.name + ("/" if entry.is_dir() else "")


def _is_mount(path: str) -> bool:
    """`os.path.ismount` misses a bind mount from the same disk, as a container's volume may be."""
    escaped = re.sub(rb"[ \t\n\\]", lambda match: b"\\%03o" % ord(match[0]), os.fsencode(path))
    with suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        return any(line.split(b" ")[4] == escaped for line in mounts)
    return os.path.ismount(path)
