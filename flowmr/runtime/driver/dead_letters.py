"""Appends dead letters to their files. An epoch notes each file's length, so none is repeated."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import IO

from flowmr.errors import OutputError, translate_errors


class DeadLetterWriter:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._files: dict[str, IO[bytes]] = {}

    def open(self, lengths: Mapping[str, int]) -> None:
        """Cut each file back to the length that it had at the last epoch."""
        for path in self._paths - {"-"}:
            with _translate_errors(path):
                if path not in self._files:
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                    self._files[path] = open(path, "ab")  # noqa: SIM115
                if os.path.isfile(path):
                    self._files[path].flush()
                    self._files[path].truncate(min(lengths.get(path, 0), os.path.getsize(path)))

    def write(self, lines: Iterable[tuple[str, bytes]]) -> None:
        for path, line in lines:
            with _translate_errors(path):
                if path == "-":
                    sys.stdout.write(line.decode())
                else:
                    self._files[path].write(line)
                    self._files[path].flush()

    def lengths(self, sync: bool) -> dict[str, int]:
        lengths = {}
        for path in filter(os.path.isfile, self._files):
            with _translate_errors(path):
                if sync:
                    os.fsync(self._files[path].fileno())
                lengths[path] = os.path.getsize(path)
        return lengths

    def close(self) -> None:
        for file in self._files.values():
            # Each line is flushed, so closing can only repeat an error that `write` has raised.
            with suppress(OSError):
                file.close()


def _translate_errors(path: str) -> AbstractContextManager[None]:
    return translate_errors(
        lambda cause: OutputError(f"cannot write dead letters to {path}: {cause}")
    )
