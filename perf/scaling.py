"""What would cap a job's speed on a large machine, from CPU time: `python -m perf.scaling`.

For each job it prints the driver's share of the CPU time at 2 workers, and the total CPU time at
many workers over that at 2. The workers are warm, and there need not be a core for each.
"""

import argparse
import operator
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import flowmr as fm
from perf.case import Dataset
from perf.datasets import scaled, write_query, write_text
from perf.process import ROOT
from perf.store import InputStore, preload

ROWS, SHOPS = 20_000_000, 100_000
# Targets: the driver's share of the CPU time, and the growth of the total.
SHARE, SHARE_FOR_ONE_FILE, GROWTH = 0.03, 0.08, 2.0


def write_tables(directory: str, scale: float) -> None:
    """Sales, their 100,000 shops, a customer for every four, and as many lines of prose."""
    sales, shops, customers = (scaled(full, scale) for full in (ROWS, SHOPS, ROWS // 4))
    tables = {
        "sales": f"""
            SELECT i AS id, pick({shops}, i, 60) AS shop, pick({customers}, i, 61) AS customer,
                'item' || skewed(1e4, i, 62) AS item, pick(1e6, i, 63) / 100 AS amount
            FROM range({sales}) AS t(i)""",
        "shops": f"SELECT i AS id, 'shop' || i AS name FROM range({shops}) AS t(i)",
        "customers": f"SELECT i AS id, address(i) AS name FROM range({customers}) AS t(i)",
    }
    Path(directory).mkdir()
    for name, query in tables.items():
        write_query(f"{directory}/{name}.csv", query, "FORMAT csv")
    write_text(f"{directory}/prose.txt", scale * 0.58)


@dataclass(frozen=True)
class Paths:
    """The inputs as flows, and an empty directory for the output."""

    input: Path
    output: str

    def sales(self) -> fm.Flow[Any]:
        types = {"id": int, "shop": int, "customer": int, "amount": float}
        return fm.read_csv(self.input / "sales.csv", types=types)

    def lines(self, name: str = "sales.csv") -> fm.Flow[str]:
        return fm.read_text(self.input / name)

    def names(self, table: str) -> fm.Flow[tuple[int, str]]:
        rows = fm.read_csv(self.input / f"{table}.csv", types={"id": int})
        return rows.map(lambda row: (row["id"], row["name"]))


def count_words(paths: Paths) -> None:
    words = paths.lines("prose.txt").flat_map(lambda line: line.split(" "))
    words.map(lambda word: (word, 1)).reduce_by_key(lambda a, b: a + b).collect()


def shuffle(paths: Paths) -> None:
    amounts = paths.sales().map(lambda sale: (sale["customer"], sale["amount"]))
    amounts.reduce_by_key(operator.add).count()


def sort(paths: Paths, name: str = "") -> None:
    paths.sales().sort_by(lambda sale: sale["amount"]).write_csv(f"{paths.output}/sorted/{name}")


def join(paths: Paths, column: str) -> None:
    amounts = paths.sales().map(lambda sale: (sale[column], sale["amount"]))
    joined = amounts.join(paths.names(f"{column}s")).values()
    joined.map(lambda both: both[0] * len(both[1])).sum()


def cache(paths: Paths) -> None:
    sales = paths.sales().cache()
    sales.count()
    sales.map(lambda sale: sale["amount"]).sum()
    sales.map(lambda sale: sale["item"]).frequencies().count()


def use_twice(paths: Paths) -> None:
    sales = paths.sales().filter(lambda sale: sale["amount"] > 1)
    by_item = sales.map(lambda sale: (sale["item"], sale["amount"])).reduce_by_key(operator.add)
    by_item.join(sales.map(lambda sale: sale["item"]).frequencies()).count()


def write(paths: Paths, writer: str, name: str, **arguments: Any) -> None:
    records = paths.lines() if writer == "text" else paths.sales()
    getattr(records, f"write_{writer}")(f"{paths.output}/{name}", **arguments)


class Job(NamedTuple):
    run: Callable[[Paths], None]
    share: float | None = SHARE
    growth: float | None = None


JOBS = {
    "wordcount": Job(count_words, None, GROWTH),
    "shuffle": Job(shuffle, None, GROWTH),
    "sort": Job(sort, SHARE, GROWTH),
    "join-broadcast": Job(lambda paths: join(paths, "shop"), SHARE, GROWTH),
    "join-shuffle": Job(lambda paths: join(paths, "customer"), SHARE, GROWTH),
    "cache": Job(cache),
    "used-twice": Job(use_twice),
    "write-text": Job(lambda paths: write(paths, "text", "parts/")),
    "write-csv": Job(lambda paths: write(paths, "csv", "parts/")),
    "write-jsonl": Job(lambda paths: write(paths, "jsonl", "parts/")),
    "write-parquet": Job(lambda paths: write(paths, "parquet", "parts/")),
    "partitions": Job(lambda paths: write(paths, "csv", "parts/", partition_by="shop")),
    "one-text": Job(lambda paths: write(paths, "text", "one.txt"), SHARE_FOR_ONE_FILE),
    "one-csv": Job(lambda paths: write(paths, "csv", "one.csv"), SHARE_FOR_ONE_FILE),
    "one-jsonl": Job(lambda paths: write(paths, "jsonl", "one.jsonl"), SHARE_FOR_ONE_FILE),
    "one-parquet": Job(lambda paths: write(paths, "parquet", "one.parquet"), SHARE_FOR_ONE_FILE),
    "one-sorted": Job(lambda paths: sort(paths, "one.csv"), SHARE_FOR_ONE_FILE),
}


class CpuTime(NamedTuple):
    """In seconds. The driver's is that of all the threads in this process."""

    driver: float
    total: float


def read_workers_time() -> float:
    return sum(sum(child.cpu_times()[:4]) for child in psutil.Process().children(recursive=True))


def time_job(job: Job, paths: Paths) -> CpuTime:
    workers_before, driver_before = read_workers_time(), time.process_time()
    job.run(paths)
    driver = time.process_time() - driver_before
    return CpuTime(driver, driver + read_workers_time() - workers_before)


def measure(job: Job, data: Path, workers: int, runs: int) -> CpuTime:
    """The run with the median total, after one that warms the workers."""
    times = []
    for _ in range(1 + runs):
        output = tempfile.mkdtemp(dir=data.parent)
        try:
            with fm.options(parallelism=workers):
                times.append(time_job(job, Paths(data, output)))
        finally:
            shutil.rmtree(output)
    return sorted(times[1:], key=lambda each: each.total)[runs // 2]


def report(figure: str, value: float, limit: float | None, form: str) -> bool:
    """Print one figure, and give whether it misses its target."""
    missed = limit is not None and value >= limit
    target = f" [under {form.format(limit)}: {'MISSED' if missed else 'met'}]" if limit else ""
    print(f"  {figure}: {form.format(value)}{target}", flush=True)
    return missed


def main() -> int:
    parser = argparse.ArgumentParser("python -m perf.scaling", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"names or patterns, of: {', '.join(JOBS)}")
    add("--workers", type=int, default=64, help="the many (default: 64); 2 leaves that figure out")
    add("--scale", type=float, default=1, help=f"the inputs' size as a share of {ROWS:,} rows")
    add("--runs", type=int, default=3, help="of each job; the median counts (default: 3)")
    add("--data", type=Path, default=ROOT / "build/perf", metavar="DIR", help="keeps the inputs")
    args = parser.parse_args()
    names = [name for name in JOBS if any(fnmatchcase(name, each) for each in args.jobs or "*")]
    if not names:
        parser.error("no job has such a name")
    args.data.mkdir(parents=True, exist_ok=True)
    data = InputStore(args.data, args.scale, {}).path(Dataset("sales", write_tables))
    preload(data)
    missed = False
    for name in names:
        job = JOBS[name]
        few = measure(job, data, 2, args.runs)
        print(f"{name}: {few.total:.2f} s of CPU at 2 workers")
        missed |= report("the driver's share", few.driver / few.total, job.share, "{:.1%}")
        if args.workers != 2:
            many = measure(job, data, args.workers, args.runs)
            growth = many.total / few.total
            missed |= report(f"CPU at {args.workers} over 2", growth, job.growth, "{:.2f}x")
    return missed


if __name__ == "__main__":
    sys.exit(main())
