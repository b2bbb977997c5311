"""The files that some patterns match, as they appear, grow, move and vanish.

They are polled, which works on network file systems too and can lose no event.
"""

from __future__ import annotations

import os
import stat
import warnings
from contextlib import suppress
from time import monotonic

from flowmr.errors import InputError
from flowmr.io.files.compression import detect_compression
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.finding.search import Search
from flowmr.io.files.finding.tree import Entries, LocalTree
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
        tree = _WatchedTree(root := self._paths.directory)
        for pattern in self._paths.patterns:
            with translate_read_errors(pattern):
                found = dict(Search(tree, os.path.expanduser(pattern)))
            for path in sorted((os.path.join(root, name) for name in found), key=natural_key):
                if detect_compression(path):
                    _warn(f"{path} is compressed, so it is passed over")
                    continue
                with translate_read_errors(path), suppress(FileNotFoundError):
                    if stat.S_ISREG((status := os.stat(path)).st_mode):
                        listing.setdefault(get_inode(status), (path, status))
        return listing


class _WatchedTree(LocalTree):
    """A directory that cannot be read must not end a flow that is following others."""

    def list(self, directory: str) -> Entries:
        try:
            return super().list(directory)
        except InputError as error:
            _warn(str(error))
            return Entries(set(), {})


def would_match(paths: Paths, path: str) -> bool:
    """Whether a `Watcher` would find a file, which need not exist yet."""
    tree, path = LocalTree(paths.directory), os.path.realpath(os.path.expanduser(path))
    for text in paths.patterns:
        pattern = Search(tree, os.path.expanduser(text)).pattern
        root = os.path.realpath(os.path.join(paths.directory, pattern.root))
        names = os.path.relpath(path, root).split(os.sep)
        if names[0] != os.pardir and (pattern.matches(names) or path == root):
            return not detect_compression(path)
    return False


def _warn(message: str) -> None:
    warnings.warn(f"follow: {message}", RuntimeWarning, stacklevel=1)
