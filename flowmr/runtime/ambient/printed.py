"""Sends what a function prints to the caller's `sys.stdout` or `sys.stderr`, if that is redirected.

Otherwise a worker writes to the descriptor that it inherited.
"""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from types import ModuleType
from typing import Any

from flowmr.runtime.ambient.events import send_event

_DESCRIPTORS = {"stdout": 1, "stderr": 2}


def read_redirections(_: ModuleType) -> dict[str, str]:
    """The class of each stream that is not the process's own."""
    streams = {name: getattr(sys, name) for name in _DESCRIPTORS}
    return {name: type(it).__name__ for name, it in streams.items() if _is_redirected(name, it)}


def write_redirection(_: ModuleType, name: str, kind: str | None) -> None:
    setattr(sys, name, _ForwardedText(name) if kind else getattr(sys, f"__{name}__"))


def flush_own_stdout() -> None:
    """In the caller, so that what it has printed comes before what the workers write."""
    with suppress(OSError, ValueError):
        if sys.stdout and not _is_redirected("stdout", sys.stdout):
            sys.stdout.flush()


def show_printed(name: str, data: bytes) -> None:
    """In the caller. No data asks for a flush."""
    stream = getattr(sys, name)
    if not data:
        stream.flush()
        return
    try:
        stream.write(data.decode(errors="surrogatepass"))
    except UnicodeDecodeError:
        stream.flush()
        stream.buffer.write(data)


def _is_redirected(name: str, stream: Any) -> bool:
    with suppress(ValueError):  # It is closed, or has no descriptor.
        if type(stream) is io.TextIOWrapper and stream.fileno() == _DESCRIPTORS[name]:
            return False
    return stream is not None


class _ForwardedBytes(io.BufferedIOBase):
    def __init__(self, stream: str) -> None:
        self.name, self.needs_flush = f"<{stream}>", False
        self._stream = stream

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return _DESCRIPTORS[self._stream]

    def write(self, data: Any) -> int:
        if data := bytes(data):
            self.needs_flush = True
            if not send_event("printed", self._stream, data):
                os.write(self.fileno(), data)
        return len(data)


class _ForwardedText(io.TextIOWrapper):
    """It sends whole lines, so that what workers print does not mingle."""

    def __init__(self, stream: str) -> None:
        self._stream, self._bytes = stream, _ForwardedBytes(stream)
        super().__init__(self._bytes, "utf-8", "surrogatepass", line_buffering=True)

    def flush(self) -> None:
        super().flush()
        if self._bytes.needs_flush:
            self._bytes.needs_flush = False
            send_event("printed", self._stream, b"")
