"""The staged files of an output: which one takes each fragment, and the tasks that append it.

A staged file only grows, and one task at a time appends to it. So its length describes it, and a
rollback truncates it.
"""

from __future__ import annotations

import copy
import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import Any, BinaryIO, TypeAlias

from flowmr.io.commit.buckets import find_bucket, format_chunk_header, is_bucket
from flowmr.io.commit.encoder import Encoder
from flowmr.io.commit.staging import Permit
from flowmr.io.commit.stores import Extent
from flowmr.operators.protocols import SinkTask
from flowmr.structs import struct

# In a directory, a new part is begun once the last has this many staged bytes.
FILE_BYTES = 256 << 20
# A format that is converted at the commit is converted in pieces of about this size.
PIECE_BYTES = 32 << 20
# A task takes on more files until it has this much to copy, or this many files to sync or remove.
_TASK_BYTES = 16 << 20
_TASK_FILES = 16
_COPY_BYTES = 1 << 18
# What an `Addition` takes in memory, besides its bytes.
_ADDITION_BYTES = 200

Rounds: TypeAlias = Iterator[Sequence[SinkTask]]
# Bytes to append, and their schema if they must first be rewritten to fit the output's.
Addition: TypeAlias = tuple[bytes | Extent, Any]


@struct(slots=True)
class StagedFile:
    # Its name in the staging directory, and its name in the output. Checkpoints hold these fields.
    staged: str
    name: str
    size: int = 0
    # The offsets at which its second and later pieces begin.
    cuts: list[int] = field(default_factory=list)

    @property
    def directory(self) -> str:
        return self.name[: self.name.rfind("/") + 1]


@struct()
class FileSinkState:
    """What `prepare` saves. The names of its fields are part of the checkpoint format."""

    # The output's schema so far.
    shape: Any
    records: int = 0
    # The last reducer that sent a part.
    share: int = -1
    # How many files were ever staged.
    staged: int = 0
    # The files that are not yet published.
    files: list[StagedFile] = field(default_factory=list)
    # By directory or bucket: the number of its next part, and which of `files` takes its records.
    numbers: dict[str, int] = field(default_factory=dict)
    growing: dict[str, int] = field(default_factory=dict)

    @classmethod
    def load(cls, saved: dict[str, Any]) -> FileSinkState:
        fields = copy.deepcopy(saved)
        return cls(**{**fields, "files": [StagedFile(**file) for file in fields["files"]]})


class StagedFiles:
    """`add` only notes what is to be appended, and the tasks of `rounds` do it."""

    def __init__(
        self, permit: Permit, encoder: Encoder, state: FileSinkState, cuts: bool, prefix: str = ""
    ) -> None:
        """With `cuts`, a full part is followed by another. `prefix` begins the staged names."""
        self.state = state
        # What waits to be appended, and about how much memory that takes here.
        self.pending_bytes = self.held_bytes = 0
        # The files that have grown since they were last synced, if a checkpoint relies on them.
        self.unsynced: set[str] = set()
        self._permit, self._encoder, self._cuts, self._prefix = permit, encoder, cuts, prefix
        self._pending: dict[str, list[Addition]] = {}
        self._logs: list[str] = []
        # The files that get rewritten fragments, so that their sizes are estimates.
        self._estimated: dict[str, StagedFile] = {}
        self._last_schema: Any = state.shape
        self._header: tuple[Any, bytes] | None = None

    def add(self, directory: str, schema: Any, data: bytes | Extent) -> None:
        """Give a fragment its place. A directory whose bucket has begun goes on in the bucket."""
        state = self.state
        if schema != self._last_schema:
            state.shape, self._last_schema = self._encoder.merge(state.shape, schema), schema
        if is_bucket(directory):
            self._queue(self.choose_file(directory), data)
        elif directory and (bucket := find_bucket(directory)) in state.growing:
            file = self.choose_file(bucket)
            self._queue(file, format_chunk_header(schema, directory, measure(data)))
            self._queue(file, data)
        elif not self._encoder.format.appendable:
            file = self.choose_file(directory)
            if file.size - (file.cuts[-1] if file.cuts else 0) >= PIECE_BYTES:
                file.cuts.append(file.size)
            self._queue(file, data)
        else:
            self._queue(
                self.choose_file(directory), data, None if schema == state.shape else schema
            )

    def add_log(self, name: str) -> None:
        """Have a log removed once the fragments that were added from it are appended."""
        self._logs.append(name)

    def adopt(self, file: StagedFile, next_number: int) -> None:
        """Go on from a copy of a file that was staged elsewhere."""
        own = self._begin_file(file.directory, file.name)
        own.cuts = list(file.cuts)
        self.state.numbers[file.directory] = next_number
        self._queue(own, (file.staged, 0, file.size))

    def choose_file(self, directory: str) -> StagedFile:
        state = self.state
        if directory in state.growing:
            file = state.files[state.growing[directory]]
            if file.size < FILE_BYTES or not self._cuts or is_bucket(directory):
                return file
        if self._header is None or self._header[0] != state.shape:
            self._header = state.shape, self._encoder.format_header(state.shape)
        number = state.numbers.get(directory, 0)
        state.numbers[directory] = number + 1
        file = self._begin_file(directory, directory + self._encoder.name_part(number))
        self._queue(file, b"" if is_bucket(directory) else self._header[1])
        return file

    def take_pending(self) -> dict[str, list[Addition]]:
        """What waits to be appended to each file, for a caller that will see to it."""
        pending, self._pending = self._pending, {}
        self.pending_bytes = self.held_bytes = 0
        return pending

    def rounds(self, sync: bool) -> Rounds:
        """The tasks that append all that has been added, and with `sync` make it durable."""
        pending, logs, estimated = self.take_pending(), self._logs, self._estimated
        self._logs, self._estimated = [], {}
        add = partial(append, self._permit, self._encoder, self.state.shape)
        groups = list(_group_by_size(pending))
        if len(groups) == 1:
            # No other task reads the logs, so removing them needs no second round.
            yield [partial(add, pending, logs)]
            logs = []
        elif groups:
            yield [partial(add, group, []) for group in groups]
        for name, file in estimated.items():
            queued = sum(measure(data) for data, _ in self._pending.get(name, ()))
            file.size = os.path.getsize(self._permit / name) + queued
        tasks = [partial(_remove, self._permit, names) for names in _group_names(logs)]
        if self._permit.durable:
            self.unsynced.update(pending)
        if sync:
            tasks += [partial(_sync, self._permit, names) for names in _group_names(self.unsynced)]
            self.unsynced = set()
        if tasks:
            yield tasks

    def _begin_file(self, directory: str, name: str) -> StagedFile:
        state = self.state
        state.growing[directory] = len(state.files)
        state.files.append(file := StagedFile(f"{self._prefix}{state.staged}", name))
        state.staged += 1
        return file

    def _queue(self, file: StagedFile, data: bytes | Extent, schema: Any = None) -> None:
        additions, size = self._pending.setdefault(file.staged, []), measure(data)
        if additions and (joined := _join_extents(additions[-1], (data, schema))):
            additions[-1] = joined
        else:
            additions.append((data, schema))
        file.size += size
        self.pending_bytes += size
        self.held_bytes += _ADDITION_BYTES + (0 if isinstance(data, tuple) else size)
        if schema is not None:
            self._estimated[file.staged] = file


