"""Plain `python script.py` on an emulated terminal, and a cell in a real Jupyter kernel."""

import os
import pty
import re
import signal
import subprocess
import sys
import termios
from contextlib import suppress
from pathlib import Path

import pyte
import pytest

# It prints from the workers until the file `enough` appears.
CHATTER = """
    def chatter(n):
        if not os.path.exists("enough"):
            time.sleep(0.02)
        print(f"line {n} [b]")
        return n
    print("total", fm.from_iterable(range(3000)).map(chatter).count())
"""
LINES = sorted([*(f"line {n} [b]" for n in range(3000)), "total 3000"])


class Terminal:
    def __init__(self, name, **streams):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (12, 80))
        streams = {"stdout": slave, "stderr": slave, "stdin": subprocess.DEVNULL} | streams
        environment = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
        self.process = subprocess.Popen([sys.executable, name], env=environment, **streams)
        os.close(slave)
        self.screen = pyte.HistoryScreen(80, 12, history=10_000)
        self._stream, self.written = pyte.ByteStream(self.screen), b""

    def read(self, until=None):
        """Read until a line of the screen matches, or else until every process has let go."""
        with suppress(OSError):
            while data := os.read(self._master, 1 << 16):
                self.written += data
                self._stream.feed(data)
                if until and any(re.search(until, line) for line in self.screen.display):
                    return
        os.close(self._master)
        self.process.wait()
        assert until is None

    def lines(self):
        past = ("".join(row[x].data for x in range(80)) for row in self.screen.history.top)
        return [line.rstrip() for line in (*past, *self.screen.display) if line.strip()]

    def scrolls_freely(self):
        return self.screen.margins in (None, (0, 11))


def test_bars_come_and_go_and_every_print_survives(script):
    terminal = Terminal(script(CHATTER))
    terminal.read(until=r"count\(\).*\d+%.*/s.*left")
    terminal.read(until="spilled 0 B")
    Path("enough").touch()
    terminal.read()
    assert sorted(terminal.lines()) == LINES
    assert terminal.scrolls_freely()


def test_the_terminal_is_given_back_even_by_a_killed_job(script):
    terminal = Terminal(script(CHATTER))
    terminal.read(until="spilled")
    terminal.process.send_signal(signal.SIGKILL)
    terminal.read()
    assert terminal.scrolls_freely()
    assert all(line.startswith("line ") for line in terminal.lines())


def test_progress_stays_away_from_pipes(script):
    name = script("fm.from_iterable([1.3]).map(time.sleep).count()")
    into_a_pipe, from_a_pipe = (
        Terminal(name, **{n: subprocess.PIPE}) for n in ("stdout", "stderr")
    )
    for terminal in (into_a_pipe, from_a_pipe):
        terminal.read()
        assert terminal.written + b"".join(filter(None, terminal.process.communicate())) == b""


def test_progress_that_is_asked_for_comes_as_plain_lines_in_a_log(script, command):
    name = script("fm.from_iterable(range(500)).count()")
    result = command("run", "--progress", "--engine", "inline", name)
    assert re.search(r"count\(\).*100% +500 ", result.stderr)
    assert "\x1b" not in result.stderr


@pytest.mark.services
def test_a_notebook_cell_shows_bars_and_the_workers_prints(script):
    from jupyter_client.manager import start_new_kernel

    # A kernel that sees this variable leaves its children's output alone, as no user's does.
    environment = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
    kernel, client = start_new_kernel(env=environment)
    printed, frames = [], []

    def receive(message):
        content = message["content"]
        if message["msg_type"] == "stream":
            printed.append(content["text"])
        elif message["msg_type"].endswith("display_data"):
            frames.append(content["data"]["text/plain"])
            if "left" in frames[-1]:
                Path("enough").touch()

    try:
        cell = Path(script(CHATTER)).read_text()
        reply = client.execute_interactive(cell, output_hook=receive, timeout=100)
    finally:
        client.stop_channels()
        kernel.shutdown_kernel()
    assert reply["content"]["status"] == "ok"
    assert sorted("".join(printed).splitlines()) == LINES
    assert "count()" in frames[-2] and frames[-1] == ""
