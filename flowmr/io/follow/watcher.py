"""The files that some patterns match, as they appear, grow, move and vanish.

They are polled, which works on network file systems too and can lose no event.
"""

from __future__ import annotations

import glob
import os
import stat
import warnings
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from time import monotonic

from flowmr.io.files.compression import detect_compression
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.paths import Paths, natural_key
from flowmr.io.follow.tail import Inode, Tail, get_inode

# The files that changed last are kept open, so they can be read even if they are deleted.
_MAX_OPEN_FILES = 64
# A writer may keep writing to a rotated file, so it is followed until it is idle for this long.
_GRACE_SECONDS = 5.0


class Watcher:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        # Oldest first, so a rotated file's last lines come before its successor's first.
        self.tails: list[Tail] = []
        self.changed_at = monotonic()
        # A file has been lost, so another may have come in its place.
        self.wants_scan = True
        self._open: dict[Tail, None] = {}

    def poll_open_files(self) -> None:
        """Check the open files for changes."""
        for tail in self._open:
            assert tail.descriptor is not None
            with translate_read_errors(tail.path):
                self._update(tail, os.fstat(tail.descriptor))

    def scan(self) -> None:
        """Match the patterns again, and check every file, old and new."""
        self.wants_scan = False
        listing = self._list_files()
        for tail in list(self.tails):
            if tail.inode in listing:
                (tail.path, status), tail.gone_since = listing[tail.inode], None
                # Verify a changed file's checksum now, before new files and copies are looked for.
                changed = (status.st_size, status.st_mtime_ns) != (tail.size, tail.modified)
            else:
                changed, tail.gone_since = tail.gone_since is None, tail.gone_since or monotonic()
            if changed and self.ensure_open(tail):
                assert tail.descriptor is not None
                self._update(tail, os.fstat(tail.descriptor))
        known = {tail.inode for tail in self.tails}
        for inode, (path, status) in listing.items():
            if inode not in known:
                self.tails.append(Tail(path, inode))
                self._update(self.tails[-1], status)
        self.poll_open_files()

    def ensure_open(self, tail: Tail) -> bool:
        """Open a file and verify its checksum. If it cannot be found, forget it and give False."""
        self._open.pop(tail, None)
        with translate_read_errors(tail.path):
            if tail.descriptor is None or not tail.matches_checksum(tail.descriptor):
                inode, unseen = tail.inode, tail.size < 0
                if not tail.reopen(self.tails):
                    if unseen and tail.offset:
                        _warn(f"{tail.path} was replaced or removed, with any lines added to it")
                    self.forget(tail)
                    return False
                self.wants_scan |= tail.inode != inode
        self._open[tail] = None
        if len(self._open) > _MAX_OPEN_FILES:
            oldest = next(iter(self._open))
            del self._open[oldest]
            oldest.close()
        return True

    def has_expired(self, tail: Tail) -> bool:
        return tail.gone_since is not None and monotonic() - tail.gone_since > _GRACE_SECONDS

    def forget(self, tail: Tail) -> None:
        tail.close()
        self._open.pop(tail, None)
        self.tails.remove(tail)
        self.wants_scan = True

    def close(self) -> None:
        while self._open:
            self._open.popitem()[0].close()

    def _update(self, tail: Tail, status: os.stat_result) -> None:
        if tail.update(status):
            self.changed_at = monotonic()
            tail.gone_since = tail.gone_since and self.changed_at

    def _list_files(self) -> dict[Inode, tuple[str, os.stat_result]]:
        listing: dict[Inode, tuple[str, os.stat_result]] = {}
        for pattern in self._paths.patterns:
            for path in sorted(self._expand(os.path.expanduser(pattern)), key=natural_key):
                if detect_compression(path):
                    _warn(f"{path} is compressed, so it is passed over")
                    continue
                with translate_read_errors(path), suppress(FileNotFoundError):
                    if stat.S_ISREG((status := os.stat(path)).st_mode):
                        listing.setdefault(get_inode(status), (path, status))
        return listing

    def _expand(self, pattern: str) -> Iterator[str]:
        root = self._paths.directory
        literal = os.path.lexists(os.path.join(root, pattern))
        for name in [pattern] if literal else glob.glob(pattern, root_dir=root, recursive=True):
            path = os.path.join(root, name)
            if not os.path.isdir(path):
                yield path
                continue
            for directory, folders, files in os.walk(path):
                folders[:] = [each for each in folders if each[0] not in "_."]
                yield from (os.path.join(directory, each) for each in files if each[0] not in "_.")


def would_match(paths: Paths, path: str) -> bool:
    """Whether a `Watcher` would find a file, which need not exist yet."""

    def names(each: str) -> list[str]:
        return os.path.realpath(os.path.expanduser(each)).split(os.sep)

    patterns = (os.path.join(paths.directory, os.path.expanduser(each)) for each in paths.patterns)
    return not detect_compression(path) and any(
        _matches_glob(names(path), names(each)) for each in patterns
    )


def _matches_glob(names: list[str], pattern: list[str]) -> bool:
    if not pattern or not names:
        # What lies within a directory that matches is read too.
        return not pattern and not any(name.startswith(("_", ".")) for name in names)
    name, wanted = names[0], pattern[0]
    visible = not name.startswith(".") or wanted.startswith(".")
    if wanted == "**":
        return _matches_glob(names, pattern[1:]) or (visible and _matches_glob(names[1:], pattern))
    fits = name == wanted or (visible and fnmatchcase(name, wanted))
    return fits and _matches_glob(names[1:], pattern[1:])


def _warn(message: str) -> None:
    warnings.warn(f"follow: {message}", RuntimeWarning, stacklevel=1)
