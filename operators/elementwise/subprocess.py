"""An outside program, fed and read at the same time, so that no volume can deadlock it.

Its streams are real pipes. The event loop's own subprocesses get sockets, on which a program that
opens /dev/stdin fails.
"""

from __future__ import annotations

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from io import FileIO

from flowmr.errors import StepError
from flowmr.operators.async_iterators import closed_after
from flowmr.operators.elementwise.supervisor import SupervisedProcess, loses_exit_statuses

_PIPE_BYTES = 1 << 20
_TAIL_BYTES = 2000
_USUAL_PIPE_BYTES = 64 << 10
# A pause lasts as long as a program of this speed takes to fill or empty a pipe.
_FAST_BYTES_PER_SECOND = 300 << 20


class Subprocess:
    """`with` starts it, and kills it if it is still running at the end.

    Its stderr goes through `filter_stderr`, whole lines at a time, and on to our own stderr.
    A `detached` program gets no signals from the terminal, and is killed with its children.
    If it exits with more than `max_unread` bytes of input unread, `left_input_unread` is set.
    """

    def __init__(
        self,
        step: str,
        command: Sequence[str],
        *,
        directory: str | None = None,
        environment: Mapping[str, str] | None = None,
        filter_stderr: Callable[[bytes], bytes] = bytes,
        detached: bool = False,
        max_unread: int | None = None,
    ) -> None:
        self._step, self._command = step, command
        self._directory, self._environment = directory, environment
        self._filter_stderr, self._detached, self._max_unread = filter_stderr, detached, max_unread
        self._partial_line = self._stderr_tail = b""
        self.left_input_unread = False

    def __enter__(self) -> Subprocess:
        with ExitStack() as ours, ExitStack() as theirs:
            try:
                # Both ends of its input stay open here, so a write never meets a broken pipe.
                self._unread, self._input = _open_pipe(ours, ours)
                self._output, stdout = _open_pipe(ours, theirs)
                self._errors, stderr = _open_pipe(ours, theirs)
                start = SupervisedProcess if loses_exit_statuses() else subprocess.Popen
                self._process: SupervisedProcess | subprocess.Popen[bytes] = start(
                    self._command,
                    stdin=self._unread,
                    stdout=stdout,
                    stderr=stderr,
                    cwd=self._directory,
                    env=self._environment,
                    start_new_session=self._detached,
                )
            except OSError as error:
                reason = error.strerror
                if isinstance(error, FileNotFoundError) and os.path.isfile(self._command[0]):
                    reason = "its #! line names no program. Check that it ends in LF, not CRLF."
                raise self.failure(f"cannot be started: {reason}") from error
            for end in (self._input, self._output, self._errors):
                os.set_blocking(end.fileno(), False)
            self._loop = asyncio.get_running_loop()
            self._loop.add_reader(self._errors.fileno(), self._read_stderr)
            self._ends = ours.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._kill()
        self._process.wait()
        self._end_input()
        for end in (self._unread, self._output, self._errors):
            self._loop.remove_reader(end.fileno())
        self._ends.close()

    async def run(self, chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
        """Feed it `chunks`, and give what it writes, until it has exited."""
        feeder = asyncio.create_task(self._feed(chunks))
        try:
            while data := await self._read(self._output):
                yield data
                await self._output.pause_after(len(data))
            await asyncio.to_thread(self._process.wait)
            self._read_stderr(last=True)
            self.left_input_unread = self._max_unread is not None and await self._has_unread(
                self._max_unread
            )
        finally:
            feeder.cancel()
            await asyncio.wait([feeder])
            error = None if feeder.cancelled() else feeder.exception()
        if error:
            raise error

    def check(self, remark: str = "") -> None:
        """After `run`: raise unless it exited with status 0."""
        status = self._process.wait()
        if status > 0:
            raise self.failure(f"failed with exit status {status}{remark}")
        if status < 0:
            name = next((each.name for each in signal.Signals if each == -status), "a signal")
            raise self.failure(f"was killed by {name}{remark}")

    def failure(self, what: str) -> StepError:
        lines = [f"{self._step}: {os.path.basename(self._command[0])} {what}"]
        if tail := self._stderr_tail.decode(errors="replace").strip():
            lines += ["the end of its stderr:", *(f"  {line}" for line in tail.splitlines())]
        return StepError("\n  ".join(lines), self._step)

    async def _feed(self, chunks: AsyncIterator[bytes]) -> None:
        try:
            async with closed_after(chunks):
                async for chunk in chunks:
                    rest = memoryview(chunk)
                    while rest := rest[(sent := self._input.write(rest) or 0) :]:
                        await self._input.pause_after(sent)
                        await _wait_until_ready(
                            self._input, self._loop.add_writer, self._loop.remove_writer
                        )
                    await asyncio.sleep(0)
        except BaseException:
            self._kill()  # It must not take a failure for the end of its input.
            raise
        finally:
            self._end_input()

    def _end_input(self) -> None:
        if not self._input.closed:
            self._loop.remove_writer(self._input.fileno())
            self._input.close()

    async def _read(self, end: FileIO) -> bytes:
        while (data := end.read(_PIPE_BYTES)) is None:
            await _wait_until_ready(end, self._loop.add_reader, self._loop.remove_reader)
        return data

    async def _has_unread(self, max_unread: int) -> bool:
        """Counts the unread bytes. Whether a write meets a broken pipe would depend on timing."""
        os.set_blocking(self._unread.fileno(), False)
        while max_unread >= 0 and (data := await self._read(self._unread)):
            max_unread -= len(data)
        return max_unread < 0

    def _read_stderr(self, last: bool = False) -> None:
        data = self._errors.read(_PIPE_BYTES)
        if data == b"":
            self._loop.remove_reader(self._errors.fileno())
        text = self._partial_line + (data or b"")
        end = len(text) if last or len(text) > _PIPE_BYTES else text.rfind(b"\n") + 1
        lines, self._partial_line = self._filter_stderr(text[:end]), text[end:]
        self._stderr_tail = (self._stderr_tail + lines)[-_TAIL_BYTES:]
        if lines:
            print(lines.decode(errors="replace"), end="", file=sys.stderr, flush=True)

    def _kill(self) -> None:
        if self._detached and self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()


class _PipeEnd(FileIO):
    """One end of a pipe."""

    capacity = _USUAL_PIPE_BYTES

    async def pause_after(self, moved: int) -> None:
        """Let a pipe fill or drain after a small transfer, since waking for each one is costly."""
        if moved < self.capacity // 2:
            await asyncio.sleep(self.capacity / _FAST_BYTES_PER_SECOND)


def _open_pipe(readers: ExitStack, writers: ExitStack) -> tuple[_PipeEnd, _PipeEnd]:
    """The two ends of a pipe, each closed with its stack."""
    descriptors = os.pipe()
    reading = readers.enter_context(_PipeEnd(descriptors[0]))
    writing = writers.enter_context(_PipeEnd(descriptors[1], "w"))
    if sys.platform == "linux":
        with suppress(OSError):  # Past the user's quota, pipes keep their usual size.
            reading.capacity = fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            writing.capacity = reading.capacity
    return reading, writing


async def _wait_until_ready(
    end: FileIO, watch: Callable[..., None], unwatch: Callable[[int], bool]
) -> None:
    ready = asyncio.Event()
    watch(end.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        if not end.closed:
            unwatch(end.fileno())
