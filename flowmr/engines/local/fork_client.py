"""The driver's handle on a fork server: a fresh interpreter that forks the workers of one pool.

A fork server imports flowmr once for all its workers. It does so while the driver is importing
flowmr too, so this module must import little. When it forks, it has no threads and has run no user
code. On macOS, whose system libraries do not survive a fork, it spawns a fresh interpreter for each
worker instead.

    driver ── control ──► fork server ── forks ──► workers
       └───── lifeline ───────┘

The control socket carries one request for workers, and then an event as each starts or exits.
When the driver's end of the lifeline socket closes, all the processes end. Until then it carries
only files for the fork server to free.
"""

from __future__ import annotations

import atexit
import os
import select
import signal
import socket
import struct
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

import flowmr
from flowmr.engines.local.descriptors import reserve_standard_descriptors, send_request
from flowmr.operators.storage import file_exchange

# Whether a worker has exited; its number; and its exit status if so, else its process id.
WORKER_EVENT = struct.Struct("?ii")
_BOOT = "import gc, sys; gc.disable(); sys.path[:] = {!r}; from {} import main; main(*{!r})"
_FORK_SERVER = "flowmr.engines.local.fork_server"
# Python cannot give workers the driver's own seed, but they can all agree on `hash("a")`.
_HASH_SEED = str(int.from_bytes(os.urandom(4)) or 1)

spawns_workers = sys.platform == "darwin"
# A process starts one fork server ahead of need at most, and a worker starts none.
may_prestart = True
_prestarted: list[ForkServer] = []


class ForkServer:
    def __init__(self) -> None:
        reserve_standard_descriptors()
        self.output_files = output_files()
        self.control, their_control = file_exchange.make_socket_pair()
        self._lifeline, their_lifeline = file_exchange.make_socket_pair()
        self._has_workers = False
        self._environment = dict(os.environ)
        with their_control, their_lifeline:
            ends = their_control.fileno(), their_lifeline.fileno(), file_exchange.workers_end()
            self.process = subprocess.Popen(
                make_command(_FORK_SERVER, *ends, spawns_workers),
                stdin=subprocess.DEVNULL,
                pass_fds=ends,
                env={"PYTHONHASHSEED": _HASH_SEED, **os.environ},
                # A session of its own, so that Ctrl-C reaches only the driver.
                start_new_session=True,
            )

    def request_workers(self, controls: list[int], ring_bytes: int, shared: list[int]) -> None:
        """Ask for a worker for each control socket, without waiting. Each gets `shared` too."""
        self._has_workers = True
        file_exchange.add_freer(self._lifeline)
        send_request(self.control, (len(controls), ring_bytes, 0), [*controls, *shared])

    def read_event(self) -> tuple[bool, int, int] | None:
        """The next `WORKER_EVENT`, or None if the fork server itself has died."""
        try:
            data = self.control.recv(WORKER_EVENT.size, socket.MSG_WAITALL)
        except ConnectionResetError:
            return None
        return WORKER_EVENT.unpack(data) if data else None

    def is_up_to_date(self) -> bool:
        """Whether it is alive, with the output files and variables that the driver has now."""
        same = self.output_files == output_files() and self._environment == os.environ
        return same and self.process.poll() is None

    def disown(self) -> None:
        """Close this process's ends of the sockets."""
        self.control.close()
        self._lifeline.close()

    def kill(self) -> None:
        """End the fork server and its workers, and wait until they are gone."""
        self.disown()
        if not self._has_workers:
            self.process.kill()
        self.process.wait()


def make_command(module: str, *arguments: object) -> list[str]:
    """The command for an interpreter like this one, which calls `module`'s `main`."""
    path = [*map(str, sys.path), os.path.dirname(flowmr.__path__[0])]
    boot = _BOOT.format(path, module, arguments)
    flags = ["-O"] * sys.flags.optimize + ["-b"] * sys.flags.bytes_warning
    flags += ["-B"] * sys.dont_write_bytecode + [f"-Xutf8={sys.flags.utf8_mode}"]
    return [sys.executable, *flags, "-c", boot]


def prestart() -> None:
    """Start a fork server ahead of need. If that fails, the first action retries and says why."""
    global may_prestart
    if may_prestart and os.environ.get("FLOWMR_ENGINE", "local") == "local":
        may_prestart = False
        with suppress(OSError):
            _prestarted.append(ForkServer())


def take_fork_server() -> ForkServer:
    """The one that `prestart` started, if it can still be used, or else a new one."""
    with suppress(IndexError):
        prestarted = _prestarted.pop()
        if prestarted.is_up_to_date():
            return prestarted
        prestarted.kill()
    return ForkServer()


def kill_group(pid: int) -> None:
    """Kill a worker, with any programs that it started."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def is_readable(connection: socket.socket) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


def output_files() -> tuple[tuple[int, int] | None, ...]:
    """The device and inode of standard output and of standard error."""
    return _file_id(1), _file_id(2)


def _file_id(descriptor: int) -> tuple[int, int] | None:
    try:
        status = os.fstat(descriptor)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _end_prestarted(end: Callable[[ForkServer], None]) -> None:
    while _prestarted:
        end(_prestarted.pop())


atexit.register(_end_prestarted, ForkServer.kill)
os.register_at_fork(after_in_child=lambda: _end_prestarted(ForkServer.disown))
