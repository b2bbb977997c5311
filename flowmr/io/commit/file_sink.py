"""The sink of every file writer. It decides where each byte goes, and the workers move the bytes.

    accept    gives each fragment a place at the end of a numbered file in the staging directory
    prepare   records each file's length; a rollback truncates the files to those lengths
    assemble  turns each into a finished file, under its real name, in the directory `tree`
    commit    moves that tree into place or, for an endless flow, each file as its epoch ends

Staged files only grow, and every later step checks whether it has already happened. So a run that
is killed anywhere, and opened again on what it last prepared, ends with the same output.

On a cluster the appends wait for the commit, as `deferred.py` explains.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from flowmr.config.options import Options
from flowmr.errors import ConfigError, PlanError
from flowmr.io.commit.assembly import Assembler
from flowmr.io.commit.buckets import is_bucket
from flowmr.io.commit.deferred import AssemblyTask, DeferredOutput, Delivery
from flowmr.io.commit.encoder import EncodedPart, Encoder
from flowmr.io.commit.logs import LOG_BYTES, SMALL_BYTES, LoggedPart, LoggingCollector
from flowmr.io.commit.remote_target import RemoteTarget, upload_by_workers
from flowmr.io.commit.staged_files import (
    FileSinkState,
    Rounds,
    StagedFile,
    StagedFiles,
    run_here,
    run_in_threads,
)
from flowmr.io.commit.staging import EARLIER, PARTED, TREE, Staging, translate_write_errors
from flowmr.io.commit.stores import DiskStore, Store, Uploads
from flowmr.io.commit.target import LocalTarget, Target, compile_part_pattern
from flowmr.io.files.filesystems import hide_credentials, is_url
from flowmr.io.files.finding.pattern import SUCCESS
from flowmr.io.files.storage_options import StorageOptions, hide_secrets
from flowmr.operators.protocols import Collector, Sink, SinkPhase

# While the flow runs, the workers append what has been accepted once there is this much,
# or once the driver holds this much of it in memory.
APPEND_BYTES = 64 << 20
_HELD_BYTES = 2 << 20
# The driver uploads less than this sooner than the workers could connect.
UPLOAD_BYTES = 8 << 20
# A task removes about this many files of an earlier output. The driver removes fewer itself.
REMOVAL_FILES = 1000

# An empty file that shows that the whole tree is assembled.
_ASSEMBLED = "sealed"


class FileSink(Sink):
    def __init__(
        self,
        call: str,
        path: str,
        directory: bool,
        encoder: Encoder,
        replaces: Iterable[str] = (),
        storage_options: StorageOptions | None = None,
    ) -> None:
        """It may replace a directory of parts that have its own extension, or one in `replaces`."""
        self._encoder = encoder
        self.collector: Collector = encoder
        self._parts = compile_part_pattern([encoder.format.extension, *replaces])
        self._fingerprint, self._call = call, hide_credentials(call)
        self._path, self._storage_options = path, storage_options
        self._is_directory = self.accepts_endless = directory
        self._staging: Staging | None = None
        self._endless = False
        self._store: Store | None = None
        self._deferred: DeferredOutput | None = None
        # How many of an endless flow's files are prepared, and wait to be published.
        self._ready = 0

    def fingerprint(self) -> str:
        return self._fingerprint

    def explain(self) -> str:
        return self._call

    def typical_part(self) -> str | None:
        if not self._is_directory or is_url(self._path):
            return None
        folders = (f"{name}=value" for name in self._encoder.partition_by)
        return os.path.join(self._path, *folders, self._encoder.name_part(0))

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        if endless and not self._is_directory:
            raise PlanError(
                f"{self._call} would never finish its one file, since the flow is endless. "
                "End the path with '/' to add parts to a directory as the flow goes on."
            )
        self._endless = endless
        self.accepts_quickly = self.shares_disk
        self._threads = options.parallelism
        self._worker_memory = options.memory // options.parallelism
        with hide_secrets(self._storage_options), translate_write_errors(self._call):
            self._close_store()
            self._target: Target = self._make_target()
            existing = self._target.check()
            self._earlier_files = len(existing)
            self._staging = self._staging or self._target.stage(options)
            self._state = self._begin(existing) if saved is None else self._roll_back(saved)
            self._permit = self._staging.make_permit(self._call)
            cuts = self._is_directory and not self._encoder.numbered
            self._files = StagedFiles(self._permit, self._encoder, self._state, cuts)
            # An endless flow publishes its files one by one, so buckets would save it nothing.
            self.collector = encoder = replace(self._encoder, buckets=not endless)
            if self.shares_disk:
                log_bytes = 0 if endless else LOG_BYTES
                self.collector = LoggingCollector(encoder, DiskStore(self._permit), log_bytes)
            elif self.on_cluster:
                self._store = self._target.open_store(self._permit, options.temp_dir)
                if self._store:
                    self.collector = LoggingCollector(encoder, self._store, LOG_BYTES, probes=True)
            self._ready = len(self._state.files) if endless else 0
            self.publish()

    def accept(self, part: EncodedPart | LoggedPart | Delivery) -> None:
        if isinstance(part, Delivery):
            assert self._deferred
            self._deferred.note(part)
            return
        state, encoder = self._state, self._encoder
        # Each reducer gets its own file, but not with `partition_by`, where that would make a file
        # for each reducer in every directory.
        if part.reducer is not None and part.reducer > state.share:
            state.share = part.reducer
            if self._is_directory and not encoder.partition_by and not self._endless:
                state.growing.clear()
            if encoder.numbered:
                state.numbers[""] = part.reducer
        with translate_write_errors(self._call):
            self._add_fragments(part)
        state.records += part.records

    def has_tasks(self, phase: SinkPhase) -> bool:
        if phase == "accept":
            return (
                self._files.pending_bytes >= APPEND_BYTES or self._files.held_bytes >= _HELD_BYTES
            )
        if phase == "close":
            is_set_aside = os.path.exists(self._staging_dir / EARLIER)
            return is_set_aside and self._earlier_files >= REMOVAL_FILES
        if phase == "prepare":
            return self._files.pending_bytes >= SMALL_BYTES or bool(self._files.unsynced)
        return self._has_assembly_tasks() or self._has_upload_tasks()

    def tasks(self, phase: SinkPhase) -> Rounds:
        with translate_write_errors(self._call):
            if phase == "close":
                names = self._staging_dir.list_replaced()
                count = min(len(names), -(-self._earlier_files // REMOVAL_FILES))
                yield [partial(self._permit.remove, names[n::count]) for n in range(count)]
            elif phase != "commit":
                yield from self._files.rounds(sync=phase == "prepare")
            elif not os.path.exists(self._staging_dir / _ASSEMBLED):
                yield from self._assemble()
                if self._has_upload_tasks():
                    yield from self._upload()

    def cluster_tasks(self) -> Sequence[AssemblyTask]:
        with translate_write_errors(self._call):
            return (
                self._deferred.list_tasks(self._assembler, self._threads) if self._deferred else ()
            )

    def prepare(self) -> dict[str, Any]:
        run_here(self.tasks("prepare"))
        if self._endless:
            self._state.growing.clear()
            self._ready = len(self._state.files)
        return asdict(self._state)

    def publish(self) -> None:
        if not self._ready:
            return
        run_here(self.tasks("commit"))
        with translate_write_errors(self._call):
            self._target.remove(SUCCESS)
            for file in self._list_due_files():
                self._put(file, file.name)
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
            elif self._deferred:
                self._commit_deferred(self._deferred)
            else:
                self._commit()
        return self._state.records

    def close(self, keep: bool) -> None:
        staging, self._staging = self._staging, None
        if staging is not None:
            with translate_write_errors(self._call):
                self._close_store()
                # An endless flow needs its staging directory only for unpublished files.
                staging.close(keep and (not self._endless or bool(self._ready)))

    @property
    def _staging_dir(self) -> Staging:
        assert self._staging is not None, "the sink is not open"
        return self._staging

    @property
    def _assembler(self) -> Assembler:
        return Assembler(self._permit, self._encoder, self._state.shape, self._worker_memory)

    def _make_target(self) -> Target:
        if is_url(self._path):
            return RemoteTarget(self._path, self._is_directory, self._parts, self._storage_options)
        return LocalTarget(self._path, self._is_directory, self._parts)

    def _has_assembly_tasks(self) -> bool:
        converts = not self._encoder.format.appendable
        files = self._list_due_files()
        return sum(file.size for file in files if converts or is_bucket(file.name)) >= SMALL_BYTES

    def _has_upload_tasks(self) -> bool:
        size = sum(file.size for file in self._state.files)
        return is_url(self._path) and not self._endless and size >= UPLOAD_BYTES

    def _assemble(self) -> Rounds:
        if not os.path.exists(self._staging_dir / _ASSEMBLED):
            yield from self._assembler.rounds(self._list_due_files(), self._state.numbers)

    def _upload(self) -> Rounds:
        self._store = self._target.open_store(self._permit, None)
        if self._store:
            names = list(self._assembler.list_names(self._state.files, self._state.numbers))
            uploads = yield from upload_by_workers(self._store, self._permit, names, self._threads)
            self._give_uploads(uploads)

    def _give_uploads(self, uploads: Uploads) -> None:
        """To the target, an output of one file has the empty name."""
        self._target.uploads = {
            name if self._is_directory else "": key for name, key in uploads.items()
        }

    def _close_store(self) -> None:
        if self._store:
            self._target.close_store()
        self._store = self._deferred = None

    def _add_fragments(self, part: EncodedPart | LoggedPart) -> None:
        if self._store and isinstance(part, LoggedPart) and not self._deferred:
            self._deferred = DeferredOutput(self._store, self._permit, self._files)
        if self._deferred:
            self._deferred.add(part)
            return
        for directory, schema, data in part.fragments:
            self._files.add(directory, schema, data)
        if isinstance(part, LoggedPart):
            self._files.add_log(part.log)
        if not self.shares_disk:
            run_here(self._files.rounds(sync=False))

    def _list_due_files(self) -> list[StagedFile]:
        """The files that the next `publish` or `finish` shows."""
        return self._state.files[: self._ready if self._endless else None]

    def _begin(self, existing: list[str]) -> FileSinkState:
        self._staging_dir.clear(keep=set())
        state = FileSinkState(self._encoder.format.schema)
        # An endless flow adds to earlier output, since that output's input may be gone for good.
        for name in existing if self._endless else ():
            if match := self._parts.fullmatch(name):
                directory = name[: name.rfind("/") + 1]
                state.numbers[directory] = max(state.numbers.get(directory, 0), int(match[1]) + 1)
        return state

    def _roll_back(self, saved: dict[str, Any]) -> FileSinkState:
        state, staging = FileSinkState.load(saved), self._staging_dir
        staging.clear(keep={TREE, PARTED, _ASSEMBLED, *(file.staged for file in state.files)})
        is_committing = self._endless or any(
            os.path.exists(staging / name) for name in (TREE, _ASSEMBLED)
        )
        for file in state.files:
            path = staging / file.staged
            if os.path.exists(path) and os.path.getsize(path) >= file.size:
                os.truncate(path, file.size)
            elif os.path.exists(path) or not is_committing:
                raise ConfigError(
                    f"{self._call} cannot go on from its checkpoint: the output staged in "
                    f"{staging.path} is gone or cut short. Remove the checkpoint to start again."
                )
        return state

    def _commit(self) -> None:
        state, staging = self._state, self._staging_dir
        if not state.files and not self._encoder.numbered:
            self._files.choose_file("")
        run_here(self.tasks("prepare"))
        if self._has_assembly_tasks() and not self.shares_disk:
            run_in_threads(self._assemble(), self._threads)
        else:
            run_here(self._assemble())
        open(staging / _ASSEMBLED, "wb").close()
        staging.sync(staging.path)
        if not self._is_directory:
            self._put(state.files[0], "")
        elif os.path.exists(staging / TREE):
            names = self._assembler.list_names(state.files, state.numbers)
            self._target.replace(staging, staging / TREE, names)

    def _commit_deferred(self, deferred: DeferredOutput) -> None:
        staging, files = self._staging_dir, self._state.files
        uploads = deferred.finish(self._assembler, self._threads)
        if isinstance(self._store, DiskStore):
            self._assembler.check_directories(files)
        # A second execution of a task must not deliver into a tree that is being moved.
        staging.revoke_permits()
        self._give_uploads(uploads)
        if self._is_directory:
            self._target.replace(staging, staging / TREE, uploads)
        else:
            self._target.put(staging, self._assembler.find_path(files[0]), "")

    def _put(self, file: StagedFile, name: str) -> None:
        if os.path.exists(path := self._assembler.find_path(file)):
            self._target.put(self._staging_dir, path, name)
