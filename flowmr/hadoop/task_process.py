"""One command of one task, as a process: its directory, its variables, and what it reports."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import dataclass

from flowmr.formats.text.subprocess_output import read_whole_lines
from flowmr.hadoop.commands import Command
from flowmr.hadoop.inputs import MapInput
from flowmr.hadoop.lines import split_at_lines, with_line_feeds
from flowmr.hadoop.properties import expand, parse_cmdenv, to_variables
from flowmr.operators.context import Context
from flowmr.operators.elementwise.subprocess import Subprocess

# Hadoop buffers this much input, so a program may leave this much unread without an error.
_SLACK_BYTES = 128 << 10
_REPORT = re.compile(rb"(?<![^\r\n])reporter:[^\r\n]*\r?\n?")
_COUNTER = re.compile(r"reporter:counter:\s*([^,]*,[^,]*),([-+]?[0-9]{1,19}),*")


@dataclass(frozen=True)
class StreamingTask:
    number: int
    # None for a reduce task.
    input: MapInput | None
    context: Context

    def __str__(self) -> str:
        return f"map task {self.number} ({self.input})" if self.input else f"part {self.number}"

    def count(self, counter: str, amount: int) -> None:
        """A counter is named "group,name"."""
        self.context.counters.user[counter] += amount

    def count_records(self, kind: str, amount: int) -> None:
        self.count(f"Map-Reduce Framework,{kind} records", amount)

    def properties(self, job: str) -> dict[str, str]:
        suffix = f"{job.removeprefix('job_')}_{'m' if self.input else 'r'}_{self.number:06}"
        is_map = str(bool(self.input)).lower()
        properties = {
            "mapreduce.job.id": job,
            "mapreduce.task.id": f"task_{suffix}",
            "mapreduce.task.attempt.id": f"attempt_{suffix}_0",
            "mapreduce.task.partition": str(self.number),
            # Hadoop's code spells this one way, and its manual another.
            "mapreduce.task.ismap": is_map,
            "mapreduce.task.is.map": is_map,
        }
        if self.input:
            properties["mapreduce.map.input.file"] = self.input.file.path
            properties["mapreduce.map.input.start"] = str(self.input.start)
            properties["mapreduce.map.input.length"] = str(self.input.size)
        return properties


@dataclass(frozen=True)
class CommandLauncher:
    job: str
    properties: Mapping[str, str]
    # `-cmdenv`, which overrides all else.
    variables: Mapping[str, str]
    # A property's variable is cut to this many characters.
    max_variable_length: int | None
    # What is linked into each process's own directory, under `scratch`. With nothing to link,
    # they all run in the current directory.
    links: Mapping[str, str]
    scratch: str
    checks_status: bool
    # How much output is gathered into one batch.
    batch_bytes: int

    async def run(
        self, command: Command, task: StreamingTask, chunks: AsyncIterator[bytes], counts: bool
    ) -> AsyncGenerator[bytes, None]:
        """The lines that `command` writes when it reads `chunks`.

        Unless it `counts`, the counters that it reports are dropped.
        """
        reporter = _Reporter(task if counts else None)
        with (
            self._directory() as directory,
            Subprocess(
                f"the {command.role} of {task}",
                command.words,
                directory=directory,
                environment=self._environment(task),
                filter_stderr=reporter.filter_stderr,
                max_unread=_SLACK_BYTES,
            ) as program,
        ):
            async with aclosing(read_whole_lines(program, chunks, self.batch_bytes)) as output:
                async for data in output:
                    # One read of the pipe may hold several batches.
                    for piece in split_at_lines(with_line_feeds(data), self.batch_bytes):
                        yield piece
            if self.checks_status:
                program.check(reporter.status and f", and last reported {reporter.status!r}")
            if program.left_input_unread:
                raise program.failure("exited before it had read its input (a broken pipe)")

    def _environment(self, task: StreamingTask) -> dict[str, str]:
        properties = {**self.properties, **task.properties(self.job)}
        return (
            os.environ
            | to_variables(properties, self.max_variable_length)
            | expand_cmdenv(self.variables, properties)
        )

    @contextmanager
    def _directory(self) -> Iterator[str | None]:
        if not self.links:
            yield None
            return
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as directory:
            for name, path in self.links.items():
                os.symlink(path, os.path.join(directory, name))
            yield directory


def expand_cmdenv(variables: Mapping[str, str], properties: Mapping[str, str]) -> dict[str, str]:
    """Hadoop holds them all in one property, which it expands before it splits it at spaces."""
    return parse_cmdenv(expand(" ".join(map("=".join, variables.items())), properties))


class _Reporter:
    """Takes the `reporter:` lines out of a program's stderr."""

    def __init__(self, task: StreamingTask | None) -> None:
        self._task = task
        self.status = ""

    def filter_stderr(self, stderr: bytes) -> bytes:
        return _REPORT.sub(self._take, stderr)

    def _take(self, report: re.Match[bytes]) -> bytes:
        line = report[0].decode(errors="replace").strip()
        if (counter := _COUNTER.fullmatch(line)) and -(2**63) <= int(counter[2]) < 2**63:
            if self._task:
                self._task.count(counter[1], int(counter[2]))
        elif line.startswith("reporter:status:"):
            self.status = line.removeprefix("reporter:status:").strip()
        else:
            return f"warning: this is no counter or status: {line}\n".encode()
        return b""
