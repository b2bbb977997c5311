"""`follow`. The driver reads the bytes, and the workers parse them.

The cursor's unit is bytes. Its position is that of every file that it knows.
"""

from __future__ import annotations

import glob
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
from flowmr.io.files.paths import InputFile, PathArgument, is_url, translate_read_errors
from flowmr.io.files.source import MAX_BUNDLE, FileSource
from flowmr.io.follow.split import Appended
from flowmr.io.follow.tail import Tail
from flowmr.io.follow.watcher import Watch, would_match
from flowmr.io.lines.segments import Parser
from flowmr.io.lines.splits import CombinedSplit
from flowmr.io.protocols import Cursor, Split
from flowmr.io.splits import EmptySplit

_MOST_BYTES = 4 << 20
_PART_OF_MEMORY = 64
# The pause between two looks is a tenth of the silence so far, within these bounds.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.002, 0.1
# Scans for new files come so many times their own cost apart, within these bounds.
_SCAN_SPACING, _SOONEST_SCAN, _LATEST_SCAN = 400, 0.09, 2.0


class FollowSource(FileSource):
    follows = True

    def __init__(
        self,
        paths: PathArgument,
        make_parser: Callable[[Encoding], Parser],
        idle_timeout: float | None,
        *,
        start: str = "beginning",
        encoding: str = "utf-8-sig",
        errors: str = "strict",
    ) -> None:
        # A checkpoint depends on the call, and may serve runs with any `idle_timeout`.
        super().__init__("follow", paths, start=start, encoding=encoding, errors=errors)
        self.parser = make_parser(Encoding.of(encoding, errors))
        self.start, self.idle_timeout = start, idle_timeout
        if start not in ("beginning", "end"):
            raise ConfigError(f'follow: start must be "beginning" or "end", not {start!r}')
        if self.parser.encoding.transcoded:
            raise ConfigError(f"follow reads UTF-8 and one-byte encodings, not {encoding!r}")
        if self.live or any(
            is_url(each) or detect_compression(each) for each in self.paths.patterns
        ):
            raise ConfigError(
                f"follow needs plain local files, not {self.paths.fingerprint()}. "
                "For a pipe, a URL or a compressed file, use read_text."
            )
        # It does not rewind: files move, and the lines of several would mingle in another way.
        self.live, self.rewinds, self.endless = True, False, idle_timeout is None

    def open(self, options: Options) -> Cursor:
        return _FollowCursor(self, options)

    def would_follow(self, path: str) -> bool:
        return would_match(self.paths, path)

    def local_files(self) -> list[InputFile]:
        """Empty, since its files come and go. `would_follow` answers for any one path."""
        return []

    def estimate(self) -> None:
        return None


class _FollowCursor(Cursor):
    def __init__(self, source: FollowSource, options: Options) -> None:
        self.max_split_size = min(
            options.chunk_size, options.memory // _PART_OF_MEMORY, _MOST_BYTES
        )
        self.first_split_size = min(self.max_split_size, 4096)
        self._source, self._durable = source, options.checkpoint is not None
        self._watch = Watch(source.paths)
        self._begun = False
        self._scan_at = 0.0
        self._taking, self._closed = threading.Lock(), threading.Event()

    def take(self, size: int) -> Split | None:
        with self._taking:
            if not self._begun:
                self._begin()
                return EmptySplit()  # So that an epoch records where "the end" was.
            watch, timeout = self._watch, self._source.idle_timeout or math.inf
            while not self._closed.is_set():
                if split := self._read(size):
                    return split
                is_over = monotonic() - watch.changed_at >= timeout
                self._look(thorough=is_over)
                if watch.wants_scan or any(tail.unread for tail in watch.tails):
                    continue
                if is_over:
                    return self._read(size, ending=True) or self._end()
                silence = monotonic() - watch.changed_at
                self._closed.wait(min(max(silence / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE))
            return None

    def position(self) -> Any:
        return [tail.position() for tail in self._watch.tails]

    def seek(self, position: Any) -> None:
        self._watch.tails = [Tail(*each) for each in position]
        self._begun = True

    def identity(self) -> Any:
        return self._source.paths.directory

    def close(self) -> None:
        self._closed.set()
        with self._taking:
            self._watch.close()

    def _begin(self) -> None:
        paths = self._source.paths
        for pattern in paths.patterns:
            # A glob may match later, if the directory that it starts from is there.
            fixed = os.path.expanduser(pattern)
            while glob.has_magic(fixed):
                fixed = os.path.dirname(fixed)
            if not os.path.exists(os.path.join(paths.directory, fixed)):
                raise InputError(
                    "no file matches. Check the path; to wait for a file to appear, follow a glob "
                    "or its directory.",
                    pattern,
                )
        self._begun = True
        self._look(thorough=True)
        for tail in list(self._watch.tails) if self._source.start == "end" else ():
            if self._watch.hold(tail):
                tail.skip_to_end()

    def _look(self, thorough: bool) -> None:
        if thorough or self._watch.wants_scan or monotonic() >= self._scan_at:
            began = thread_time()
            self._watch.scan()
            spacing = _SCAN_SPACING * (thread_time() - began)
            self._scan_at = monotonic() + min(max(spacing, _SOONEST_SCAN), _LATEST_SCAN)
        else:
            self._watch.glance()

    def _read(self, size: int, ending: bool = False) -> Split | None:
        """Lines from the first files that had any at the last look, so that all files get turns."""
        watch, splits = self._watch, list[Split]()
        for tail in [each for each in watch.tails if each.unread or each.gone_since]:
            finished = watch.has_expired(tail) or (ending and tail.gone_since is not None)
            if (tail.unread or finished) and (split := self._read_one(tail, size, finished)):
                splits.append(split)
                size -= split.size
                if size <= 0 or tail.unread or len(splits) == MAX_BUNDLE:
                    break
        return CombinedSplit(splits) if len(splits) > 1 else next(iter(splits), None)

    def _read_one(self, tail: Tail, size: int, finished: bool) -> Split | None:
        if not self._watch.hold(tail):
            return None
        start, source = tail.offset, self._source
        with translate_read_errors(tail.path):
            data = tail.read(size, finished)
        if data is not None and finished and not tail.unread:
            self._watch.forget(tail)
        if not data:
            return None
        name = tail.path.removeprefix(os.path.join(source.paths.directory, ""))
        return Appended(InputFile(tail.path, name, stamp=tail.stamp), source.parser, start, data)

    def _end(self) -> Split | None:
        for tail in self._watch.tails:
            if tail.offset < tail.size and not self._durable:
                message = f"follow: the last line of {tail.path} has no line end, and was not read"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        return None
