"""A checkpoint directory: one manifest, and the spools that it names.

docs/guarantees.md describes the format. A release reads every format that an earlier one wrote.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import stat
import sys
from collections import defaultdict
from contextlib import suppress
from typing import Any

from flowmr.errors import ConfigError, OutputError
from flowmr.operators.storage.shared_file import SharedFile

FORMAT = 2
_MANIFEST, _DRAFT, _SPOOL = "manifest", "manifest.draft", ".spool"
_PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"

# The jobs and inputs that this process has finished in each directory. A script that is killed in
# its third action is run again from its first, so the manifest lists the two that came before.
_finished: defaultdict[str, list[list[str]]] = defaultdict(list)


class CheckpointDirectory:
    """Holds the directory's lock from when it is made until `close`."""

    def __init__(self, path: str, job: str, inputs: str, versions: str) -> None:
        self.path = path
        self._identity = {"python": _PYTHON, "job": job, "inputs": inputs, "versions": versions}
        self._action = [job, inputs]
        try:
            _make_directory(path)
            self._directory = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            raise ConfigError(f"checkpoint={path!r} cannot be used: {error.strerror}") from None
        try:
            self._check_private(self._directory)
            fcntl.flock(self._directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BaseException as error:
            self.close()
            if isinstance(error, BlockingIOError):
                raise ConfigError(
                    f"Another run is using the checkpoint in {path}. "
                    "Wait for it to end, or give this one a directory of its own."
                ) from None
            raise

    def belongs_to_later_action(self) -> bool:
        """Whether an earlier run of the script finished this action, and was killed after it."""
        manifest = self._read_manifest()
        ours = [*_finished[self.path], self._action]
        return manifest is not None and manifest[0]["after"][: len(ours)] == ours

    def load(self) -> bytes | None:
        """The state at the last epoch, if there was one."""
        manifest = self._read_manifest()
        if manifest is None:
            return None
        header, state = manifest
        changes = {
            "python": f"was made by Python {header['python']}, and this is {_PYTHON}",
            "job": "belongs to another job: the verbs, their code or their captured values differ",
            "inputs": "was made from other input: a file or an item has changed",
            "versions": "was made from other input: a file has changed",
        }
        earlier = header["after"][len(_finished[self.path]) :]
        if earlier and earlier[0][0] == self._identity["job"]:
            raise self.error(changes["inputs"])
        for name, change in changes.items():
            # An older manifest has no "versions".
            if name in header and header[name] != self._identity[name]:
                raise self.error(change)
        return state

    def commit(self, state: bytes, spools: set[str]) -> None:
        """Call it once `spools` are synced. The commit takes effect when the draft is renamed."""
        body = json.dumps(self._identity | {"after": _finished[self.path]}).encode() + b"\n" + state
        first_line = f"flowmr checkpoint {FORMAT} {hashlib.sha256(body).hexdigest()}\n"
        try:
            with open(self._open(_DRAFT, os.O_CREAT | os.O_TRUNC), "wb") as draft:
                draft.write(first_line.encode() + body)
                draft.flush()
                os.fsync(draft.fileno())
            os.fsync(self._directory)
            os.replace(_DRAFT, _MANIFEST, src_dir_fd=self._directory, dst_dir_fd=self._directory)
            os.fsync(self._directory)
        except OSError as error:
            raise OutputError(f"cannot write the checkpoint in {self.path}: {error}") from error
        self._remove_spools(keep=spools)

    def create_spool(self, name: str) -> SharedFile:
        """A new file, since a cache or a killed run's worker may still have the old one open."""
        with suppress(OSError):
            os.unlink(name + _SPOOL, dir_fd=self._directory)
        return self.open_spool(name)

    def open_spool(self, name: str) -> SharedFile:
        return SharedFile.of(open(self._open(name + _SPOOL, os.O_CREAT), "r+b", buffering=0))

    def clear(self) -> None:
        for name in (_MANIFEST, _DRAFT):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._directory)
        os.fsync(self._directory)
        self._remove_spools(keep=set())

    def note_finished(self) -> None:
        _finished[self.path].append(self._action)

    def close(self) -> None:
        # A process that the script has forked would otherwise go on holding the lock.
        with suppress(OSError):
            fcntl.flock(self._directory, fcntl.LOCK_UN)
        os.close(self._directory)

    def error(self, problem: str) -> ConfigError:
        return ConfigError(
            f"The checkpoint in {self.path} {problem}. "
            "Delete the directory to start again, or choose another."
        )

    def _read_manifest(self) -> tuple[dict[str, Any], bytes] | None:
        try:
            with open(self._open(_MANIFEST, 0), "rb") as file:
                first_line, body = file.readline().split(), file.read()
        except FileNotFoundError:
            return None
        version = b"".join(first_line[2:3]) if first_line[:2] == [b"flowmr", b"checkpoint"] else b""
        if version.isdigit() and int(version) > FORMAT:
            raise self.error(f"has format {int(version)}, which needs a later flowmr")
        if not version.isdigit() or first_line[3:] != [hashlib.sha256(body).hexdigest().encode()]:
            raise self.error("is damaged: its manifest does not match its checksum")
        header, _, state = body.partition(b"\n")
        return json.loads(header), state

    def _open(self, name: str, flags: int) -> int:
        flags |= os.O_RDWR | os.O_NOFOLLOW
        try:
            descriptor = os.open(name, flags, 0o600, dir_fd=self._directory)
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not flags & os.O_CREAT:
                raise
            raise ConfigError(
                f"cannot open {name} in the checkpoint in {self.path}: {error.strerror}"
            ) from None
        try:
            self._check_private(descriptor)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise self.error(f"is damaged: {name} is not a file")
        except ConfigError:
            os.close(descriptor)
            raise
        return descriptor

    def _check_private(self, descriptor: int) -> None:
        status = os.fstat(descriptor)
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise ConfigError(
                f"Another user could have written to the checkpoint in {self.path}, and loading "
                "it would run their code. Use a directory that only you can write to (chmod 700)."
            )

    def _remove_spools(self, keep: set[str]) -> None:
        for name in os.listdir(self._directory):
            ours = name.startswith("node-") and name.endswith(_SPOOL)
            if ours and name.removesuffix(_SPOOL) not in keep:
                os.unlink(name, dir_fd=self._directory)


def _make_directory(path: str) -> None:
    """Each new directory is synced into its parent, so that a loss of power keeps it."""
    if os.path.isdir(path):
        return
    _make_directory(os.path.dirname(path))
    os.makedirs(path, 0o700, exist_ok=True)
    parent = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        os.fsync(parent)
    finally:
        os.close(parent)
