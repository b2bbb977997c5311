"""Worker processes and the mesh between them. A pool serves one run at a time, and stays warm."""

from __future__ import annotations

import atexit
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any, NamedTuple

from flowmr.channels.mesh import Mesh, Wiring
from flowmr.engines.surroundings import has_changed
from flowmr.errors import WorkerError
from flowmr.settings import Options

_RING_PART_OF_MEMORY = 16
_SMALLEST_RING, _LARGEST_RING = 16 << 10, 1 << 20
_IDLE_POOLS = 2
_BOOT = (
    "import sys; sys.path[:] = {path!r}; "
    "from flowmr.engines.process import main; main({node}, {lifeline}, {wiring!r})"
)


class Shape(NamedTuple):
    """What a pool cannot change once it has started."""

    workers: int
    ring_bytes: int
    # The files that standard output and standard error lead to.
    streams: tuple[Any, ...]

    @classmethod
    def of(cls, options: Options) -> Shape:
        rings = (options.parallelism + 1) ** 2
        ring_bytes = options.memory // (_RING_PART_OF_MEMORY * rings)
        ring_bytes = min(max(ring_bytes, _SMALLEST_RING), _LARGEST_RING)
        return cls(options.parallelism, ring_bytes, (_file_behind(1), _file_behind(2)))


class Pool:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.runs = itertools.count()
        self.processes: list[subprocess.Popen[bytes]] = []
        # A lifeline carries nothing. Its end closing tells either side that the other has died.
        self.lifelines: list[socket.socket] = []
        self.modules: dict[str, Any] = {}
        self._wiring: Wiring | None = None
        _alive.add(self)
        try:
            self._wiring = Wiring.create(shape.workers + 1, shape.ring_bytes)
            for node in range(shape.workers):
                self._start(node, self._wiring)
            self.mesh = Mesh(self._wiring, shape.workers)
        except OSError as error:
            self.kill()
            raise WorkerError(
                f"cannot start {shape.workers} workers: {error}. "
                "Lower parallelism, or raise the limit."
            ) from error

    def is_fit(self) -> bool:
        if any(process.poll() is not None for process in self.processes):
            return False
        return not [name for name, loaded in self.modules.items() if has_changed(name, *loaded)]

    def interrupt(self) -> None:
        for process in self.processes:
            process.send_signal(signal.SIGUSR1)

    def kill(self) -> None:
        with _lock:
            if self not in _alive:
                return
            _alive.remove(self)
        for process in self.processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        for process in self.processes:
            process.wait()
        for lifeline in self.lifelines:
            lifeline.close()
        if self._wiring:
            self._wiring.close()

    def _start(self, node: int, wiring: Wiring) -> None:
        ours, theirs = socket.socketpair()
        self.lifelines.append(ours)
        with theirs:
            path = [os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
            path = [*map(str, sys.path), *path]
            boot = _BOOT.format(path=path, node=node, lifeline=theirs.fileno(), wiring=vars(wiring))
            process = subprocess.Popen(
                [sys.executable, *["-O"] * sys.flags.optimize, "-c", boot],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *wiring.needed_by(node)],
                # Out of the terminal's reach: Ctrl-C is for the driver alone.
                start_new_session=True,
            )
        self.processes.append(process)


_lock = threading.RLock()
_alive: set[Pool] = set()
_idle: list[Pool] = []


def borrow(options: Options) -> Pool:
    shape = Shape.of(options)
    with _lock:
        for pool in [pool for pool in reversed(_idle) if pool.shape == shape]:
            _idle.remove(pool)
            if pool.is_fit():
                return pool
            pool.kill()
    return Pool(shape)


def give_back(pool: Pool) -> None:
    with _lock:
        _idle.append(pool)
        while len(_idle) > _IDLE_POOLS:
            _idle.pop(0).kill()


@atexit.register
def _kill_all() -> None:
    for pool in list(_alive):
        pool.kill()


def _disown_all() -> None:
    """In a forked child: the workers are the parent's, and must still die with it."""
    for pool in _alive:
        for lifeline in pool.lifelines:
            lifeline.close()
    _alive.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_disown_all)


def _file_behind(descriptor: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino
