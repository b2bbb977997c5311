"""Calls that wait, and windows over a log. perf/endless.py has latency, idling and memory."""

import asyncio
import random
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from perf.case import AnswerRows, BenchmarkTask, Case, Dataset, Program, flowmr

CALLS, SECONDS, CONCURRENCY = 20_000, 0.05, 500
LINES, KEYS, LINES_A_SECOND, WINDOW = 10_000_000, 1000, 1000, 60
FIRST_SECOND = 1_800_000_000
HOSTS = [f"host-{n}" for n in range(KEYS)]


async def call(n: int) -> int:
    await asyncio.sleep(SECONDS)
    return n


def calls(task: BenchmarkTask) -> range:
    return range(max(1, round(CALLS * task.scale / CONCURRENCY)) * CONCURRENCY)


def awaited(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    fm.from_iterable(range(CONCURRENCY)).map(call, concurrency=CONCURRENCY).collect()
    with task.timed():
        results = fm.from_iterable(calls(task)).map(call, concurrency=CONCURRENCY).collect()
    return [(n,) for n in results]


def ideal(task: BenchmarkTask) -> AnswerRows:
    """One sleep, as long as the calls would take with every slot always full."""
    with task.timed():
        time.sleep(len(calls(task)) * SECONDS / CONCURRENCY)
    return [(n,) for n in calls(task)]


def write_log(path: str, scale: float) -> None:
    rng = random.Random(0)
    with open(path, "w") as file:
        for second in range(max(1, round(LINES * scale / LINES_A_SECOND))):
            file.writelines(
                f"{FIRST_SECOND + second} {host} GET /items/{rng.getrandbits(16)} 200\n"
                for host in rng.choices(HOSTS, k=LINES_A_SECOND)
            )


def host_and_second(line: str) -> tuple[str, int]:
    second, host, _ = line.split(" ", 2)
    return host, int(second)


def counted(follows: bool, task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    lines = fm.follow(task.input, idle_timeout=0.001) if follows else fm.read_text(task.input)
    counts = lines.map(host_and_second).window(WINDOW, time=lambda second: second).count_by_key()
    return [(host, window.start, count) for (host, window), count in counts]


def bytewax(task: BenchmarkTask) -> AnswerRows:
    """A process for each core, each with its own hosts, so that Bytewax has nothing to exchange."""
    from multiprocessing import Pool

    with Pool(task.cores) as pool:
        partitions = pool.map(partial(bytewax_partition, task), range(task.cores))
    return [row for partition in partitions for row in partition]


def bytewax_partition(task: BenchmarkTask, partition: int) -> AnswerRows:
    """Large batches, one datetime for each second, no sorting, and a clock that never ticks."""
    import bytewax.operators as op
    from bytewax.connectors.files import FileSource
    from bytewax.dataflow import Dataflow
    from bytewax.operators.windowing import EventClock, TumblingWindower, fold_window
    from bytewax.testing import TestingSink, run_main

    def parse(lines: list[str]) -> list[tuple[str, int]]:
        return [pair for pair in map(host_and_second, lines) if pair[0] in mine]

    mine = set(HOSTS[partition :: task.cores])
    epoch, results = datetime.fromtimestamp(0, UTC), list[Any]()
    moment = lru_cache(256)(lambda second: datetime.fromtimestamp(second, UTC))
    clock = EventClock(moment, timedelta(0), now_getter=lambda: epoch, to_system_utc=lambda _: None)
    flow = Dataflow("counts")
    lines = op.input("lines", flow, FileSource(Path(task.input), batch_size=100_000))
    pairs = op.flat_map_batch("parse", lines, parse)
    windows = TumblingWindower(timedelta(seconds=WINDOW), epoch)
    counts = fold_window(
        "count", pairs, clock, windows, int, lambda n, _: n + 1, int.__add__, ordered=False
    )
    op.output("results", counts.down, TestingSink(results))
    run_main(flow)
    return [(host, number * WINDOW, count) for host, (number, count) in results]


def windows(name: str, kind: str, follows: bool) -> Case:
    return Case(
        name,
        f"counts by host and minute in a {kind} log of {KEYS:,} hosts",
        Dataset("host-log", write_log),
        flowmr(partial(counted, follows)),
        [Program("bytewax", bytewax, needs="bytewax", slow=True, speed=10)],
    )


CASES = [
    Case(
        "async-calls",
        f"{CALLS:,} sleeps of {SECONDS} s, {CONCURRENCY} at a time, on warm workers",
        None,
        flowmr(awaited),
        [Program("ideal", ideal, yardstick=True, speed=1 / 1.2)],
    ),
    windows("windows", "finished", follows=False),
    windows("windows-live", "followed", follows=True),
]
