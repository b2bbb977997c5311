"""Worker processes and the mesh between them. A pool serves one run at a time, and stays warm."""

from __future__ import annotations

import itertools
import os
import signal
import threading
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from flowmr.channels.mesh import Mesh, MeshHandles
from flowmr.config.options import Options
from flowmr.engines.local import fork_client
from flowmr.engines.local.environment import module_changed
from flowmr.errors import WorkerError

# All the rings together take `memory` divided by this, within the bounds on each.
_RING_MEMORY_DIVISOR = 16
_SMALLEST_RING, _LARGEST_RING = 16 << 10, 1 << 20
_MAX_IDLE_POOLS = 2


class PoolSpec(NamedTuple):
    """What a pool cannot change once it has started."""

    workers: int
    ring_bytes: int
    # Where standard output and standard error go, since the workers inherit both.
    output_files: tuple[Any, ...]

    @classmethod
    def of(cls, options: Options) -> PoolSpec:
        rings = (options.parallelism + 1) ** 2
        ring_bytes = options.memory // (_RING_MEMORY_DIVISOR * rings)
        ring_bytes = min(max(ring_bytes, _SMALLEST_RING), _LARGEST_RING)
        return cls(options.parallelism, ring_bytes, fork_client.output_files())


class Pool:
    def __init__(self, spec: PoolSpec) -> None:
        self.spec = spec
        self.run_numbers = itertools.count()
        # The workers' process ids, once they are known.
        self.pids: list[int] = []
        # What the workers have imported, as `ImportTracker.newly_loaded` gives it.
        self.modules: dict[str, Any] = {}
        with ExitStack() as cleanup:
            try:
                self.fork_server = fork_client.take_fork_server()
                cleanup.callback(self.fork_server.kill)
                handles = MeshHandles.create(spec.workers + 1, spec.ring_bytes)
                cleanup.callback(handles.close)
                self.fork_server.request_workers(handles.ring_bytes, handles.descriptors())
                self.mesh = Mesh(handles, spec.workers)
            except OSError as error:
                raise WorkerError(
                    f"cannot start {spec.workers} workers: {error}. "
                    "Lower parallelism, or raise the limit."
                ) from error
            self._cleanup = cleanup.pop_all()
        _alive.add(self)

    def poll_exit(self) -> tuple[int | None, int] | None:
        """Which worker has died, if any, and its exit status. Worker None is the fork server."""
        while fork_client.is_readable(self.fork_server.control):
            event = self.fork_server.read_event()
            if event is None:
                return None, self.fork_server.process.wait()
            exited, worker, number = event
            if exited:
                return worker, number
            self.pids.append(number)
        return None

    def is_reusable(self) -> bool:
        changed = [name for name, loaded in self.modules.items() if module_changed(name, *loaded)]
        return not changed and not self.poll_exit()

    def interrupt(self) -> None:
        self.fork_server.process.send_signal(signal.SIGUSR1)

    def kill(self) -> None:
        with _lock:
            if self not in _alive:
                return
            _alive.remove(self)
        self._cleanup.close()
        # If the fork server was killed, a worker whose function holds the GIL cannot end itself.
        for pid in self.pids if self.fork_server.process.returncode else ():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)


_lock = threading.RLock()
_alive: set[Pool] = set()
_idle: list[Pool] = []


def acquire(options: Options) -> Pool:
    """An idle pool that fits the options, or else a new one."""
    spec = PoolSpec.of(options)
    with _lock:
        for pool in [pool for pool in reversed(_idle) if pool.spec == spec]:
            _idle.remove(pool)
            if pool.is_reusable():
                return pool
            pool.kill()
    return Pool(spec)


def release(pool: Pool) -> None:
    with _lock:
        _idle.append(pool)
        while len(_idle) > _MAX_IDLE_POOLS:
            _idle.pop(0).kill()


def kill_all() -> None:
    for pool in list(_alive):
        pool.kill()


def _disown_all() -> None:
    """In a forked child: the workers are the parent's, and must still die with it."""
    for pool in _alive:
        pool.fork_server.disown()
    _alive.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_disown_all)
