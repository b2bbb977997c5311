"""The sink of every file writer: it appends parts to staged files, then commits them.

    accept   appends to numbered files in the staging directory
    prepare  notes how long each is; going back cuts them to those lengths
    seal     makes a finished file of each, under its real name in a tree
    commit   moves the tree into place, or, for an endless flow, each file as its epoch ends

Staged files only grow, and every later step checks whether it has already happened. So a run that
is killed anywhere, and opened again on what it last prepared, ends with the same output.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from flowmr.config.options import Options
from flowmr.errors import ConfigError, OutputError, PlanError
from flowmr.io.commit.encoder import EncodedPart, Encoder
from flowmr.io.commit.remote_target import RemoteTarget
from flowmr.io.commit.staging import Staging, writing
from flowmr.io.commit.target import SUCCESS, LocalTarget, Target, compile_part_pattern
from flowmr.io.files.paths import is_url
from flowmr.operators.protocols import Sink

# A directory's part is full past this many staged bytes.
FILE_BYTES = 256 << 20

_TREE = "tree"
_SEALED = "sealed"


@dataclass(slots=True)
class _File:
    # Its name in the staging directory, and in the output.
    staged: str
    name: str
    size: int = 0


@dataclass
class _Progress:
    """All that `prepare` saves. As plain data, it is part of the checkpoint format."""

    shape: Any
    records: int = 0
    # The last reducer heard from, and how many files were ever staged.
    share: int = -1
    staged: int = 0
    # Those not yet published.
    files: list[_File] = field(default_factory=list)
    # By directory: the number of its next part, and which of `files` takes its records.
    numbers: dict[str, int] = field(default_factory=dict)
    growing: dict[str, int] = field(default_factory=dict)


class FileSink(Sink):
    def __init__(
        self, call: str, path: str, directory: bool, encoder: Encoder, replaces: Iterable[str] = ()
    ) -> None:
        """It may replace a directory of parts that have its own extension, or one in `replaces`."""
        self.collector = encoder
        self._parts = compile_part_pattern([encoder.format.extension, *replaces])
        self._call = call
        self._path = path
        self._directory = self.continues = directory
        self._staging: Staging | None = None
        self._progress = _Progress(encoder.format.shape)
        self._unsynced: set[str] = set()
        # How many of an endless flow's files are prepared, and wait to be published.
        self._ready = 0

    def fingerprint(self) -> str:
        return self._call

    def typical_part(self) -> str | None:
        if not self._directory or is_url(self._path):
            return None
        folders = (f"{name}=value" for name in self.collector.partition_by)
        return os.path.join(self._path, *folders, self._part_name(0))

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        if endless and not self._directory:
            raise PlanError(
                f"{self._call} would never finish its one file, since the flow is endless. "
                "End the path with '/' to add parts to a directory as the flow goes on."
            )
        self._endless = endless
        self._threads = options.parallelism
        with writing(self._call):
            kind = RemoteTarget if is_url(self._path) else LocalTarget
            self._target: Target = kind(self._path, self._directory, self._parts)
            existing = self._target.check()
            self._staging = self._staging or self._target.stage(options)
            self._unsynced.clear()
            if saved is None:
                self._begin(existing)
            else:
                self._go_back(saved)
            self._ready = len(self._progress.files) if endless else 0
            self.publish()

    def accept(self, part: EncodedPart) -> None:
        progress = self._progress
        # Each reducer gets a part, unless partitions would multiply them.
        if part.share is not None and part.share > progress.share:
            progress.share = part.share
            if self._directory and not self.collector.partition_by and not self._endless:
                progress.growing.clear()
            if self.collector.numbered:
                progress.numbers[""] = part.share
        with writing(self._call):
            for piece in part.fragments:
                progress.shape, data = self.collector.reconcile(piece, progress.shape)
                self._append(self._file_for(piece.directory), data)
        progress.records += part.records

    def prepare(self) -> dict[str, Any]:
        with writing(self._call):
            if self._unsynced:
                self._area.sync(*self._unsynced, self._area.path)
        self._unsynced.clear()
        if self._endless:
            self._progress.growing.clear()
            self._ready = len(self._progress.files)
        return asdict(self._progress)

    def publish(self) -> None:
        if not self._ready:
            return
        ready = self._progress.files[: self._ready]
        with writing(self._call):
            self._seal(ready)
            self._target.remove(SUCCESS)
            for file in ready:
                if os.path.exists(sealed := self._in_tree(file)):
                    self._target.put(self._area, sealed, file.name)
        del self._progress.files[: self._ready]
        for directory in self._progress.growing:
            self._progress.growing[directory] -= self._ready
        self._ready = 0

    def finish(self) -> int:
        with writing(self._call):
            if self._endless:
                self.prepare()
                self.publish()
                self._target.mark(self._area, SUCCESS)
            else:
                self._commit()
        return self._progress.records

    def close(self, keep: bool) -> None:
        staging, self._staging = self._staging, None
        if staging is not None:
            with writing(self._call):
                # An endless flow goes on from what it has prepared, and needs nothing else.
                staging.close(keep and (not self._endless or bool(self._ready)))

    @property
    def _area(self) -> Staging:
        assert self._staging is not None, "the sink is not open"
        return self._staging

    def _begin(self, existing: list[str]) -> None:
        self._area.clear(spare=set())
        self._progress = _Progress(self.collector.format.shape)
        numbers = self._progress.numbers
        # An endless flow adds to what is there, since the input for that may be gone for good.
        for name in existing if self._endless else ():
            if match := self._parts.fullmatch(name):
                directory = name[: name.rfind("/") + 1]
                numbers[directory] = max(numbers.get(directory, 0), int(match[1]) + 1)

    def _go_back(self, saved: dict[str, Any]) -> None:
        files = [_File(**file) for file in saved["files"]]
        self._progress = _Progress(**{**copy.deepcopy(saved), "files": files})
        self._area.clear(spare={_TREE, _SEALED, *(file.staged for file in files)})
        closing = self._endless or any(os.path.exists(self._area / n) for n in (_TREE, _SEALED))
        for file in files:
            path = self._area / file.staged
            if os.path.exists(path) and os.path.getsize(path) >= file.size:
                os.truncate(path, file.size)
            elif os.path.exists(path) or not closing:
                raise ConfigError(
                    f"{self._call} cannot go on from its checkpoint: the output staged in "
                    f"{self._area.path} is gone or cut short. Remove the checkpoint to start again."
                )

    def _file_for(self, directory: str) -> _File:
        progress = self._progress
        if directory in progress.growing:
            file = progress.files[progress.growing[directory]]
            if file.size < FILE_BYTES or not self._directory or self.collector.numbered:
                return file
        number = progress.numbers.get(directory, 0)
        file = _File(str(progress.staged), directory + self._part_name(number))
        progress.staged += 1
        progress.numbers[directory] = number + 1
        progress.growing[directory] = len(progress.files)
        progress.files.append(file)
        self._append(file, self.collector.header(progress.shape))
        return file

    def _part_name(self, number: int) -> str:
        return f"part-{number:05}{self.collector.format.extension}{self.collector.compression}"

    def _append(self, file: _File, data: bytes) -> None:
        # No file stays open, so any number of partitions fit under the limit on descriptors.
        path = self._area / file.staged
        with open(path, "ab") as staged:
            file.size += staged.write(data)
        self._unsynced.add(path)

    def _commit(self) -> None:
        if not self._progress.files and not self.collector.numbered:
            self._file_for("")
        tree = self._area / _TREE
        if not os.path.exists(self._area / _SEALED):
            os.makedirs(tree, exist_ok=True)
            self._seal(self._progress.files)
            open(self._area / _SEALED, "wb").close()
            self._area.sync(self._area.path)
        if not self._directory:
            if os.path.exists(sealed := self._in_tree(self._progress.files[0])):
                self._target.put(self._area, sealed, "")
        elif os.path.exists(tree):
            self._target.replace(self._area, tree, [file.name for file in self._progress.files])

    def _in_tree(self, file: _File) -> str:
        return os.path.join(self._area / _TREE, file.name)

    def _seal(self, files: list[_File]) -> None:
        files = [file for file in files if os.path.exists(self._area / file.staged)]
        directories = {os.path.dirname(self._in_tree(file)) for file in files}
        for directory in directories:
            os.makedirs(directory, exist_ok=True)
        if len({os.stat(directory).st_ino for directory in directories}) < len(directories):
            raise OutputError(
                f"{self._call}: two partitions differ only in case, which this disk ignores"
            )
        if self.collector.format.appendable:
            for file in files:
                os.rename(self._area / file.staged, self._in_tree(file))
        else:
            _in_parallel(self._convert, files, self._threads)
        if self._area.durable:
            self._area.sync(*(top for top, _, _ in os.walk(self._area / _TREE)), self._area.path)

    def _convert(self, file: _File) -> None:
        staged, sealed = self._area / file.staged, self._in_tree(file)
        with open(staged, "rb") as pieces, open(sealed, "wb") as final:
            self.collector.format.seal(pieces, final, self._progress.shape)
        self._area.sync(sealed, os.path.dirname(sealed))
        os.unlink(staged)


def _in_parallel(work: Callable[[_File], None], files: list[_File], threads: int) -> None:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, files))
