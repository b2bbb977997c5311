"""Standard input and named pipes, read as their bytes arrive."""

import io
import os
import select
import sys
import threading
import time
from typing import Any

from flowmr.errors import InputError
from flowmr.io.files.input_file import STDIN, InputFile

# A writer that pauses for this long is taken to have nothing more for now.
_PAUSE_MS = 2
# Once a read has some bytes, it waits at most this long for more.
_GATHER_SECONDS = 0.02


class PipeReader(io.RawIOBase):
    """A read waits for the first bytes only. Another thread may `interrupt` it."""

    def __init__(self, file: InputFile) -> None:
        self._name = file.name
        self._lock = threading.Lock()
        self._descriptors: list[int] = []
        if file.path == STDIN:
            self._input = os.dup(sys.stdin.fileno())
        else:
            # Opening a FIFO would otherwise wait for its writer, beyond the reach of `interrupt`.
            self._input = os.open(file.path, os.O_RDONLY | os.O_NONBLOCK)
        # `interrupt` writes to this pipe, which wakes the poll.
        self._wake_reader, self._wake_writer = os.pipe()
        self._descriptors += self._input, self._wake_reader, self._wake_writer
        self._poll = select.poll()
        self._poll.register(self._input, select.POLLIN)
        self._poll.register(self._wake_reader, select.POLLIN)
        self._ended = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        view, filled = memoryview(buffer), 0
        self._wait_for_input(0 if self._ended else None)
        deadline = time.monotonic() + _GATHER_SECONDS
        while not self._ended and filled < len(view):
            count = os.readv(self._input, [view[filled:]])
            filled += count
            self._ended = count == 0
            if time.monotonic() > deadline or not self._wait_for_input(_PAUSE_MS):
                break
        return filled

    def interrupt(self) -> None:
        with self._lock:
            if self._descriptors:
                os.write(self._wake_writer, b"!")

    def close(self) -> None:
        with self._lock:
            while self._descriptors:
                os.close(self._descriptors.pop())
        super().close()

    def _wait_for_input(self, timeout_ms: int | None) -> bool:
        ready = dict(self._poll.poll(timeout_ms))
        if self._wake_reader in ready:
            raise InputError("reading was stopped.", self._name)
        return bool(ready)
