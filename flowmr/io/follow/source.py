"""`follow`. The driver reads the bytes, and the workers parse them.

Split sizes are in bytes. The cursor's position holds an offset for every file that it knows.
"""

from __future__ import annotations

import math
import os
import threading
import warnings
from collections.abc import Callable
from time import monotonic, thread_time
from typing import Any

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.io.files.charset import Encoding
from flowmr.io.files.compression import detect_compression
from flowmr.io.files.filesystems import hide_credentials, is_url, translate_read_errors
from flowmr.io.files.finding.pattern import Pattern
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.paths import PathArgument
from flowmr.io.files.source import MAX_FILES_PER_SPLIT, FileSource
from flowmr.io.follow.split import AppendedSplit
from flowmr.io.follow.tail import Tail
from flowmr.io.follow.watcher import Watcher, would_match
from flowmr.io.lines.segments import LineParser
from flowmr.io.protocols import Cursor, Split
from flowmr.io.splits import EmptySplit, combine_splits

_MAX_SPLIT_BYTES = 4 << 20
# A split is also at most `memory` divided by this.
_MEMORY_DIVISOR = 64
# The pause between polls is a tenth of the time since the last change, within these bounds.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1
# The gap between scans for new files is this multiple of a scan's CPU time, within these bounds.
_SCAN_SPACING, _SOONEST_SCAN, _LATEST_SCAN = 400, 0.09, 2.0


class FollowSource(FileSource):
    follows = True

    def __init__(
        self,
        paths: PathArgument,
        make_parser: Callable[[Encoding], LineParser],
        idle_timeout: float | None,
        *,
        start: str = "beginning",
        encoding: str = "utf-8-sig",
        errors: str = "strict",
        with_path: bool = False,
    ) -> None:
        # `idle_timeout` is not in the fingerprint, so a run may resume with another one.
        super().__init__(
            "follow", paths, start=start, encoding=encoding, errors=errors, with_path=with_path
        )
        self.parser = make_parser(Encoding.of(encoding, errors))
        self.start, self.idle_timeout = start, idle_timeout
        if start not in ("beginning", "end"):
            raise ConfigError(f'follow: start must be "beginning" or "end", not {start!r}')
        if self.parser.encoding.transcoded:
            raise ConfigError(f"follow reads UTF-8 and one-byte encodings, not {encoding!r}")
        if self.live or any(
            is_url(each) or detect_compression(each) for each in self.paths.patterns
        ):
            shown = hide_credentials(self.paths.fingerprint())
            raise ConfigError(
                f"follow needs plain local files, not {shown}. "
                "For a pipe, a URL or a compressed file, use read_text."
            )
        # It does not rewind: files move, and several files' lines would interleave differently.
        self.live, self.rewinds, self.endless = True, False, idle_timeout is None

    def open(self, options: Options) -> Cursor:
        return _FollowCursor(self, options)

    def would_follow(self, path: str) -> bool:
        return would_match(self.paths, path)

    def local_files(self, behind_urls: bool = False) -> list[InputFile]:
        """Empty, since its files come and go. `would_follow` answers for any one path."""
        return []

    def estimate(self) -> None:
        return None


class _FollowCursor(Cursor):
    def __init__(self, source: FollowSource, options: Options) -> None:
        self.max_split_size = min(
            options.chunk_size, options.memory // _MEMORY_DIVISOR, _MAX_SPLIT_BYTES
        )
        self.first_split_size = min(self.max_split_size, 4096)
        self._source, self._durable = source, options.checkpoint is not None
        self._watcher = Watcher(source.paths)
        self._begun = False
        self._scan_at = 0.0
        self._taking, self._closed = threading.Lock(), threading.Event()

    def take(self, size: int) -> Split | None:
        with self._taking:
            if not self._begun:
                self._begin()
                return EmptySplit()  # So that a checkpoint records where "the end" was.
            watcher, timeout = self._watcher, self._source.idle_timeout or math.inf
            while not self._closed.is_set():
                if split := self._read(size):
                    return split
                is_over = monotonic() - watcher.changed_at >= timeout
                self._poll(full_scan=is_over)
                if watcher.wants_scan or any(tail.unread for tail in watcher.tails):
                    continue
                if is_over:
                    return self._read(size, ending=True) or self._end()
                silence = monotonic() - watcher.changed_at
                self._closed.wait(min(max(silence / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            return None

    def position(self) -> Any:
        return [tail.position() for tail in self._watcher.tails]

    def seek(self, position: Any) -> None:
        self._watcher.tails = [Tail(*each) for each in position]
        self._begun = True

    def identity(self) -> Any:
        return self._source.paths.directory

    def close(self) -> None:
        self._closed.set()
        with self._taking:
            self._watcher.close()

    def _begin(self) -> None:
        paths = self._source.paths
        for pattern in paths.patterns:
            # A glob may match later, if the directory that it starts from is there.
            fixed = Pattern(os.path.expanduser(pattern)).root
            if not os.path.exists(os.path.join(paths.directory, fixed)):
                raise InputError(
                    "no file matches. Check the path; to wait for a file to appear, follow a glob "
                    "or its directory.",
                    pattern,
                )
        self._begun = True
        self._poll(full_scan=True)
        for tail in list(self._watcher.tails) if self._source.start == "end" else ():
            if self._watcher.ensure_open(tail):
                tail.skip_to_end()

    def _poll(self, full_scan: bool) -> None:
        if full_scan or self._watcher.wants_scan or monotonic() >= self._scan_at:
            began = thread_time()
            self._watcher.scan()
            spacing = _SCAN_SPACING * (thread_time() - began)
            self._scan_at = monotonic() + min(max(spacing, _SOONEST_SCAN), _LATEST_SCAN)
        else:
            self._watcher.poll_open_files()

    def _read(self, size: int, ending: bool = False) -> Split | None:
        """The lines that the last poll found, and no later ones, so that every file gets a turn."""
        watcher, splits = self._watcher, list[Split]()
        for tail in [each for each in watcher.tails if each.unread or each.gone_since]:
            finished = watcher.has_expired(tail) or (ending and tail.gone_since is not None)
            if (tail.unread or finished) and (split := self._read_one(tail, size, finished)):
                splits.append(split)
                size -= split.size
                if size <= 0 or tail.unread or len(splits) == MAX_FILES_PER_SPLIT:
                    break
        return combine_splits(splits)

    def _read_one(self, tail: Tail, size: int, finished: bool) -> Split | None:
        if not self._watcher.ensure_open(tail):
            return None
        start, source = tail.offset, self._source
        with translate_read_errors(tail.path):
            data = tail.read(size, finished)
        if data is not None and finished and not tail.unread:
            self._watcher.forget(tail)
        if not data:
            return None
        name = tail.path.removeprefix(os.path.join(source.paths.directory, ""))
        return AppendedSplit(
            InputFile(tail.path, name, version=tail.version),
            source.parser,
            start,
            data,
            source.with_path,
        )

    def _end(self) -> Split | None:
        for tail in self._watcher.tails:
            if tail.offset < tail.size and not self._durable:
                message = f"follow: the last line of {tail.path} has no line end, and was not read"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
