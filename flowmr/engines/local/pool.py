"""Worker processes that stay warm, and a lane through them for each run that they serve at once.

A lane is a mesh, and an event loop in each worker. The main lane is on the workers' main threads,
and lasts as long as the pool. Any other has threads of its own, and lasts for one run. So runs
share no ring, loop or credit, and none can wait for another.
"""

from __future__ import annotations

import math
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from time import monotonic
from typing import Any, NamedTuple, TypeAlias

from flowmr.channels.mesh import Mesh, MeshHandles
from flowmr.config.options import Options
from flowmr.engines.local import fork_client
from flowmr.engines.local.control import Request, WorkerControl
from flowmr.engines.local.descriptors import raise_open_file_limit
from flowmr.engines.local.environment import Environment, ImportedModule, module_changed
from flowmr.engines.local.event_pipe import EventPipe
from flowmr.errors import WorkerError
from flowmr.operators.calls.settings.places import Place
from flowmr.operators.storage.file_exchange import make_socket_pair

SettingDigests: TypeAlias = dict[Place, bytes]

# All the rings of a lane take `memory` divided by this, within the bounds on each.
_RING_MEMORY_DIVISOR = 16
_SMALLEST_RING, _LARGEST_RING = 16 << 10, 1 << 20


class PoolSpec(NamedTuple):
    """What a pool and its main lane cannot change once they have started."""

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


class Exit(NamedTuple):
    """The first death in a pool, which ends all of its runs."""

    # None for the fork server.
    worker: int | None
    status: int
    # If more than one run may be to blame: the isolation group that each must retry in.
    groups: dict[int, object]


class Pool:
    # Set by the run that finds the pool idle: its number, environment and isolation group.
    owner: int
    environment: Environment
    group: object
    # The modules' settings of all the runs since then.
    settings: SettingDigests

    def __init__(self, spec: PoolSpec) -> None:
        self.spec = spec
        # When its last worker started.
        self.started_at = math.inf
        # The workers' process ids, once they are known.
        self.pids: list[int] = []
        self.modules: set[ImportedModule] = set()
        # The numbers of the runs that have lanes, and of the one that has the main lane. A run
        # that was interrupted never gives the main lane back, since its rings may be torn.
        self.runs: list[int] = []
        self.main_run: int | None = None
        # No more runs may come, and the pool is killed when its last has left.
        self.retired = False
        # An interrupt may have landed anywhere, so the pool is not kept once it is idle.
        self.interrupted = False
        # A run has left while its function may still be running.
        self.has_strays = False
        self._exit: Exit | None = None
        self._lock = threading.Lock()
        # macOS may destroy a socket that is closed in transit, so each is kept until it arrives.
        self._in_transit: list[socket.socket] = []
        with ExitStack() as cleanup, _translate_errors(spec):
            self.fork_server = fork_client.take_fork_server()
            cleanup.callback(self.fork_server.kill)
            handles = MeshHandles.create(spec.workers + 1, spec.ring_bytes)
            cleanup.callback(handles.close)
            self.events = cleanup.enter_context(closing(EventPipe()))
            sockets = []
            for ours, theirs in (make_socket_pair() for _ in range(spec.workers)):
                sockets.append(cleanup.enter_context(ours))
                self._in_transit.append(cleanup.enter_context(theirs))
            controls = [each.fileno() for each in self._in_transit]
            shared = [self.events.writer, *handles.descriptors()]
            self.fork_server.request_workers(controls, handles.ring_bytes, shared)
            self.control = WorkerControl(sockets)
            self.main_mesh = Mesh(handles, spec.workers)
            self._cleanup = cleanup.pop_all()

    def open_lane(self, run: int, spec: PoolSpec, cleanup: ExitStack) -> Mesh | None:
        """The driver's end of a lane through the first workers, or None if one is stalled."""
        if run == self.main_run:
            return self.main_mesh
        raise_open_file_limit()
        with _translate_errors(spec):
            handles = MeshHandles.create(spec.workers + 1, spec.ring_bytes)
            cleanup.callback(handles.close)
            cleanup.callback(self.control.tell, Request.CLOSE_LANE, run, spec.workers)
            opened = self.control.open_lane(run, handles, spec.workers)
            return Mesh(handles, spec.workers) if opened else None

    def poll_exit(self) -> Exit | None:
        events = self.fork_server.control
        with self._lock:
            while not self._exit and fork_client.is_readable(events):
                event = self.fork_server.read_event()
                if event and not event[0]:
                    self.pids.append(event[2])
                    self._in_transit.pop(0).close()
                    self.started_at = math.inf if self._in_transit else monotonic()
                    continue
                worker, status = event[1:] if event else (None, self.fork_server.process.wait())
                self._exit, self.retired = Exit(worker, status, self._split_suspects()), True
                with suppress(OSError):  # It stays readable, which wakes every run's loop.
                    events.shutdown(socket.SHUT_RD)
            return self._exit

    def is_starting(self) -> bool:
        return not self.poll_exit() and bool(self._in_transit)

    def is_usable(self) -> bool:
        """Whether it is alive, and holds no module that has changed."""
        if [module for module in self.modules.copy() if module_changed(*module)]:
            self.retired = True
        return not self.poll_exit() and not self.retired

    def interrupt(self, run: int) -> None:
        """Raise CancelledError in any function that blocks the run's lane."""
        self.interrupted = True
        if len(self.runs) == 1:
            self.retired = True
        if run == self.main_run:
            self.fork_server.process.send_signal(signal.SIGUSR1)
        else:
            self.control.tell(Request.INTERRUPT, run, self.spec.workers)

    def abandon(self, run: int, workers: int) -> None:
        """Leave behind a function that will not stop, unless it keeps other runs from the GIL."""
        self.has_strays = True
        if len(self.runs) > 1:
            self.interrupt(run)
            stalled = self.control.find_stalled(workers)
            if stalled is not None and not self.poll_exit():
                fork_client.kill_group(self.pids[stalled])

    def kill(self) -> None:
        self._cleanup.close()
        # If the fork server was killed, a worker whose function holds the GIL cannot end itself.
        # A driver that ignores SIGCHLD gets no exit status, and knows only that it went first.
        was_killed = self.fork_server.process.returncode or (
            self._exit and self._exit.worker is None
        )
        for pid in self.pids if was_killed else ():
            fork_client.kill_group(pid)

    def disown(self) -> None:
        """In a forked child: the workers are the parent's, and must still die with it."""
        self.fork_server.disown()
        self.control.close()
        self.events.close()

    def _split_suspects(self) -> dict[int, object]:
        """Each shared death halves the suspects, so the guilty run is soon alone."""
        halves = object(), object()
        groups = {run: halves[n % 2] for n, run in enumerate(list(self.runs))}
        return groups if len(groups) > 1 or self.has_strays else {}


@contextmanager
def _translate_errors(spec: PoolSpec) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkerError(
            f"cannot start {spec.workers} workers: {error}. Lower parallelism, or raise the limit."
        ) from error
