"""Runs a program as a grandchild, for a process that cannot learn its own children's exit statuses.

If a process ignores SIGCHLD, or reaps every child in a handler, `Popen` takes any exit for a
success. The supervisor is a small interpreter with the default disposition. It reports over a
socket, first an errno (0 once the program has started) and then the status. It kills the program
if that socket closes.
"""

from __future__ import annotations

import marshal
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from flowmr.operators.storage.file_exchange import make_socket_pair

_SUPERVISOR = """
import marshal, os, signal, subprocess, sys, threading
signal.signal(signal.SIGCHLD, signal.SIG_DFL)
for number in signal.SIGINT, signal.SIGTERM:
    if signal.getsignal(number) != signal.SIG_IGN:
        signal.signal(number, lambda *_: None)
link = int(sys.argv[1])
requests = open(link, "rb", closefd=False)
command, environment = marshal.load(requests)
try:
    program = subprocess.Popen(command, env=environment)
except OSError as error:
    os.write(link, b"%d\\n" % error.errno)
    os._exit(0)
os.closerange(0, 3)
os.write(link, b"0\\n")
threading.Thread(target=lambda: (requests.read(), program.kill())).start()
try:
    os.write(link, b"%d\\n" % program.wait())
finally:
    os._exit(0)
"""


def loses_exit_statuses() -> bool:
    return signal.getsignal(signal.SIGCHLD) != signal.SIG_DFL


class SupervisedProcess:
    """Has the part of `Popen`'s interface that `Subprocess` uses. `pid` is the supervisor's."""

    def __init__(
        self, command: Sequence[str], *, env: Mapping[str, str] | None, **settings: Any
    ) -> None:
        self.returncode: int | None = None
        self._waiting = threading.Lock()
        self._link, theirs = make_socket_pair()
        with theirs:
            arguments = [sys.executable, "-I", "-S", "-c", _SUPERVISOR, str(theirs.fileno())]
            self._supervisor = subprocess.Popen(arguments, pass_fds=[theirs.fileno()], **settings)
        self.pid = self._supervisor.pid
        self._reports = self._link.makefile("rb")
        # The interpreter may add to its own environment, so the program's is sent to it.
        self._link.sendall(marshal.dumps((list(command), dict(os.environ if env is None else env))))
        if number := int(self._reports.readline() or 0):
            self.wait()
            raise OSError(number, os.strerror(number))

    def kill(self) -> None:
        with suppress(OSError):  # It has ended, and the socket is closed.
            self._link.shutdown(socket.SHUT_WR)

    def wait(self) -> int:
        self._supervisor.wait()
        with self._waiting:
            if self.returncode is None:
                with self._link, self._reports:
                    # With no report, the supervisor was killed along with the program.
                    self.returncode = int(self._reports.readline() or -signal.SIGKILL)
            return self.returncode
