"""Bounded jobs of every kind, each in a directory of its own.

    bounded_jobs.py cut       runs each whole, and then again until an epoch has saved part of it
    bounded_jobs.py resume    goes on from those checkpoints

Each prints what the jobs gave. Every job has a `gate`, where it is cut short.
"""

# ruff: noqa: E402

import os
import time

# Epochs come by the clock, a second apart at least. A gate moves the clock on instead of sleeping,
# which works because the jobs that are cut short run inline. This must precede flowmr's import.
real_clock = time.monotonic
time.monotonic = lambda: real_clock() + int(os.environ.get("SECONDS_SKIPPED", "0"))

import asyncio
import csv
import dataclasses
import enum
import gzip
import json
import operator
import pickle
import sqlite3
import sys
import traceback
from collections import Counter, namedtuple
from contextlib import chdir, closing, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import flowmr as fm

RECORDS, KEYS = 400, 150
# A job is cut short once an epoch has saved this many of its gate's calls.
SAVED_CALLS = 20
INPUT = os.path.abspath("input")


class CutShort(Exception):
    pass


def watch(record):
    """Counts a call twice: in a counter, which epochs save, and in a file, which they do not."""
    fm.increment(f"calls under the {os.environ['INSTALL']}")
    with open(f"calls-{os.environ['INSTALL']}", "a") as file:
        file.write(".")
    return record


def gate(record):
    if os.environ.get("CUTTING"):
        if saved_counters().get("gate", 0) >= SAVED_CALLS:
            raise CutShort
        os.environ["SECONDS_SKIPPED"] = str(int(os.environ.get("SECONDS_SKIPPED", "0")) + 1)
    fm.increment("gate")
    return watch(record)


def saved_counters():
    if not os.path.exists("progress/manifest"):
        return {}
    with open("progress/manifest", "rb") as file:
        return pickle.loads(file.read().split(b"\n", 2)[2])["tally"]["counters"]


@dataclasses.dataclass(frozen=True, order=True)
class Account:
    number: int
    branch: str


Sale = namedtuple("Sale", "item price")


class Colour(enum.Enum):
    RED, GREEN, BLUE = range(3)


class Totals(fm.Job):
    async def reduce(self, inbox, out):
        totals = Counter()
        async for key, value in inbox:
            totals[key] += value
        await out.send_all(totals.items())


def connect_input():
    return sqlite3.connect(f"{INPUT}/rows.db")


def connect_output():
    connection = sqlite3.connect("out.db")
    connection.execute("CREATE TABLE IF NOT EXISTS t (n, name, part)")
    return connection


def numbers(count=RECORDS):
    return fm.from_iterable(range(count))


def pair(n):
    return n % KEYS, n


def pairs(flow):
    return flow.map(pair)


def row(n):
    return {"n": n, "name": f"name {n}", "part": n % 3}


