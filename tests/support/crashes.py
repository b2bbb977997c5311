"""Deaths at chosen moments, and scripts that run in processes of their own."""

import asyncio
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

from flowmr.runtime.checkpoint import epochs
from flowmr.runtime.driver.base import WorkerDied
from flowmr.runtime.driver.work import SplitSizer
from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.rpc import Client
from flowmr.runtime.worker.service import Worker

TESTS = Path(__file__).resolve().parents[1]


def hurry_epochs(monkeypatch):
    """Cut splits of one size, and have an epoch after each, in a run that takes any."""
    monkeypatch.setattr(SplitSizer, "next_size", lambda pace, ceiling: min(ceiling, 16))
    monkeypatch.setattr(epochs, "SHORTEST_SECONDS", 0)
    monkeypatch.setattr(epochs, "_SPACING", 0)


class Deaths:
    """Counts the driver's calls to its workers. Those numbered in `at` meet a dead one."""

    def __init__(self, monkeypatch):
        self.plan()
        call, start = Client.call, WorkerGroup.__init__

        def started(worker_group, *arguments, **named):
            self._workers = worker_group
            start(worker_group, *arguments, **named)

        async def called(client, peer, method, *arguments):
            if method not in (Worker.watch, Worker.finish):
                self.calls += 1
                if self.calls in self.at:
                    self._workers.scope.fail(WorkerDied("worker 0 was killed by the test"))
                    await asyncio.Future()
            return await call(client, peer, method, *arguments)

        monkeypatch.setattr(WorkerGroup, "__init__", started)
        monkeypatch.setattr(Client, "call", called)

    def plan(self, *at):
        self.calls, self.at = 0, at


def start_script(directory, source, *arguments, **popen):
    """Run `source` as `directory/job.py`, with two workers and flowmr imported as `fm`."""
    preamble = "import os, signal, sys, time\nimport flowmr as fm\n"
    (directory / "job.py").write_text(preamble + textwrap.dedent(source))
    path = os.pathsep.join([str(TESTS.parent), str(TESTS)])
    return subprocess.Popen(
        [sys.executable, "job.py", *map(str, arguments)],
        cwd=directory,
        env={**os.environ, "PYTHONPATH": path, "FLOWMR_PARALLELISM": "2"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **popen,
    )


def run_script(directory, source, *arguments, input=""):
    """Its output ends only when every process that it started has."""
    with start_script(directory, source, *arguments) as process:
        try:
            out, err = process.communicate(input, timeout=100)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
