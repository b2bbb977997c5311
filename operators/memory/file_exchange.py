"""Passes the descriptors of files that have no name from a driver to its workers.

All of a driver's workers inherit one end of a socket. To ask for a file, a worker sends one byte
there, which cannot mingle with another worker's, and with it a private socket that holds the
file's token. A thread in the driver answers on that socket, so a busy event loop delays nobody.

The fork server's client imports this module before any other, so it must import little.
"""

from __future__ import annotations

import errno
import io
import os
import threading
import weakref
from contextlib import nullcontext, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    # Imported where it is used, which a job without workers never reaches.
    import socket

    from flowmr.operators.memory.shared_file import SharedFile

_LONGEST_TOKEN = 64

# The files that this process has pickled or unpickled, by token.
_files: weakref.WeakValueDictionary[bytes, SharedFile] = weakref.WeakValueDictionary()
# Two threads must find the same object, since its lock is what keeps their appends apart.
_finding = threading.RLock()
os.register_at_fork(
    before=_finding.acquire, after_in_parent=_finding.release, after_in_child=_finding.release
)
# By process id, since a forked child has none of its parent's threads.
_servers: dict[int, _Server] = {}
# In a worker, the socket to its driver.
_driver: socket.socket | None = None


class _Server:
    def __init__(self) -> None:
        import socket

        self._requests, self.workers_end = socket.socketpair()
        # Reentrant, since a garbage collection may close a file at any time.
        self.lock = threading.RLock()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        with self.lock:
            if not self._thread:
                thread = threading.Thread(target=self._serve, name="flowmr-files", daemon=True)
                thread.start()
                self._thread = thread

    def _serve(self) -> None:
        import socket

        while True:
            # After a failure, the worker finds its socket closed, and reports that.
            with suppress(OSError, ValueError):
                (descriptor,) = socket.recv_fds(self._requests, 1, 1)[1]
                with socket.socket(fileno=descriptor) as worker:
                    self._answer(worker)

    def _answer(self, worker: socket.socket) -> None:
        import socket

        token = worker.recv(_LONGEST_TOKEN)
        with self.lock:
            if file := _files.get(token):
                socket.send_fds(worker, [b"."], [file.fileno()])


def workers_end() -> int:
    """The descriptor that this process's workers must inherit, and pass to `connect`."""
    server = _servers.get(os.getpid()) or _servers.setdefault(os.getpid(), _Server())
    if _files:
        server.start()
    return server.workers_end.fileno()


def connect(descriptor: int) -> None:
    import socket

    global _driver
    os.set_inheritable(descriptor, False)
    _driver = socket.socket(fileno=descriptor)


def offer(token: bytes, file: SharedFile) -> None:
    """Let workers ask for `file`, for as long as this process keeps it."""
    _files.setdefault(token, file)
    if server := _servers.get(os.getpid()):
        server.start()


def find(token: bytes, default: SharedFile) -> SharedFile:
    with _finding:
        return _files.setdefault(token, default)


def withdraw(token: bytes) -> None:
    """Call it before closing a file, or its descriptor's number could be reused as it is sent."""
    server = _servers.get(os.getpid())
    with server.lock if server else nullcontext():
        _files.pop(token, None)


def request(token: bytes) -> io.FileIO:
    """In a worker: the driver's file."""
    import socket

    descriptors: list[int] = []
    if _driver:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                ours.sendall(token)
                socket.send_fds(_driver, [b"."], [theirs.fileno()])
            with suppress(ConnectionResetError):
                descriptors = socket.recv_fds(ours, 1, 1)[1]
    if not descriptors:
        raise OSError(errno.ESTALE, "the driver has closed a shared file, or too many are open")
    os.set_inheritable(descriptors[0], False)
    return io.FileIO(descriptors[0], "r+")
