"""The life of a nursery: it forks the workers, reports their deaths, and outlives them."""

from __future__ import annotations

import gc
import importlib
import os
import signal
import socket
import threading
import traceback
from contextlib import suppress
from typing import NoReturn

from flowmr.channels.mesh import Wiring
from flowmr.engines.local import fork_client, worker_process

# What most jobs need. Those that the nursery has time for are imported once, for all the workers.
_LIKELY = (
    "compiler.frontend.symbolic_execution",
    "operators.elementwise.steps",
    "formats.text.reader",
    "operators.aggregate.by_key",
    "operators.collect",
    "operators.aggregate.top",
    "formats.csv.reader",
    "operators.join.exchange",
    "operators.sort.exchange",
    "formats.writers",
)


def main(line_descriptor: int, lifeline: int) -> NoReturn:
    line = socket.socket(fileno=line_descriptor)
    fork_client.wanted = False
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    for name in _LIKELY:
        if not fork_client.is_readable(line):
            importlib.import_module(f"flowmr.{name}")
    wiring = _await_order(line)
    for descriptor in (lifeline, *wiring.descriptors()):
        os.set_inheritable(descriptor, False)
    gc.freeze()
    gc.enable()
    workers = {_fork(node, line, lifeline, wiring): node for node in range(len(wiring.ears) - 1)}
    threading.Thread(target=_kill_with_driver, args=(lifeline, workers), daemon=True).start()
    signal.signal(signal.SIGUSR1, lambda number, _: _signal(workers, number))
    for pid, node in workers.items():
        _tell(line, False, node, pid)
    while workers:
        pid, status = os.wait()
        _tell(line, True, workers.pop(pid), os.waitstatus_to_exitcode(status))
        _kill_group(pid)
    os._exit(0)


def _await_order(line: socket.socket) -> Wiring:
    descriptors: list[int] = []
    while True:
        data, some, _, _ = socket.recv_fds(
            line, fork_client.ORDER.size, fork_client.DESCRIPTORS_AT_ONCE
        )
        if not data:
            os._exit(0)
        ring_bytes, count = fork_client.ORDER.unpack(data)
        descriptors += some
        if len(descriptors) == count:
            return Wiring.of(ring_bytes, descriptors)


def _fork(node: int, line: socket.socket, lifeline: int, wiring: Wiring) -> int:
    """A worker leads a process group, which holds any programs that it starts."""
    pid = os.fork()
    with suppress(OSError):  # Both sides do it, so that neither has to wait for the other.
        os.setpgid(pid, pid)
    if pid:
        return pid
    try:
        line.close()
        worker_process.main(node, lifeline, wiring)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _tell(line: socket.socket, *news: int) -> None:
    with suppress(OSError):
        line.sendall(fork_client.NEWS.pack(*news))


def _signal(workers: dict[int, int], number: int) -> None:
    for pid in list(workers):
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _kill_with_driver(lifeline: int, workers: dict[int, int]) -> None:
    os.read(lifeline, 1)
    for pid in list(workers):
        _kill_group(pid)


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
