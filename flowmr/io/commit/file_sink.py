"""The sink of every file writer: it appends parts to staged files, then commits them.

    accept    appends to numbered files in the staging directory
    prepare   records each file's length; a rollback truncates the files to those lengths
    finalize  turns each into a finished file, under its real name, in the directory `tree`
    commit    moves that tree into place or, for an endless flow, each file as its epoch ends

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
from flowmr.io.commit.staging import Staging, translate_write_errors
from flowmr.io.commit.target import SUCCESS, LocalTarget, Target, compile_part_pattern
from flowmr.io.files.paths import is_url
from flowmr.operators.protocols import Sink

# In a directory, a new part is begun once the last has this many staged bytes.
FILE_BYTES = 256 << 20

_TREE = "tree"
# An empty file that shows that the whole tree is finalized.
_FINALIZED = "sealed"


@dataclass(slots=True)
class _StagedFile:
    # Its name in the staging directory, and its name in the output. Checkpoints hold these fields.
    staged: str
    name: str
    size: int = 0


@dataclass
class _FileSinkState:
    """What `prepare` saves. The names of its fields are part of the checkpoint format."""

    # The output's schema so far.
    shape: Any
    records: int = 0
    # The last reducer that sent a part.
    share: int = -1
    # How many files were ever staged.
    staged: int = 0
    # The files that are not yet published.
    files: list[_StagedFile] = field(default_factory=list)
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
        self._is_directory = self.accepts_endless = directory
        self._staging: Staging | None = None
        self._state = _FileSinkState(encoder.format.schema)
        self._unsynced: set[str] = set()
        # How many of an endless flow's files are prepared, and wait to be published.
        self._ready = 0

    def fingerprint(self) -> str:
        return self._call

    def typical_part(self) -> str | None:
        if not self._is_directory or is_url(self._path):
            return None
        folders = (f"{name}=value" for name in self.collector.partition_by)
        return os.path.join(self._path, *folders, self._name_part(0))

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        if endless and not self._is_directory:
            raise PlanError(
                f"{self._call} would never finish its one file, since the flow is endless. "
                "End the path with '/' to add parts to a directory as the flow goes on."
            )
        self._endless = endless
        self._threads = options.parallelism
        with translate_write_errors(self._call):
            kind = RemoteTarget if is_url(self._path) else LocalTarget
            self._target: Target = kind(self._path, self._is_directory, self._parts)
            existing = self._target.check()
            self._staging = self._staging or self._target.stage(options)
            self._unsynced.clear()
            if saved is None:
                self._begin(existing)
            else:
                self._roll_back(saved)
            self._ready = len(self._state.files) if endless else 0
            self.publish()

    def accept(self, part: EncodedPart) -> None:
        state = self._state
        # Each reducer gets its own file, but not with `partition_by`, where that would make a file
        # for each reducer in every directory.
        if part.reducer is not None and part.reducer > state.share:
            state.share = part.reducer
            if self._is_directory and not self.collector.partition_by and not self._endless:
                state.growing.clear()
            if self.collector.numbered:
                state.numbers[""] = part.reducer
        with translate_write_errors(self._call):
            for fragment in part.fragments:
                state.shape, data = self.collector.reconcile(fragment, state.shape)
                self._append(self._choose_file(fragment.directory), data)
        state.records += part.records

    def prepare(self) -> dict[str, Any]:
        with translate_write_errors(self._call):
            if self._unsynced:
                self._staging_dir.sync(*self._unsynced, self._staging_dir.path)
        self._unsynced.clear()
        if self._endless:
            self._state.growing.clear()
            self._ready = len(self._state.files)
        return asdict(self._state)

    def publish(self) -> None:
        if not self._ready:
            return
        ready = self._state.files[: self._ready]
        with translate_write_errors(self._call):
            self._finalize(ready)
            self._target.remove(SUCCESS)
            for file in ready:
                if os.path.exists(finalized := self._path_in_tree(file)):
                    self._target.put(self._staging_dir, finalized, file.name)
        del self._state.files[: self._ready]
        for directory in self._state.growing:
            self._state.growing[directory] -= self._ready
        self._ready = 0

    def finish(self) -> int:
        with translate_write_errors(self._call):
            if self._endless:
                self.prepare()
                self.publish()
                self._target.put_marker(self._staging_dir, SUCCESS)
            else:
                self._commit()
        return self._state.records

    def close(self, keep: bool) -> None:
        staging, self._staging = self._staging, None
        if staging is not None:
            with translate_write_errors(self._call):
                # An endless flow needs its staging directory only for unpublished files.
                staging.close(keep and (not self._endless or bool(self._ready)))

    @property
    def _staging_dir(self) -> Staging:
        assert self._staging is not None, "the sink is not open"
        return self._staging

    def _begin(self, existing: list[str]) -> None:
        self._staging_dir.clear(keep=set())
        self._state = _FileSinkState(self.collector.format.schema)
        numbers = self._state.numbers
        # An endless flow adds to earlier output, since that output's input may be gone for good.
        for name in existing if self._endless else ():
            if match := self._parts.fullmatch(name):
                directory = name[: name.rfind("/") + 1]
                numbers[directory] = max(numbers.get(directory, 0), int(match[1]) + 1)

    def _roll_back(self, saved: dict[str, Any]) -> None:
        files = [_StagedFile(**file) for file in saved["files"]]
        self._state = _FileSinkState(**{**copy.deepcopy(saved), "files": files})
        self._staging_dir.clear(keep={_TREE, _FINALIZED, *(file.staged for file in files)})
        is_committing = self._endless or any(
            os.path.exists(self._staging_dir / n) for n in (_TREE, _FINALIZED)
        )
        for file in files:
            path = self._staging_dir / file.staged
            if os.path.exists(path) and os.path.getsize(path) >= file.size:
                os.truncate(path, file.size)
            elif os.path.exists(path) or not is_committing:
                raise ConfigError(
                    f"{self._call} cannot go on from its checkpoint: the output staged in "
                    f"{self._staging_dir.path} is gone or cut short. "
                    "Remove the checkpoint to start again."
                )

    def _choose_file(self, directory: str) -> _StagedFile:
        state = self._state
        if directory in state.growing:
            file = state.files[state.growing[directory]]
            if file.size < FILE_BYTES or not self._is_directory or self.collector.numbered:
                return file
        number = state.numbers.get(directory, 0)
        file = _StagedFile(str(state.staged), directory + self._name_part(number))
        state.staged += 1
        state.numbers[directory] = number + 1
        state.growing[directory] = len(state.files)
        state.files.append(file)
        self._append(file, self.collector.format_header(state.shape))
        return file

    def _name_part(self, number: int) -> str:
        return f"part-{number:05}{self.collector.format.extension}{self.collector.compression}"

    def _append(self, file: _StagedFile, data: bytes) -> None:
        # No file stays open, so any number of partitions fit under the limit on descriptors.
        path = self._staging_dir / file.staged
        with open(path, "ab") as staged:
            file.size += staged.write(data)
        self._unsynced.add(path)

    def _commit(self) -> None:
        if not self._state.files and not self.collector.numbered:
            self._choose_file("")
        tree = self._staging_dir / _TREE
        if not os.path.exists(self._staging_dir / _FINALIZED):
            os.makedirs(tree, exist_ok=True)
            self._finalize(self._state.files)
            open(self._staging_dir / _FINALIZED, "wb").close()
            self._staging_dir.sync(self._staging_dir.path)
        if not self._is_directory:
            if os.path.exists(finalized := self._path_in_tree(self._state.files[0])):
                self._target.put(self._staging_dir, finalized, "")
        elif os.path.exists(tree):
            self._target.replace(self._staging_dir, tree, [file.name for file in self._state.files])

    def _path_in_tree(self, file: _StagedFile) -> str:
        return os.path.join(self._staging_dir / _TREE, file.name)

    def _finalize(self, files: list[_StagedFile]) -> None:
        files = [file for file in files if os.path.exists(self._staging_dir / file.staged)]
        directories = {os.path.dirname(self._path_in_tree(file)) for file in files}
        for directory in directories:
            os.makedirs(directory, exist_ok=True)
        if len({os.stat(directory).st_ino for directory in directories}) < len(directories):
            raise OutputError(
                f"{self._call}: two partitions differ only in case, which this disk ignores"
            )
        if self.collector.format.appendable:
            for file in files:
                os.rename(self._staging_dir / file.staged, self._path_in_tree(file))
        else:
            _run_in_threads(self._convert, files, self._threads)
        if self._staging_dir.durable:
            self._staging_dir.sync(
                *(top for top, _, _ in os.walk(self._staging_dir / _TREE)), self._staging_dir.path
            )

    def _convert(self, file: _StagedFile) -> None:
        staged, finalized = self._staging_dir / file.staged, self._path_in_tree(file)
        with open(staged, "rb") as fragments, open(finalized, "wb") as final:
            self.collector.format.finalize(fragments, final, self._state.shape)
        self._staging_dir.sync(finalized, os.path.dirname(finalized))
        os.unlink(staged)


def _run_in_threads(
    work: Callable[[_StagedFile], None], files: list[_StagedFile], threads: int
) -> None:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, files))