def run_here(rounds: Rounds) -> None:
    for tasks in rounds:
        for task in tasks:
            task()


def run_in_threads(rounds: Rounds, threads: int) -> None:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        for tasks in rounds:
            list(pool.map(operator.call, tasks))


def measure(data: bytes | Extent) -> int:
    return data[2] if isinstance(data, tuple) else len(data)


def _join_extents(first: Addition, second: Addition) -> Addition | None:
    """One extent in place of two, if they are neighbours in a log and neither is rewritten."""
    match first, second:
        case ((name, offset, size), None), ((next_name, next_offset, more), None):
            if (next_name, next_offset) == (name, offset + size):
                return (name, offset, size + more), None
    return None


def _group_by_size(pending: dict[str, list[Addition]]) -> Iterator[dict[str, list[Addition]]]:
    group, size = {}, 0
    for name, additions in pending.items():
        group[name] = additions
        size += sum(measure(data) for data, _ in additions)
        if size >= _TASK_BYTES:
            yield group
            group, size = {}, 0
    if group:
        yield group


def _group_names(names: Iterable[str]) -> list[list[str]]:
    ordered = sorted(names)
    return [ordered[n : n + _TASK_FILES] for n in range(0, len(ordered), _TASK_FILES)]


def append(
    permit: Permit,
    encoder: Encoder,
    known: Any,
    files: Mapping[str, Iterable[Addition]],
    logs: list[str],
) -> None:
    # No file stays open, so any number of partitions fit under the limit on descriptors.
    with permit.held():
        for name, additions in files.items():
            with open(permit / name, "ab") as staged:
                for data, schema in additions:
                    blocks = _read_extent(permit, data) if isinstance(data, tuple) else [data]
                    if schema is not None:
                        blocks = [encoder.conform(b"".join(blocks), schema, known)]
                    staged.writelines(blocks)
    _remove(permit, logs)


def _read_extent(permit: Permit, extent: Extent) -> Iterable[bytes]:
    name, offset, size = extent
    with open(permit / name, "rb", buffering=0) as file:
        file.seek(offset)
        yield from read_exactly(file, size)


def read_exactly(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The next `size` bytes, in blocks that stay in the processor's cache."""
    while size:
        if not (block := file.read(min(size, _COPY_BYTES))):
            raise OSError(f"the staged file {file.name} is cut short")
        size -= len(block)
        yield block


def _remove(permit: Permit, names: list[str]) -> None:
    with permit.held():
        for name in names:
            os.unlink(permit / name)


def _sync(permit: Permit, names: list[str]) -> None:
    with permit.held():
        permit.sync(*(permit / name for name in names), permit.path)
