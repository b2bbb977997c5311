"""Running one program once, for its wall time and the peak memory of all its processes."""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from perf.case import BenchmarkTask, Program

ROOT = Path(__file__).resolve().parent.parent


class ProgramFailed(Exception):
    """A program could not start, or ended badly. The text is the end of what it printed."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak: int  # bytes; 0 when memory was not watched


def measure(
    program: Program, task: BenchmarkTask, options: Mapping[str, str], *, watch_memory: bool
) -> Measurement:
    """Run `program`, which leaves its answer in `task.output`, in a directory of its own."""
    scratch = Path(task.output).parent
    log = scratch / "log"
    if callable(program.run):
        command = [sys.executable, "-P", "-m", "perf.launch"]
        request, prints_answer = pickle.dumps((program.run, task)), False
    else:
        command = [_fill(word, task) for word in program.run]
        request, prints_answer = b"", not any("{output}" in word for word in program.run)

    with open(log, "ab") as errors, open(task.output if prints_answer else log, "ab") as printed:
        start = time.perf_counter()
        try:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=printed,
                stderr=errors,
                env=_environment(task, options, scratch),
            )
        except OSError as error:
            raise ProgramFailed(str(error)) from error
        watcher = _MemoryWatcher(process.pid)
        if watch_memory:
            watcher.start()
        try:
            process.communicate(request)
            seconds = time.perf_counter() - start
        finally:
            watcher.done.set()
            process.kill()

    if process.returncode != 0:
        last_lines = log.read_text(errors="replace").splitlines()[-20:]
        raise ProgramFailed("\n".join([f"exit status {process.returncode}", *last_lines]))
    if os.path.exists(task.seconds_file):
        seconds = float(Path(task.seconds_file).read_text())
    return Measurement(seconds, watcher.peak)


def _fill(word: str, task: BenchmarkTask) -> str:
    # Not str.format: an awk or jq program has braces of its own.
    for name in ("input", "output", "cores"):
        word = word.replace(f"{{{name}}}", str(getattr(task, name)))
    return word


def _environment(task: BenchmarkTask, options: Mapping[str, str], scratch: Path) -> dict[str, str]:
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
        # As when installed, no program compiles its libraries again at each start.
        "PYTHONDONTWRITEBYTECODE": "",
        "TMPDIR": str(scratch),
        "POLARS_MAX_THREADS": str(task.cores),
        "FLOWMR_PARALLELISM": str(task.cores),
        **{f"FLOWMR_{name.upper()}": value for name, value in options.items()},
    }


class _MemoryWatcher(threading.Thread):
    """Samples the proportional set size (PSS) of a process and its descendants.

    PSS counts a shared page once in the total. Where the system has none, unique pages stand in.
    """

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.pid = pid
        self.peak = 0
        self.done = threading.Event()

    def run(self) -> None:
        pause = 0.0
        while not self.done.wait(pause):
            start = time.thread_time()
            with suppress(psutil.Error):
                self.peak = max(self.peak, self._sample())
            # A sample walks page tables, so a large job's are spaced to a tenth of one core.
            pause = max(0.02, 9 * (time.thread_time() - start))

    def _sample(self) -> int:
        root, total = psutil.Process(self.pid), 0
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                memory = process.memory_full_info()
                total += getattr(memory, "pss", memory.uss)
        return total
