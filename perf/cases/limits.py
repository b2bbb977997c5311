"""Jobs whose records are large, wide or shared, and plans that are long, with memory="256MB".

Each must stay within that, 150 MB for the processes themselves and a few of its records. A tenth of
the job must take at least a thirteenth of its time.
"""

import json
import operator
import time
from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from perf.case import MB, AnswerRows, BenchmarkTask, Case, Dataset, Program, flowmr

Job = Callable[[BenchmarkTask], AnswerRows | None]
_FEW_RECORDS = 8


def write_wide_rows(keys: int, path: str, scale: float) -> None:
    """157 MB of JSON Lines."""
    fields = json.dumps({f"key{n}": n * 7919 % 1000 for n in range(keys - 1)})[1:]
    with open(path, "w") as file:
        for row in range(max(1, round(157e6 * scale / len(fields)))):
            file.write(f'{{"id": {row * 7919 % 100_003}, {fields}\n')


def write_long_lines(path: str, scale: float) -> None:
    """50 lines of 10 MB."""
    with open(path, "w") as file:
        for line in range(max(1, round(50 * scale))):
            file.write(f"{line * 37 % 50:02}" * (5 * MB) + "\n")


def write_count(full: int, path: str, scale: float) -> None:
    with open(path, "w") as file:
        file.write(str(max(1, round(full * scale))))


def count_of(full: int) -> Dataset:
    """For a job that makes its own records: only how many."""
    return Dataset(f"count-{full}", partial(write_count, full))


def read_count(task: BenchmarkTask) -> int:
    with open(task.input) as file:
        return int(file.read())


def numbers(task: BenchmarkTask) -> Any:
    import flowmr as fm

    return fm.from_iterable(range(read_count(task)))


def arrays(task: BenchmarkTask, keys: int) -> Any:
    """Pairs of a key and an array of 1 MB."""
    import numpy as np

    return numbers(task).map(lambda n: (n % keys, np.full(MB // 8, n)))


def sort_rows(task: BenchmarkTask) -> None:
    import flowmr as fm

    fm.read_jsonl(task.input).sort_by(lambda row: row["id"]).write_jsonl(task.output)


def sort_lines(task: BenchmarkTask) -> None:
    import flowmr as fm

    fm.read_text(task.input).sort_by().write_text(task.output)


def reduce_arrays(task: BenchmarkTask) -> Any:
    totals = arrays(task, 50).reduce_by_key(operator.add)
    return totals.map_values(lambda total: int(total[0])).collect()


def group_arrays(task: BenchmarkTask) -> Any:
    return arrays(task, 50).map_groups(lambda key, values: [(key, int(sum(values)[0]))]).collect()


def join_arrays(task: BenchmarkTask) -> AnswerRows:
    return [[arrays(task, 10_000).join(arrays(task, 10_000)).count()]]


def distinct_arrays(task: BenchmarkTask) -> AnswerRows:
    return [[arrays(task, 10_000).distinct(key=lambda pair: pair[0]).count()]]


def pad_lines(task: BenchmarkTask) -> AnswerRows:
    pad = "x" * 100_000
    return [[numbers(task).map(str).map(lambda line: len(line + pad)).sum()]]


def share_list(task: BenchmarkTask) -> AnswerRows:
    items = list(range(100_000))
    records = numbers(task).map(lambda n: (n, items))
    return [[records.map(lambda record: record[0] + len(record[1])).sum()]]


def chain_maps(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    flow = fm.from_iterable(range(100))
    for _ in range(read_count(task)):
        flow = flow.map(lambda n: n + 1)
    return [[flow.sum()]]


@dataclass(frozen=True)
class Key:
    number: int
    name: str


def count_dataclasses(task: BenchmarkTask) -> AnswerRows:
    return [[numbers(task).map(lambda n: Key(n, "name")).frequencies().count()]]


def send_namedtuples(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm

    # No module has this class, so each split carries it, as it would a script's.
    Point = namedtuple("Point", "x y")
    points = [Point(n, n) for n in range(read_count(task))]
    return [[fm.from_iterable(points).map(lambda point: point.x).sum()]]


def run_twelve_flows(threads: int, task: BenchmarkTask) -> AnswerRows:
    from concurrent.futures import ThreadPoolExecutor

    def wait(n: int) -> int:
        """Makes the actions overlap, and keeps them in Python, on the workers."""
        time.sleep(0.01)
        return n

    def run(_: int) -> list[int]:
        return [numbers(task).map(wait).sum()]

    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(run, range(12)))


def case(
    name: str,
    title: str,
    dataset: Dataset,
    job: Job,
    *peers: Program,
    record: int = 0,
    **options: str,
) -> Case:
    """Each of `peers` has the options in which it differs. `record` is a large record's size."""
    subject = flowmr(job, engine="local", parallelism="2", memory="256MB", **options)
    others = [
        replace(subject, name="a tenth of the job", fraction=0.1, speed=1 / 13),
        *(replace(peer, options={**subject.options, **peer.options}) for peer in peers),
    ]
    limit = (256 + 150) * MB + _FEW_RECORDS * record
    is_exact = job in (sort_rows, sort_lines)
    return Case(f"limits-{name}", title, dataset, subject, others, is_exact, limit)


def variant(job: Job, **options: str) -> Program:
    """The job under other options, which may be at most twice as fast."""
    name = ", ".join(f"{option}={value}" for option, value in options.items())
    return replace(flowmr(job, **options), name=name, speed=1 / 2)


def wide_case(keys: int) -> Case:
    rows = Dataset(f"rows-of-{keys}", partial(write_wide_rows, keys))
    return case(f"keys-{keys}", f"sort JSON Lines of {keys:,} keys a row", rows, sort_rows)


LONG_LINES, ARRAYS = Dataset("long-lines", write_long_lines), count_of(3000)
IN_THREADS = flowmr(partial(run_twelve_flows, 12), parallelism="2")
CASES = [
    wide_case(5000),
    wide_case(200),
    case("lines", "sort lines of 10 MB into one file", LONG_LINES, sort_lines, record=10 * MB),
    case("reduce", "reduce_by_key of 1 MB arrays", ARRAYS, reduce_arrays, record=MB),
    case("groups", "map_groups of 1 MB arrays", ARRAYS, group_arrays, record=MB),
    case("distinct", "distinct of 1 MB arrays", ARRAYS, distinct_arrays, record=MB),
    case("join", "join of 1 MB arrays", ARRAYS.part(0.5), join_arrays, record=MB),
    case(
        "pad",
        "len(line + a constant of 100 KB)",
        count_of(500_000),
        pad_lines,
        variant(pad_lines, native="no"),
    ),
    case(
        "shared",
        "records that share a list of 100,000",
        count_of(20_000),
        share_list,
        variant(share_list, native="no"),
    ),
    case("chain", "a chain of 2,000 maps", count_of(2000), chain_maps),
    case(
        "dataclasses",
        "frequencies of a million dataclass keys",
        count_of(1_000_000),
        count_dataclasses,
    ),
    case(
        "namedtuples",
        'namedtuples at chunk_size="4KB"',
        ARRAYS,
        send_namedtuples,
        variant(send_namedtuples, chunk_size="16KB"),
        chunk_size="4KB",
    ),
    Case(
        "limits-threads",
        "twelve threads that each run a flow of ten records",
        count_of(10),
        IN_THREADS,
        [
            replace(
                IN_THREADS, name="in turn", run=partial(run_twelve_flows, 1), speed=1, memory=1.5
            )
        ],
        memory_limit=150 * MB,
    ),
]
