"""Requests that carry any number of file descriptors over a Unix socket, and room for them."""

from __future__ import annotations

import errno
import os
import resource
import socket
import struct
from collections.abc import Sequence

# Three numbers, which are the sender's to define, and how many descriptors there are in all.
_HEADER = struct.Struct("4q")
# The kernel limits the descriptors in one message (to 253 on Linux).
_PER_MESSAGE = 200
# The highest limit on open files that macOS is sure to accept.
_OPEN_FILES = 10_240


def raise_open_file_limit() -> None:
    """A lane has two descriptors for each worker, so a few can pass the usual soft limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def reserve_standard_descriptors() -> None:
    """If a daemon has closed 0, 1 or 2, the next socket would take its place and be printed to."""
    while (descriptor := os.open(os.devnull, os.O_WRONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def send_request(
    connection: socket.socket, numbers: tuple[int, int, int], descriptors: Sequence[int] = ()
) -> None:
    header = _HEADER.pack(*numbers, len(descriptors))
    if not descriptors:
        connection.sendall(header)
    for start in range(0, len(descriptors), _PER_MESSAGE):
        socket.send_fds(connection, [header], descriptors[start : start + _PER_MESSAGE])


def receive_request(connection: socket.socket) -> tuple[list[int], list[int]]:
    """The numbers and the descriptors. If the sender has gone, a ConnectionError."""
    descriptors: list[int] = []
    while True:
        header, some, flags, _ = socket.recv_fds(connection, _HEADER.size, _PER_MESSAGE)
        if not header:
            raise ConnectionResetError
        if flags & socket.MSG_CTRUNC:
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        for descriptor in some:
            os.set_inheritable(descriptor, False)
        *numbers, count = _HEADER.unpack(header)
        descriptors += some
        if len(descriptors) == count:
            return numbers, descriptors
