"""Passes the descriptors of files that have no name from a driver to its workers.

All of a driver's workers inherit one end of a socket. To ask for a file, a worker sends one byte
there, which cannot mingle with another worker's, and with it a private socket that holds the
file's token. A thread in the driver answers on that socket, so a busy event loop delays nobody.

The last process to close a file frees its pages, which is slow for a large one. So the driver
passes such a file to an idle process, the fork server, and closes it first.

Every job imports this module, so it must import little.
"""

from __future__ import annotations

import errno
import io
import os
import sys
import threading
import weakref
from contextlib import nullcontext, suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    # Imported where it is used, which a job without workers never reaches.
    import socket
    from typing import IO

    from flowmr.operators.storage.shared_file import SharedFile

_LONGEST_TOKEN = 64
_PASSING_SECONDS = 1.0
# The driver frees a smaller file itself.
_LARGE_BYTES = 16 << 20

# The files that this process has pickled or unpickled, by token.
_files: weakref.WeakValueDictionary[bytes, SharedFile] = weakref.WeakValueDictionary()
# Two threads must find the same object, since its lock is what keeps their appends apart.
_finding = threading.RLock()
os.register_at_fork(
    before=_finding.acquire, after_in_parent=_finding.release, after_in_child=_finding.release
)
# By process id, since a forked child has none of its parent's threads.
_servers: dict[int, _Server] = {}
# Sockets to the processes that are in `free_files`.
_freers: list[weakref.ref[socket.socket]] = []
# In a worker, the socket to its driver.
_driver: socket.socket | None = None


class _Server:
    def __init__(self) -> None:
        self._requests, self.workers_end = make_socket_pair()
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
        token = worker.recv(_LONGEST_TOKEN)
        with self.lock:
            if file := _files.get(token):
                _send(worker, file.fileno())
            else:
                _send(worker)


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
    descriptors = _ask(_driver, token) if _driver else []
    if not descriptors:
        raise OSError(errno.ESTALE, "the driver has closed a shared file, or too many are open")
    os.set_inheritable(descriptors[0], False)
    return io.FileIO(descriptors[0], "r+")


def _ask(driver: socket.socket, token: bytes) -> list[int]:
    import socket

    ours, theirs = make_socket_pair()
    with ours, theirs, suppress(ConnectionResetError):
        ours.sendall(token)
        socket.send_fds(driver, [b"."], [theirs.fileno()])
        # macOS may discard a socket that is closed while it is being passed, so `theirs` stays
        # open at first. Only once it is closed can this see that the driver has dropped it.
        ours.settimeout(_PASSING_SECONDS)
        with suppress(TimeoutError):
            return socket.recv_fds(ours, 1, 1)[1]
        theirs.close()
        ours.setblocking(True)
        return socket.recv_fds(ours, 1, 1)[1]
    return []


def add_freer(connection: socket.socket) -> None:
    """Its other end calls `free_files`. It is used until this end is closed."""
    _freers[:] = [weakref.ref(connection), *(each for each in _freers if each())]


def close_file(file: IO[bytes]) -> None:
    if _freers and not file.closed and os.fstat(file.fileno()).st_size >= _LARGE_BYTES:
        for freer in filter(None, [each() for each in _freers]):
            with suppress(OSError):
                _send(freer, file.fileno())
                file.close()
                _send(freer)
            if file.closed:
                return
    file.close()


def free_files(connection: socket.socket) -> None:
    """Close each file that the driver sends, once a bare byte says that the driver has closed it.

    Returns when the driver's end closes.
    """
    import socket

    connection.setblocking(True)
    held: list[int] = []
    with suppress(ConnectionError):
        while (message := socket.recv_fds(connection, 1, 1))[0]:
            held += message[1]
            while held and not message[1]:
                os.close(held.pop())


def make_socket_pair() -> tuple[socket.socket, socket.socket]:
    """They block, whatever `socket.setdefaulttimeout` a script has called."""
    import socket

    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)
    return pair


def _send(connection: socket.socket, *descriptors: int) -> None:
    """One byte, and any descriptors. `socket.send_fds` would drop the flags."""
    import socket

    # A finalizer may send, so it must never wait. And a script may have made SIGPIPE fatal.
    flags = socket.MSG_DONTWAIT | getattr(socket, "MSG_NOSIGNAL", 0)
    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS)
    attached = [(*rights, each.to_bytes(4, sys.byteorder)) for each in descriptors]
    connection.sendmsg([b"."], attached, flags)
