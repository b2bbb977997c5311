"""Output on a cluster, where a task may run twice, even at once, or be lost half done.

Appending to a staged file would not survive that. So the appends are deferred, and the logs stay
unchanged until the commit. Then one task makes some files from start to finish, in a workspace of
its own, and delivers them whole. Every execution of a task delivers the same records.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from flowmr.io.commit.assembly import Assembler
from flowmr.io.commit.encoder import EncodedPart
from flowmr.io.commit.logs import LOG_BYTES, Log, LoggedPart
from flowmr.io.commit.staged_files import (
    Addition,
    StagedFile,
    StagedFiles,
    append,
    measure,
    run_in_threads,
)
from flowmr.io.commit.staging import TREE, Permit
from flowmr.io.commit.stores import Store, Uploads
from flowmr.structs import struct


class Delivery(NamedTuple):
    """What a task gives the driver."""

    task: int
    uploads: Uploads


@struct(frozen=True)
class AssemblyTask:
    number: int
    store: Store
    assembler: Assembler
    files: list[StagedFile]
    # The number of the next part, in each of their directories.
    numbers: dict[str, int]
    additions: dict[str, list[Addition]]
    threads: int

    def __call__(self) -> Delivery | None:
        """None on a machine that cannot reach the store."""
        return self.run() if self.store.is_reachable() else None

    def run(self) -> Delivery:
        with self.store.make_workspace() as permit:
            assembler = replace(self.assembler, permit=permit)
            fetched = {name: _fetch(self.store, each) for name, each in self.additions.items()}
            append(permit, assembler.encoder, assembler.known, fetched, [])
            # The driver could only estimate the size of a file whose fragments were rewritten.
            files = [replace(f, size=os.path.getsize(permit / f.staged)) for f in self.files]
            threads = min(self.threads, os.cpu_count() or 1)
            run_in_threads(assembler.rounds(files, self.numbers), threads)
            names = assembler.list_names(files, self.numbers)
            return Delivery(self.number, self.store.deliver(permit / TREE, names))


class DeferredOutput:
    """The driver's side. It begins with the first log, which shows that a worker has the store."""

    def __init__(self, store: Store, permit: Permit, files: StagedFiles) -> None:
        self._store, self._files = store, files
        self._log = Log(store)
        self._tasks: list[AssemblyTask] | None = None
        self._delivered: dict[int, Uploads] = {}
        # What the driver has staged so far is the first extent of each file.
        self._begun = {file.staged: file.size for file in files.state.files}
        for name in self._begun:
            store.adopt_log(permit / name)

    def add(self, part: EncodedPart | LoggedPart) -> None:
        """The driver logs the bytes that come to it: small parts, and those of cut-off workers."""
        fragments = part.fragments if isinstance(part, LoggedPart) else self._log.append(part)
        for directory, schema, extent in fragments:
            self._files.add(directory, schema, extent)
        if self._log.size >= LOG_BYTES:
            self._log.flush()
            self._log = Log(self._store)

    def list_tasks(self, assembler: Assembler, parallelism: int) -> list[AssemblyTask]:
        """The tasks that have not delivered. Nothing may be added after this."""
        if self._tasks is None:
            self._log.flush()
            self._tasks = list(self._plan_tasks(assembler, parallelism))
        return [task for task in self._tasks if task.number not in self._delivered]

    def note(self, delivery: Delivery) -> None:
        self._delivered[delivery.task] = delivery.uploads

    def finish(self, assembler: Assembler, parallelism: int) -> Uploads:
        """Do the tasks that no worker did, and give all the files."""

        def run(task: AssemblyTask) -> None:
            self.note(task.run())

        left = [partial(run, task) for task in self.list_tasks(assembler, parallelism)]
        run_in_threads(iter([left]), min(parallelism, os.cpu_count() or 1))
        return {name: key for each in self._delivered.values() for name, key in each.items()}

    def _plan_tasks(self, assembler: Assembler, parallelism: int) -> Iterator[AssemblyTask]:
        state, pending = self._files.state, self._files.take_pending()
        for name, size in self._begun.items():
            starts = range(0, size, LOG_BYTES)
            first = [((name, start, min(LOG_BYTES, size - start)), None) for start in starts]
            pending[name] = [*first, *pending.get(name, ())]
        groups = list(assembler.divide(state.files, state.numbers))
        threads = max(1, parallelism // len(groups))
        for number, files in enumerate(groups):
            numbers = {file.directory: state.numbers[file.directory] for file in files}
            additions = {file.staged: pending[file.staged] for file in files}
            yield AssemblyTask(number, self._store, assembler, files, numbers, additions, threads)


def _fetch(store: Store, additions: Iterable[Addition]) -> Iterator[tuple[bytes, Any]]:
    """The additions with bytes in place of their extents, which are read several at a time."""
    for window in _group_into_windows(additions):
        read = iter(store.read_extents([data for data, _ in window if isinstance(data, tuple)]))
        for data, schema in window:
            content = next(read) if isinstance(data, tuple) else data
            if len(content) != measure(data):
                raise OSError(f"the log {data[0]} is cut short")
            yield content, schema


def _group_into_windows(additions: Iterable[Addition]) -> Iterator[list[Addition]]:
    window, size = list[Addition](), 0
    for addition in additions:
        # Some stores answer a request for an empty range with the whole object.
        if length := measure(addition[0]):
            window.append(addition)
            size += length
        if size >= LOG_BYTES:
            yield window
            window, size = [], 0
    yield window
