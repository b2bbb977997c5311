"""The fork server's process: it forks the workers, reports their exits, and outlives them."""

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

from flowmr.channels.mesh import MeshHandles
from flowmr.engines.local import fork_client
from flowmr.engines.local.descriptors import receive_request
from flowmr.engines.local.worker import process
from flowmr.operators.storage import file_exchange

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
)


def main(control_descriptor: int, lifeline: int, files: int) -> NoReturn:
    file_exchange.connect(files)
    control = socket.socket(fileno=control_descriptor)
    fork_client.may_prestart = False
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    for name in _PRELOADED:
        if not fork_client.is_readable(control):
            importlib.import_module(f"flowmr.{name}")
    try:
        (count, ring_bytes, _), descriptors = receive_request(control)
    except ConnectionError:
        os._exit(0)
    handles = MeshHandles.of(ring_bytes, descriptors[count:])
    os.set_inheritable(lifeline, False)
    # A collection in a worker would write to every object, and so copy the pages that they share.
    gc.freeze()
    gc.enable()
    workers = {
        _fork_worker(node, descriptors[node:count], control, handles): node for node in range(count)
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


def _fork_worker(
    node: int, sockets: list[int], control: socket.socket, handles: MeshHandles
) -> int:
    """A worker leads a process group, which holds any programs that it starts.

    It alone keeps the first of `sockets`, so that the driver's end of that closes when it dies.
    """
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
        process.main(node, socket.socket(fileno=its_socket), handles)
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
