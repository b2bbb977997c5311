"""The places where frames of progress are drawn."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Any, Protocol

from rich.console import Console
from rich.table import Table

# Escape sequences: save the cursor, restore it, and move down a line.
_SAVE, _RESTORE, _LINE_FEED = "\x1b7", "\x1b8", "\x1bD"
# Lets the whole screen scroll again, and erases the bars.
_RESET_REGION = f"{_SAVE}\x1b[r{_RESTORE}\x1b[J"


class Screen(Protocol):
    # The seconds between frames.
    interval: float

    def draw(self, frame: Table) -> None: ...

    def close(self, last: Table) -> None: ...


class TerminalScreen:
    """The last lines of a terminal, which are kept out of its scrolling region.

    Rich's own live display erases upwards from the cursor, and so would erase whatever another
    process had printed. Here the workers, and any programs that they start, print above the bars
    without knowing of them.
    """

    interval = 0.2

    def __init__(self) -> None:
        self._console = Console(stderr=True, force_terminal=True)
        self._layout: tuple[os.terminal_size, int] | None = None
        self._restorer: subprocess.Popen[bytes] | None = None

    def draw(self, frame: Table) -> None:
        if _in_background():
            self._release()
            return
        window = os.get_terminal_size(2)
        window = os.terminal_size((window.columns or 80, window.lines or 24))
        self._console.size = window.columns, window.lines
        with self._console.capture() as capture:
            self._console.print(frame)
        lines = capture.get().splitlines()[-max(1, window.lines // 3) :]
        above, text = window.lines - len(lines), ""
        if self._layout != (window, len(lines)):
            self._layout = window, len(lines)
            self._restorer = self._restorer or _start_restorer()
            room = f"{_LINE_FEED * len(lines)}\x1b[{len(lines)}A"
            text = f"{_RESET_REGION}{room}{_SAVE}\x1b[1;{above}r{_RESTORE}"
        rows = (f"\x1b[{row};1H\x1b[2K{line}" for row, line in enumerate(lines, above + 1))
        # One write, so that nothing else is printed while the cursor is among the bars.
        os.write(
            2, f"{text}{_SAVE}{''.join(rows)}{_RESTORE}".encode(self._console.encoding, "replace")
        )

    def close(self, last: Table) -> None:
        self._release()

    def _release(self) -> None:
        if self._restorer:
            self._restorer.communicate(b"\n")
        self._restorer = self._layout = None


def _start_restorer() -> subprocess.Popen[bytes]:
    """A process that resets the scrolling region when told to, or when this process is killed."""
    command = ["/bin/sh", "-c", 'read line; printf %s "$0" >&2', _RESET_REGION]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True
    )


def _in_background() -> bool:
    try:
        return os.tcgetpgrp(2) != os.getpgrp()
    except OSError:  # It is not this session's terminal, so job control does not apply.
        return False


class NotebookScreen:
    """An output of the current notebook cell, replaced in place. Prints go to other outputs."""

    interval = 0.5

    def __init__(self) -> None:
        self._handle: Any = sys.modules["IPython.display"].DisplayHandle()
        self._show = self._handle.display

    def draw(self, frame: Table) -> None:
        self._show(frame)
        self._show = self._handle.update

    def close(self, last: Table) -> None:
        self._show({"text/plain": ""}, raw=True)


class LogScreen:
    """Plain lines now and then, where progress was asked for and there is no terminal."""

    interval = 10.0

    def __init__(self) -> None:
        self._console = Console(stderr=True, force_terminal=False, width=100)

    def draw(self, frame: Table) -> None:
        with self._console.capture() as capture:
            self._console.print(frame)
        # The last row is the clock, which alone is not worth a line.
        if frame.row_count > 1:
            sys.stderr.write("".join(f"{line.rstrip()}\n" for line in capture.get().splitlines()))

    def close(self, last: Table) -> None:
        self.draw(last)