def make_input():
    os.makedirs(f"{INPUT}/files")
    rows = [row(n) for n in range(RECORDS)]
    with chdir(INPUT):
        Path("lines.txt").write_text("".join(f"line {n}\n" for n in range(RECORDS)))
        Path("rows.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in rows))
        cells = (f"{n},{n}.5,{date(2024, 1, 1) + timedelta(n)}\n" for n in range(RECORDS))
        Path("rows.csv").write_text("n,price,day\n" + "".join(cells))
        for n in range(RECORDS):
            Path(f"files/{n}.txt").write_text(f"file {n}\n" * 4)
        pq.write_table(pa.Table.from_pylist(rows), "rows.parquet", row_group_size=5)
        with closing(connect_input()) as connection, connection:
            connection.execute("CREATE TABLE t (n, name, part)")
            connection.executemany("INSERT INTO t VALUES (:n, :name, :part)", rows)


def in_order(flow):
    return list(map(repr, flow.collect()))


def any_order(flow):
    return sorted(in_order(flow))


def written(name):
    """The lines or rows in each directory of the output, read without flowmr."""
    found = {}
    for path in sorted(Path(name).rglob("*")) if os.path.isdir(name) else [Path(name)]:
        if path.is_dir() or path.name.startswith("_"):
            continue
        if path.suffix == ".parquet":
            records = pq.ParquetFile(path).read().to_pylist()
        else:
            with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
                records = list(csv.DictReader(file) if ".csv" in path.suffixes else file)
        found.setdefault(str(path.parent), []).extend(records)
    return found


def load_table(flow):
    count = flow.map(row).write_database(connect_output, "t")
    with closing(connect_output()) as connection:
        return count, connection.execute("SELECT * FROM t").fetchall()


def with_resource(flow):
    offset = fm.resource(lambda: 7)
    return flow.map(lambda n: n + offset.get())


def with_captured_values(flow):
    first, policy, count = fm.Window(0, 100), fm.dead_letter("unused"), fm.increment

    def place(n):
        count("placed", bool(policy))
        return (first if n < first.end else fm.Window(n, n + 1)), n

    return flow.map(place).reduce_by_key(operator.add)


def used_twice(flow):
    shared = pairs(flow)
    return shared.count_by_key().join(shared.reduce_by_key(max))


async def double(n):
    await asyncio.sleep(0)
    return 2 * n


# Each is read in order, apart from the partitioned query.
SOURCES = {
    "range": numbers,
    "list": lambda: fm.from_iterable([Sale(f"item {n}", n) for n in range(RECORDS)]),
    "iterator": lambda: fm.from_iterable(row(n) for n in range(RECORDS)),
    "text": lambda: fm.read_text(f"{INPUT}/lines.txt"),
    "text files": lambda: fm.read_text(f"{INPUT}/files/*.txt", with_path=True),
    "csv": lambda: fm.read_csv(
        f"{INPUT}/rows.csv", types={"n": int, "price": Decimal, "day": date.fromisoformat}
    ),
    "jsonl": lambda: fm.read_jsonl(f"{INPUT}/rows.jsonl"),
    "files": lambda: fm.read_files(f"{INPUT}/files"),
    "parquet": lambda: fm.read_parquet(f"{INPUT}/rows.parquet", columns=["n", "name"]),
    "arrow": lambda: fm.from_arrow(pa.Table.from_pylist([row(n) for n in range(RECORDS)])),
    "database": lambda: fm.read_database(connect_input, "SELECT * FROM t WHERE n > ?", params=[3]),
    "sql": lambda: fm.sql("FROM t ORDER BY n", {"t": fm.read_parquet(f"{INPUT}/rows.parquet")}),
}

ORDERED_VERBS = {
    "map": lambda f: f.map(lambda n: n * 2).map(operator.neg),
    "async map": lambda f: f.map(double, concurrency=2),
    "flat_map, filter": lambda f: f.flat_map(lambda n: [n, -n]).filter(lambda n: n % 3),
    "map_batches": lambda f: f.map_batches(lambda batch: [n + 1 for n in batch], size=4),
    "sample": lambda f: f.sample(0.7, seed=3),
    "sample by key": lambda f: f.sample(0.7, seed=3, key=str),
    "pairs": lambda f: f.key_by(str).map_values(hex).values().key_by(len).keys(),
    "skip": lambda f: f.map(lambda n: n // (n % 5), on_error="skip"),
    "dead_letter": lambda f: f.map(lambda n: n // (n % 5), on_error=fm.dead_letter("dead.jsonl")),
    "resource": with_resource,
    "sort_by": lambda f: f.sort_by(lambda n: n % 7, reverse=True),
    "sort dataclasses": lambda f: f.map(lambda n: Account(n % 9, str(n))).sort_by(),
    "limit": lambda f: f.limit(RECORDS + 1),
    "union": lambda f: numbers(5).map(watch).union(f, numbers(7)),
    "cache": lambda f: f.cache(),
    "sql": lambda f: fm.sql("SELECT n, part FROM t ORDER BY n DESC", {"t": f.map(row)}),
    "pipe": lambda f: f.pipe(["cat"]),
}

UNORDERED_VERBS = {
    "reduce_by_key, operator": lambda f: pairs(f).reduce_by_key(operator.add),
    "reduce_by_key, lambda": lambda f: pairs(f).reduce_by_key(lambda a, b: a + b),
    "reduce_by_key, sets": lambda f: (
        pairs(f).map_values(lambda n: {n}).reduce_by_key(operator.or_).map_values(sorted)
    ),
    "aggregate_by_key": lambda f: pairs(f).aggregate_by_key(
        lambda: (0, 0), lambda a, n: (a[0] + n, a[1] + 1), lambda a, b: (a[0] + b[0], a[1] + b[1])
    ),
    "count_by_key": lambda f: pairs(f).count_by_key(),
    "frequencies": lambda f: f.map(lambda n: f"word {n % KEYS}").frequencies(),
    "distinct": lambda f: f.map(lambda n: {"n": n % KEYS}).distinct(),
    "distinct by key": lambda f: f.distinct(lambda n: n % KEYS),
    "group_by_key": lambda f: pairs(f).group_by_key().map_values(sorted),
    "cogroup": lambda f: (
        pairs(f).cogroup(pairs(numbers(90))).map_values(lambda both: [*map(sorted, both)])
    ),
    "map_groups": lambda f: pairs(f).map_groups(lambda k, v: [(k, list(v))], sort_by=operator.neg),
    "map_with_state": lambda f: pairs(f).map_with_state(lambda s, n: ((s or 0) + n,) * 2),
    "window": lambda f: f.key_by(lambda n: n % 2).window(8, time=abs, every=4).count_by_key(),
    "window of datetimes": lambda f: (
        f.key_by(bool)
        .window(timedelta(seconds=3), time=lambda n: datetime.fromtimestamp(n, UTC))
        .reduce_by_key(max)
    ),
    "broadcast join": lambda f: pairs(f).join(pairs(numbers(90)), how="left"),
    "broadcast side": lambda f: pairs(numbers(3 * RECORDS)).join(pairs(f), how="semi"),
    "shuffled join": lambda f: pairs(f).join(pairs(numbers(90)), how="outer"),
    "shuffled join, right side": lambda f: pairs(numbers(90)).join(pairs(f), how="outer"),
    "dataclass keys": lambda f: (
        f.map(lambda n: (Account(n % KEYS, "north"), Sale("tea", n)))
        .reduce_by_key(lambda a, b: Sale(a.item, a.price + b.price))
        .filter(lambda p: isinstance(p[0], Account) and isinstance(p[1], Sale))
    ),
    "namedtuple and Enum keys": lambda f: f.map(
        lambda n: Sale(Colour(n % 3), n % KEYS)
    ).frequencies(),
    "mixed keys": lambda f: f.map(
        lambda n: [None, n % 100 / 8, b"%d" % (n % 100), (n % 100, "a")][n % 4]
    ).frequencies(),
    "two shuffles": lambda f: (
        pairs(f).reduce_by_key(max).map(lambda p: (p[1] // 2, p[0])).reduce_by_key(min)
    ),
    "captured values": with_captured_values,
    "used twice": used_twice,
    "Job": lambda f: pairs(f).through(Totals()),
}

# No epoch comes while these take their input.
CUT_ONLY_AFTER = {"pipe", "Job"}
# Epochs begin at the source, which may have ended by the time that these pass records on.
CUT_ONLY_BEFORE = {"sample", "cache"}

ACTIONS = {
    "count": lambda f: f.count(),
    "sum": lambda f: f.sum(),
    "reduce": lambda f: f.reduce(lambda a, b: a + b),
    "top": lambda f: f.top(5, key=lambda n: -n),
    "take": lambda f: f.take(RECORDS + 1),
    "aio.collect": lambda f: asyncio.run(f.aio.collect()),
    "to_arrow": lambda f: f.map(row).to_arrow().to_pylist(),
    "write_database": load_table,
}

WRITERS = {
    "write_text": ["out.txt", "out/", "out.txt.gz"],
    "write_jsonl": ["out.jsonl", "out/"],
    "write_csv": ["out.csv", "out/"],
    "write_parquet": ["out.parquet", "out/"],
}


def write(flow, writer, path, **arguments):
    records = flow.map(lambda n: {"line": f"line {n}", "part": n % 3})
    return getattr(records, writer)(path, **arguments), written(path)


def jobs():
    """Each job's name, and a function that runs it."""
    for name, source in SOURCES.items():
        yield f"source {name}", lambda source=source: in_order(source().map(gate))
    ranges = fm.read_database(connect_input, "SELECT * FROM t", partition_by="n")
    yield "source partitioned database", lambda: any_order(ranges.map(gate))
    for verbs, action in (ORDERED_VERBS, in_order), (UNORDERED_VERBS, any_order):
        for name, verb in verbs.items():
            if name not in CUT_ONLY_AFTER:
                yield f"before {name}", lambda v=verb, a=action: a(v(numbers().map(gate)))
            if name not in CUT_ONLY_BEFORE:
                yield f"after {name}", lambda v=verb, a=action: a(v(numbers().map(watch)).map(gate))
    for name, action in ACTIONS.items():
        yield name, lambda action=action: action(numbers().map(gate))
    for writer, paths in WRITERS.items():
        for path, columns in [*((path, None) for path in paths), ("out/", "part")]:
            name = f"{writer} to {path.replace('/', ' directory')}, partition_by={columns}"
            yield (
                name,
                lambda w=writer, p=path, c=columns: write(
                    numbers().map(gate), w, p, partition_by=c
                ),
            )


def outcome_of(job):
    try:
        result = job()
    except Exception:
        return {"error": traceback.format_exc()}
    stats, letters, calls = (
        fm.last_run(),
        Path("dead.jsonl"),
        Path(f"calls-{os.environ['INSTALL']}"),
    )
    return {
        "result": result,
        "counters": stats.counters,
        "skipped": stats.skipped,
        "dead letters": sorted(letters.read_text().splitlines()) if letters.exists() else None,
        "calls": len(calls.read_text()) if calls.exists() else 0,
    }


def cut_short(job):
    """Gives the counters that the last epoch saved."""
    os.environ["CUTTING"] = "yes"
    with fm.options(checkpoint="progress", chunk_size=256, mappers=1), suppress(fm.StepError):
        job()
    del os.environ["CUTTING"]
    return saved_counters()


def main(command):
    outcomes = {}
    if command == "cut":
        make_input()
    for name, job in jobs():
        if command == "cut":
            os.makedirs(f"whole/{name}")
            os.makedirs(f"cut/{name}")
            with fm.options(engine="inline", reducers=3):
                with chdir(f"whole/{name}"):
                    outcomes[name] = outcome_of(job)
                with chdir(f"cut/{name}"):
                    outcomes[name]["saved"] = cut_short(job)
        else:
            with chdir(f"cut/{name}"), fm.options(checkpoint="progress"):
                outcomes[name] = outcome_of(job) | {"left": os.listdir("progress")}
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(sys.argv[1])
