"""Appends dead letters to their files. An epoch notes each file's length, so none is repeated."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import IO

from flowmr.errors import OutputError


class DeadLetterWriter:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._files: dict[str, IO[bytes]] = {}

    def open(self, lengths: Mapping[str, int]) -> None:
        """Cut each file back to the length that it had at the last epoch."""
        for path in self._paths - {"-"}:
            try:
                if path not in self._files:
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    self._files[path] = open(path, "ab")  # noqa: SIM115
                if os.path.isfile(path):
                    self._files[path].flush()
                    self._files[path].truncate(min(lengths.get(path, 0), os.path.getsize(path)))
            except OSError as error:
                raise _cannot_write(path, error) from error

    def write(self, lines: Iterable[tuple[str, bytes]]) -> None:
        for path, line in lines:
            try:
                if path == "-":
                    sys.stdout.write(line.decode())
                else:
                    self._files[path].write(line)
                    self._files[path].flush()
            except OSError as error:
                raise _cannot_write(path, error) from error

    def lengths(self, sync: bool) -> dict[str, int]:
        regular = {path: file for path, file in self._files.items() if os.path.isfile(path)}
        for file in regular.values() if sync else ():
            os.fsync(file.fileno())
        return {path: os.path.getsize(path) for path in regular}

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def _cannot_write(path: str, error: OSError) -> OutputError:
    return OutputError(f"cannot write dead letters to {path}: {error.strerror}")
