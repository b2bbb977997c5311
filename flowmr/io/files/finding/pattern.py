"""Which names a pattern takes. Nothing here touches a file system.

    a name given outright    is taken, whatever it is
    a wildcard               passes over markers and, unless it begins with ".", names that do
    a directory that matches gives all below it but markers and names that begin with "." or "_"

A directory such as `_day=1` is a partition, and is taken as any other.
"""

from __future__ import annotations

import fnmatch
import posixpath
import re
from collections.abc import Collection
from functools import cache
from typing import TypeAlias

SUCCESS = "_SUCCESS"
# A writer keeps this file in a directory while it replaces the parts one at a time.
INCOMPLETE = "_INCOMPLETE"

# What writers and systems leave beside the data: receipts, checksums, logs and staged copies.
_MARKERS = (
    r"_SUCCESS(\.crc)?|_INCOMPLETE|_uploading|\.(flowmr-staging|uploading)-.*",
    r"_temporary|_(common_)?metadata|\..*\.crc|__magic(_job-.*)?|_(started|committed)_[^.]*",
    r"_delta_log|_change_data|_spark_metadata|_symlink_format_manifest|\.hoodie.*",
    r"\.(spark|hive)-staging.*|_impala_insert_staging|_(task_)?tmp\.(-ext-|\d|.*=).*",
    r"_orc_acid_version|_metadata_acid|__MACOSX|\._.*|\.DS_Store",
)
# These are the only markers that begin with neither "_" nor ".".
_MARKER_ENDINGS = ("_$folder$", "._COPYING_", "lost+found")
_ANY_DEPTH = "**"

# The indexes of the parts that a directory's entries may match next. One past the last means
# that the directory, or one above it, has matched the whole pattern.
States: TypeAlias = frozenset[int]


class Pattern:
    """A directory, `root`, and the parts that the names below it must match in turn."""

    def __init__(self, text: str, *, literal: bool = False, only_directories: bool = False) -> None:
        self.root = text
        self.parts: list[str] = []
        self._only_directories = only_directories
        while not literal and has_wildcard(self.root):
            self.root, part = posixpath.split(self.root)
            self.parts[:0] = filter(None, [part])
        # The states that hold at any depth.
        self._repeating = {n for n, part in enumerate(self.parts) if part == _ANY_DEPTH}
        self._repeating.add(len(self.parts))
        self.start = self._enter(0)

    def select_files(self, states: States, names: Collection[str]) -> Collection[str]:
        """Those of a directory's files that match."""
        first = len(self.parts) - (not self._only_directories)
        chosen = [self._select(state, names, False) for state in states if state >= first]
        return chosen[0] if len(chosen) == 1 else set().union(*chosen)

    def select_directories(self, states: States, names: Collection[str]) -> dict[str, States]:
        """Those of a directory's directories that may hold a match, with the states of each."""
        chosen: dict[str, States] = {}
        for state in states:
            following = self._enter(state if state in self._repeating else state + 1)
            for name in self._select(state, names, True):
                chosen[name] = chosen.get(name, following) | following
        return chosen

    def matches(self, names: list[str]) -> bool:
        """Whether it takes a file that these names lead to from `root`."""
        states = self.start
        for name in names[:-1]:
            states = self.select_directories(states, [name]).get(name, frozenset())
        return bool(self.select_files(states, names[-1:]))

    def get_literal(self, states: States) -> str | None:
        """The one name that can match, if there is no wildcard to match."""
        part = "*" if len(states) > 1 or self.is_recursive(states) else self.parts[min(states)]
        return None if has_wildcard(part) else part

    def is_recursive(self, states: States) -> bool:
        return not self._repeating.isdisjoint(states)

    def has_matched(self, states: States) -> bool:
        return len(self.parts) in states

    def would_take_marker(self, states: States, marker: str) -> bool:
        """Whether a file of this name is passed over only because it is a marker."""
        last = len(self.parts) - 1
        return self.has_matched(states) or (
            last in states and fnmatch.fnmatchcase(marker, self.parts[last])
        )

    def _enter(self, state: int) -> States:
        """`**` may match no directory at all, so the part after it is tried too."""
        last = state
        while last < len(self.parts) and self.parts[last] == _ANY_DEPTH:
            last += 1
        return frozenset(range(state, last + 1))

    def _select(self, state: int, names: Collection[str], are_directories: bool) -> list[str]:
        if state == len(self.parts):
            return [name for name in names if is_data(name, are_directories)]
        part = self.parts[state]
        # A directory may well be called "sales [2024]", which as a glob does not match itself.
        if part in names and not (has_wildcard(part) and fnmatch.fnmatchcase(part, part)):
            return [part]
        matches = fnmatch.filter(names, part) if has_wildcard(part) else []
        if not part.startswith("."):
            matches = [name for name in matches if not _is_hidden(name)]
        # A part such as `_committed_*` asks for markers.
        return matches if _is_marker(part) else [name for name in matches if not _is_marker(name)]


def has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def get_stem(part: str) -> str:
    """What every name that a part matches begins with."""
    return re.split(r"[*?[]", part)[0]


def is_data(name: str, is_directory: bool) -> bool:
    """Whether a name is read with the directory that holds it."""
    if name.startswith("_"):
        return is_directory and "=" in name and not _is_marker(name)
    return not _is_hidden(name) and not name.endswith(_MARKER_ENDINGS)


def _is_hidden(name: str) -> bool:
    """`tar -C data .` puts every member in a directory called "."."""
    return name.startswith(".") and name != "."


def _is_marker(name: str) -> bool:
    if name.startswith(("_", ".")) and _compile_markers().fullmatch(name):
        return True
    return name.endswith(_MARKER_ENDINGS)


@cache
def _compile_markers() -> re.Pattern[str]:
    return re.compile("|".join(_MARKERS), re.DOTALL)
