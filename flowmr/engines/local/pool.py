"""Worker processes and the mesh between them. A pool serves one run at a time, and stays warm."""

from __future__ import annotations

import itertools
import os
import signal
import threading
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from flowmr.channels.mesh import Mesh, Wiring
from flowmr.config.options import Options
from flowmr.engines.local import fork_client
from flowmr.engines.local.environment import has_changed
from flowmr.errors import WorkerError

_RING_PART_OF_MEMORY = 16
_SMALLEST_RING, _LARGEST_RING = 16 << 10, 1 << 20
_IDLE_POOLS = 2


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
        return cls(options.parallelism, ring_bytes, fork_client.streams())


class Pool:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.runs = itertools.count()
        # The workers' process ids, once they are known.
        self.pids: list[int] = []
        self.modules: dict[str, Any] = {}
        with ExitStack() as undo:
            try:
                self.nursery = fork_client.take()
                undo.callback(self.nursery.kill)
                wiring = Wiring.create(shape.workers + 1, shape.ring_bytes)
                undo.callback(wiring.close)
                self.nursery.order(wiring.ring_bytes, wiring.descriptors())
                self.mesh = Mesh(wiring, shape.workers)
            except OSError as error:
                raise WorkerError(
                    f"cannot start {shape.workers} workers: {error}. "
                    "Lower parallelism, or raise the limit."
                ) from error
            self._undo = undo.pop_all()
        _alive.add(self)

    def death(self) -> tuple[int | None, int] | None:
        """Which worker has died, if any, and its exit status. None stands for the nursery."""
        while fork_client.is_readable(self.nursery.line):
            news = self.nursery.news()
            if news is None:
                return None, self.nursery.process.wait()
            died, worker, number = news
            if died:
                return worker, number
            self.pids.append(number)
        return None

    def is_fit(self) -> bool:
        changed = [name for name, loaded in self.modules.items() if has_changed(name, *loaded)]
        return not changed and not self.death()

    def interrupt(self) -> None:
        self.nursery.process.send_signal(signal.SIGUSR1)

    def kill(self) -> None:
        with _lock:
            if self not in _alive:
                return
            _alive.remove(self)
        self._undo.close()
        # Without their nursery, workers whose functions hold the interpreter cannot end themselves.
        for pid in self.pids if self.nursery.process.returncode else ():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)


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


def kill_all() -> None:
    for pool in list(_alive):
        pool.kill()


def _disown_all() -> None:
    """In a forked child: the workers are the parent's, and must still die with it."""
    for pool in _alive:
        pool.nursery.disown()
    _alive.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_disown_all)
