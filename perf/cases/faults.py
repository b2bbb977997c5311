"""What checkpoints cost and save on a minute of keyed folding, and how soon a death is seen."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr

BLOCKS, BLOCK_PAIRS, KEYS = 200_000, 1000, 200_000


def pairs(block: int) -> list[tuple[str, int]]:
    import random

    if str(block) == os.environ.get("FATAL_BLOCK"):
        os.kill(int(os.environ["DRIVER"]), signal.SIGKILL)
    return [
        (f"key-{key}", key % 7) for key in random.Random(block).choices(range(KEYS), k=BLOCK_PAIRS)
    ]


def fold(task: BenchmarkTask, checkpoint: bool = False, fraction: float = 1) -> AnswerRows:
    import flowmr as fm

    os.environ["DRIVER"] = str(os.getpid())
    blocks = fm.from_iterable(range(round(BLOCKS * task.scale * fraction)))
    with fm.options(checkpoint=task.output + ".saved" if checkpoint else None):
        sums = blocks.flat_map(pairs).reduce_by_key(lambda a, b: a + b)
        return sums.top(100, key=lambda pair: (pair[1], pair[0]))


def resumed_fold(task: BenchmarkTask) -> AnswerRows:
    """Only the second run is timed. The first is killed when it is 80% through its input."""
    script = f"from perf.cases.faults import *; print(fold({task!r}, checkpoint=True))"
    fatal = {"FATAL_BLOCK": str(round(0.8 * BLOCKS * task.scale))}
    first = subprocess.run([sys.executable, "-c", script], env=os.environ | fatal)
    assert first.returncode == -signal.SIGKILL
    with task.timed():
        return fold(task, checkpoint=True)


def die(record: object) -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def death(task: BenchmarkTask) -> AnswerRows:
    """The time from sending a warm worker a record that kills it until the error is raised."""
    import flowmr as fm

    fm.from_iterable([0]).count()
    with task.timed(), suppress(fm.WorkerError):
        return [fm.from_iterable([0]).map(die).collect()]
    return [["died"]]


def death_in_executor(task: BenchmarkTask) -> AnswerRows:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    with ProcessPoolExecutor(task.cores) as pool:
        pool.submit(int).result()
        with task.timed(), suppress(BrokenExecutor):
            return [[pool.submit(die, 0).result()]]
    return [["died"]]


def one_second(task: BenchmarkTask) -> AnswerRows:
    with task.timed():
        time.sleep(1)
    return [["died"]]


short_fold = partial(fold, fraction=1 / 6)
CASES = [
    Case(
        "checkpoint",
        "a keyed fold with a checkpoint",
        None,
        flowmr(partial(fold, checkpoint=True)),
        [Program("no checkpoint", fold, needs="flowmr", speed=1 / 1.05)],
    ),
    Case(
        "checkpoint-off",
        "a sixth of that fold, ready for a worker's death but with no checkpoint",
        None,
        flowmr(short_fold),
        [Program("no retries", short_fold, "flowmr", {"worker_retries": "0"}, speed=1 / 1.02)],
    ),
    Case(
        "checkpoint-resume",
        "the rest of that fold, after a kill at 80%",
        None,
        flowmr(resumed_fold),
        [Program("the whole fold", fold, needs="flowmr", speed=1 / 0.4)],
    ),
    Case(
        "death",
        "noticing that a worker was killed",
        None,
        flowmr(death, worker_retries="0"),
        [
            Program("one second", one_second, yardstick=True, speed=1),
            Program("executor", death_in_executor),
        ],
    ),
]
