"""The fork server's process: it starts the workers, reports their exits, and outlives them.

A worker leads a process group, which holds any programs that it starts. It alone keeps its control
socket, so that the driver's end of that closes when it dies.
"""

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

from flowmr.engines.local import fork_client
from flowmr.engines.local.descriptors import receive_request
from flowmr.operators.storage import file_exchange

_SPAWNED_WORKER = "flowmr.engines.local.worker.spawned"
# Modules that most jobs need. They are imported, in this order, until the driver asks for workers.
_PRELOADED = (
    "compiler.frontend.symbolic_execution",
    "operators.elementwise.steps",
    "formats.text.reader",
    "operators.aggregate.by_key",
    "operators.collect",
    "operators.aggregate.top",
    "formats.csv.reader",
    "operators.join.exchange",
    "operators.sort.exchange",
    "formats.sinks",
    "formats.text.writer",
    "formats.json.writer",
    "formats.csv.writer",
    "operators.calls.settings.freezing",
)


def main(control_descriptor: int, lifeline: int, files: int, spawns: bool) -> NoReturn:
    control = socket.socket(fileno=control_descriptor)
    for descriptor in control_descriptor, lifeline:
        os.set_inheritable(descriptor, False)
    # An ignored or blocked signal is inherited from the driver, and would hide exits or interrupts.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    if not spawns:
        _preload(control, files)
    try:
        (count, ring_bytes, _), descriptors = receive_request(control)
    except ConnectionError:
        os._exit(0)
    sockets, shared = descriptors[:count], descriptors[count:]
    # A collection in a worker would write to every object, and so copy the pages that they share.
    gc.freeze()
    gc.enable()
    workers = {
        _spawn_worker(node, sockets[node], files, ring_bytes, shared)
        if spawns
        else _fork_worker(node, sockets[node:], control, ring_bytes, shared): node
        for node in range(count)
    }
    threading.Thread(target=_kill_with_driver, args=(lifeline, workers), daemon=True).start()
    signal.signal(signal.SIGUSR1, lambda number, _: _forward_signal(workers, number))
    for pid, node in workers.items():
        _send_event(control, False, node, pid)
    while workers:
        pid, status = os.wait()
        _send_event(control, True, workers.pop(pid), os.waitstatus_to_exitcode(status))
        fork_client.kill_group(pid)
    os._exit(0)


def _preload(control: socket.socket, files: int) -> None:
    """Prepare what forked workers inherit."""
    file_exchange.connect(files)
    fork_client.may_prestart = False
    importlib.import_module("flowmr.engines.local.worker.process")
    for name in _PRELOADED:
        if not fork_client.is_readable(control):
            importlib.import_module(f"flowmr.{name}")


def _spawn_worker(
    node: int, its_socket: int, files: int, ring_bytes: int, shared: list[int]
) -> int:
    for descriptor in its_socket, *shared:
        os.set_inheritable(descriptor, True)
    command = fork_client.make_command(_SPAWNED_WORKER, node, its_socket, files, ring_bytes, shared)
    pid = os.posix_spawn(command[0], command, os.environ, setpgroup=0)
    os.close(its_socket)
    return pid


def _fork_worker(
    node: int, sockets: list[int], control: socket.socket, ring_bytes: int, shared: list[int]
) -> int:
    from flowmr.engines.local.worker import process

    its_socket, *later_sockets = sockets
    pid = os.fork()
    with suppress(OSError):  # Parent and child both set it, so neither waits for the other.
        os.setpgid(pid, pid)
    if pid:
        os.close(its_socket)
        return pid
    try:
        control.close()
        for descriptor in later_sockets:
            os.close(descriptor)
        process.main(node, socket.socket(fileno=its_socket), ring_bytes, shared)
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _send_event(control: socket.socket, *event: int) -> None:
    with suppress(OSError):
        control.sendall(fork_client.WORKER_EVENT.pack(*event))


def _forward_signal(workers: dict[int, int], number: int) -> None:
    for pid in list(workers):
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _kill_with_driver(lifeline: int, workers: dict[int, int]) -> None:
    file_exchange.free_files(socket.socket(fileno=lifeline))
    for pid in list(workers):
        fork_client.kill_group(pid)
