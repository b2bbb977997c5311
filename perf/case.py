"""What a benchmark is made of: an input, flowmr's program, its peers, and the targets.

Every timed Python program imports this module and its own family's, so both stay light: a program
imports its libraries inside its function, and pays for no other program's.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

MB = 1 << 20

AnswerRows = Iterable[Sequence[Any]]


@dataclass(frozen=True)
class Dataset:
    """A seeded input. `write(path, scale)` makes a file or a directory; scale 1 is full size."""

    name: str
    write: Callable[[str, float], None]
    fraction: float = 1

    def part(self, fraction: float) -> "Dataset":
        """A smaller input of the same kind. For a file that the user gives, its first lines."""
        return replace(self, fraction=self.fraction * fraction)


@dataclass(frozen=True)
class BenchmarkTask:
    """What a program is told when it starts."""

    input: str
    output: str
    cores: int
    scale: float

    @property
    def seconds_file(self) -> str:
        return self.output + ".seconds"

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Report this block's time instead of the whole process's."""
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        with open(self.seconds_file, "w") as file:
            file.write(repr(seconds))


@dataclass(frozen=True)
class Program:
    """One way to do a case's job, run as a process of its own.

    `run` is a module's function (or a partial of one) that returns its answer as rows, or writes
    it to `task.output`. Or it is a command, whose words may hold {input}, {output} and {cores};
    without {output}, what it prints is its answer.
    """

    name: str
    run: Callable[[BenchmarkTask], AnswerRows | None] | Sequence[str]
    needs: str | None = None  # a module or a directory, without which the program is skipped
    options: Mapping[str, str] = field(default_factory=dict)  # flowmr's options
    fraction: float = 1  # of the case's input
    slow: bool = False  # --quick skips it
    yardstick: bool = False  # a fixed time, not a rival, so the chart leaves it out
    checked: bool = True  # whether an answer that differs is a failure, or only a remark
    speed: float | None = None  # target: flowmr is at least this many times as fast
    memory: float | None = None  # target: flowmr takes at most this many times its memory

    @property
    def is_flowmr(self) -> bool:
        return self.needs == "flowmr"


def flowmr(
    run: Callable[[BenchmarkTask], AnswerRows | None] | Sequence[str], **options: str
) -> Program:
    return Program("flowmr", run, needs="flowmr", options=options)


@dataclass(frozen=True)
class Case:
    """`subject` is compared with each of `peers`. Programs with the same input must agree."""

    name: str
    title: str
    dataset: Dataset | None
    subject: Program
    peers: Sequence[Program]
    exact: bool = False  # answers are compared byte for byte, not as CSV rows in any order
    memory_limit: int | None = None  # target: the subject's peak, in bytes

    @property
    def has_memory_target(self) -> bool:
        return self.memory_limit is not None or any(peer.memory for peer in self.peers)
