"""The driver's handle on a nursery: a fresh interpreter that forks the workers of one pool.

A nursery imports flowmr once for all its workers, and can do so while the driver is importing it
too, so this module stays light. It has run no user code, and has no threads, when it forks.

    driver ── line ──► nursery ── forks ──► workers     The line carries the order for workers,
       └──── lifeline ────┴────────────────────┘        then news of each birth and death. The
                                                        lifeline's end kills them all.
"""

from __future__ import annotations

import atexit
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

import flowmr

# The bytes of a ring, and how many descriptors there are in all.
ORDER = struct.Struct("qq")
# Whether a worker has died; its number; and its exit status if so, else its process id.
NEWS = struct.Struct("?ii")
# A message can carry only so many descriptors.
DESCRIPTORS_AT_ONCE = 200
_BOOT = (
    "import gc, sys; gc.disable(); sys.path[:] = {!r}; "
    "from flowmr.engines.local.fork_server import main; main({}, {})"
)

# A process prepares one nursery at most, and a worker none.
wanted = True
_spare: list[ForkServer] = []


class ForkServer:
    def __init__(self) -> None:
        self.streams = streams()
        self.line, theirs = socket.socketpair()
        self._lifeline, their_lifeline = socket.socketpair()
        self._ordered = False
        self._environment = dict(os.environ)
        root = os.path.dirname(flowmr.__path__[0])
        with theirs, their_lifeline:
            ends = theirs.fileno(), their_lifeline.fileno()
            boot = _BOOT.format([*map(str, sys.path), root], *ends)
            self.process = subprocess.Popen(
                [sys.executable, *["-O"] * sys.flags.optimize, "-c", boot],
                stdin=subprocess.DEVNULL,
                pass_fds=ends,
                # Out of the terminal's reach: Ctrl-C is for the driver alone.
                start_new_session=True,
            )

    def order(self, ring_bytes: int, descriptors: list[int]) -> None:
        """Ask for the workers of a mesh. It does not wait for them."""
        self._ordered = True
        for start in range(0, len(descriptors), DESCRIPTORS_AT_ONCE):
            some = descriptors[start : start + DESCRIPTORS_AT_ONCE]
            socket.send_fds(self.line, [ORDER.pack(ring_bytes, len(descriptors))], some)

    def news(self) -> tuple[bool, int, int] | None:
        """The next birth or death, or None if the nursery itself has died."""
        try:
            data = self.line.recv(NEWS.size, socket.MSG_WAITALL)
        except ConnectionResetError:
            return None
        return NEWS.unpack(data) if data else None

    def is_fresh(self) -> bool:
        """Whether one that started now would be no different."""
        same = self.streams == streams() and self._environment == os.environ
        return same and self.process.poll() is None

    def disown(self) -> None:
        self.line.close()
        self._lifeline.close()

    def kill(self) -> None:
        """Return when it and its workers are gone."""
        self.disown()
        if not self._ordered:
            self.process.kill()
        self.process.wait()


def prepare() -> None:
    """Start the first nursery ahead of need. If that fails, so will the next, with a message."""
    global wanted
    if wanted and os.environ.get("FLOWMR_ENGINE", "local") == "local":
        wanted = False
        with suppress(OSError):
            _spare.append(ForkServer())


def take() -> ForkServer:
    with suppress(IndexError):
        spare = _spare.pop()
        if spare.is_fresh():
            return spare
        spare.kill()
    return ForkServer()


def is_readable(line: socket.socket) -> bool:
    poll = select.poll()
    poll.register(line, select.POLLIN)
    return bool(poll.poll(0))


def streams() -> tuple[tuple[int, int] | None, ...]:
    """The files that standard output and standard error lead to."""
    return _file_behind(1), _file_behind(2)


def _file_behind(descriptor: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _end_spare(end: Callable[[ForkServer], None]) -> None:
    while _spare:
        end(_spare.pop())


atexit.register(_end_spare, ForkServer.kill)
os.register_at_fork(after_in_child=lambda: _end_spare(ForkServer.disown))
