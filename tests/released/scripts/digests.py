"""Prints the `job` and `inputs` digests of many actions, and the plans of their flows.

The actions share a checkpoint directory, so the last one's manifest lists the rest under `after`.
Both installs run this in one directory, where the first leaves the input for the second.
"""

# The expressions in FLOWS and ACTIONS use the imports.
# ruff: noqa: F401

import dataclasses
import enum
import functools
import gzip
import json
import math
import operator
import os
import re
import sqlite3
from collections import Counter, OrderedDict, defaultdict, namedtuple
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import flowmr as fm

ROWS = [{"n": n, "part": n % 2} for n in range(4)]


@dataclasses.dataclass(frozen=True)
class Account:
    number: int

    @property
    def branch(self):
        return self.number % 2

    @classmethod
    def of(cls, number):
        return cls(number)


Sale = namedtuple("Sale", "item price")


class Colour(enum.Enum):
    RED, GREEN = range(2)


class Scaled(fm.Job):
    def __init__(self, factor):
        self.factor = factor

    async def map(self, inbox: fm.Inbox[tuple], out: fm.Outbox[tuple]):
        async for key, value in inbox:
            await out.send((key, value * self.factor))


class Rejected(fm.StepError):
    pass


def connect():
    return sqlite3.connect("rows.db")


async def echo(record):
    return record


def make_input():
    os.mkdir("input")
    Path("input/a.txt").write_text("1\n2\n")
    Path("input/b.txt").write_text("3\n")
    Path("input/c.txt.gz").write_bytes(gzip.compress(b"4\n"))
    Path("rows.csv").write_text("n,part\n1,0\n2,1\n")
    Path("rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in ROWS))
    pq.write_table(pa.Table.from_pylist(ROWS), "rows.parquet")
    pq.write_to_dataset(pa.Table.from_pylist(ROWS), "dataset", partition_cols=["part"])
    with closing(connect()) as connection, connection:
        connection.execute("CREATE TABLE t (n, part)")
        connection.execute("CREATE TABLE copy (n, part)")
        connection.executemany("INSERT INTO t VALUES (:n, :part)", ROWS)


def capturing(value):
    return lambda record: (value, record)[1]


def numbers():
    return fm.from_iterable(range(4))


def pairs():
    return fm.from_iterable([(n % 2, n) for n in range(4)])


def live_pairs():
    return fm.from_iterable((n % 2, n) for n in range(4))


def rows():
    return fm.from_iterable(ROWS)


def twice(flow, combine):
    return combine(flow, flow)


def filled(cache):
    with fm.options(checkpoint="filling"):
        cache.count()
    return cache


def chain(flow, verb, length):
    for _ in range(length):
        flow = verb(flow)
    return flow


def stats():
    """With fixed figures, since a run's own differ each time."""
    with fm.options(checkpoint=None):
        numbers().count()
    return dataclasses.replace(fm.last_run(), seconds=1, stages=[], functions={})


RELEASED_NAMES = """
    ConfigError Flow FlowError Inbox InputError Job Outbox OutputError PlanError Stats StepError
    Window WorkerError configure dead_letter follow from_arrow from_iterable increment last_run
    options read_csv read_database read_files read_jsonl read_parquet read_text resource sql
"""

# Each line is an expression, which also names its case.
FLOWS = """
fm.read_text("input/a.txt")
fm.read_text(Path("input/a.txt"))
fm.read_text(os.path.abspath("input/a.txt"))
fm.read_text("input")
fm.read_text("input/*.txt")
fm.read_text(["input/b.txt", "input/c.txt.gz"])
fm.read_text(f"file://{os.getcwd()}/input/a.txt")
fm.read_text("input/a.txt", encoding="latin-1")
fm.read_text("input/a.txt", encoding="utf-8-sig", errors="strict", with_path=False)
fm.read_text("input/a.txt", errors="replace", with_path=True)
fm.read_csv("rows.csv")
fm.read_csv("rows.csv", types={"n": int, "part": float})
fm.read_csv("rows.csv", types={"part": float, "n": int})
fm.read_csv("rows.csv", types={"n": Decimal, "part": lambda cell: cell * 2})
fm.read_csv("rows.csv", types={"n": Account.of, "part": functools.partial(int, base=16)})
fm.read_csv("rows.csv", types={"n": date.fromisoformat}, on_error="skip")
fm.read_csv("rows.csv", names=["a", "b"], skip_rows=1)
fm.read_csv("rows.csv", names=("a", "b"))
fm.read_csv("rows.csv", delimiter=",", quote=None, comment="#")
fm.read_csv("rows.csv", quote="'", encoding="latin-1")
fm.read_csv("rows.csv", types={"n": float}, decimal=",", thousands=".")
fm.read_csv("rows.csv", on_error=fm.dead_letter("dead.jsonl"))
fm.read_csv("rows.csv").map(lambda row: row["n"])
fm.read_jsonl("rows.jsonl")
fm.read_jsonl("rows.jsonl", encoding="utf-8", on_error="skip")
fm.read_jsonl("rows.jsonl", on_error=fm.dead_letter(Path("dead.jsonl")))
fm.read_files("input")
fm.read_files(["input/a.txt", Path("input/b.txt")])
fm.read_parquet("rows.parquet")
fm.read_parquet("rows.parquet", columns=["n"])
fm.read_parquet("dataset").filter(lambda row: row["part"] == 1)
fm.from_arrow(pa.Table.from_pylist(ROWS))
fm.from_arrow(pa.RecordBatch.from_pylist(ROWS))
fm.from_arrow(pa.Table.from_pylist(ROWS).to_reader())
fm.from_iterable([])
fm.from_iterable(range(1, 9, 2))
fm.from_iterable("abc")
fm.from_iterable((1.5, None, True, b"a", "é", 2**70, math.nan))
fm.from_iterable({1, 2})
fm.from_iterable({"a": 1}.items())
fm.from_iterable([{"a": [1, {2}]}, date(2024, 1, 1), Decimal("1.5")])
fm.from_iterable([Account(1), Sale("tea", 2), Colour.RED])
fm.from_iterable([fm.Window(0, 1), ("a", fm.Window(1, 2))])
fm.from_iterable([fm.InputError("a", "b", 1), fm.dead_letter("dead.jsonl")])
fm.from_iterable(np.arange(3))
fm.from_iterable(iter([1, 2]))
fm.follow("input/a.txt").limit(1)
fm.follow(["input/a.txt", "input/b.txt"], idle_timeout=0.01).limit(9)
fm.follow("input/*.txt", start="end", idle_timeout=0.01, encoding="ascii", errors="ignore").limit(9)
fm.read_database(connect, "SELECT * FROM t")
fm.read_database(lambda: sqlite3.connect("rows.db"), "SELECT * FROM t WHERE n > ?", params=[1])
fm.read_database(functools.partial(connect), "SELECT * FROM t WHERE n > :n", params={"n": 1})
fm.read_database(connect, "SELECT * FROM t", partition_by="n")
fm.sql("SELECT 1 AS n", {})
fm.sql("FROM t WHERE n > ?", {"t": rows()}, params=[1])
fm.sql("FROM t WHERE n > $n ORDER BY n", {"t": fm.read_parquet("rows.parquet")}, params={"n": 1})
fm.sql("SELECT b.n FROM b, a", {"b": rows(), "a": fm.read_csv("rows.csv")})
numbers().map(lambda n: n + 1)
numbers().map(str)
numbers().map(operator.neg)
numbers().map(math.sqrt)
numbers().map(json.dumps)
numbers().map(np.square)
numbers().map("{}".format)
numbers().map(functools.partial(operator.add, 1))
numbers().map(Account).map(operator.attrgetter("branch"))
numbers().map(lambda n: Sale(Colour(n % 2), Account.of(n)))
numbers().map(lambda n: fm.Window(n, n + 1))
numbers().map(functools.partial(fm.Window, 0))
numbers().map(str).filter(fm.increment)
numbers().map(lambda n: fm.increment("seen", n))
numbers().map(echo)
numbers().map(echo, concurrency=3)
numbers().map(abs, rate=10_000)
numbers().map(abs, on_error="raise")
numbers().map(abs, on_error="skip", concurrency=2, rate=10_000.5)
numbers().map(abs, on_error=fm.dead_letter("dead.jsonl"))
numbers().flat_map(range)
numbers().flat_map(range, on_error="skip", concurrency=2, rate=10_000)
numbers().filter(bool)
numbers().filter(echo, on_error=fm.dead_letter("dead.jsonl"), concurrency=2, rate=10_000)
numbers().map_batches(list)
numbers().map_batches(list, size=2, concurrency=2)
rows().map_batches(lambda batch: batch, format="arrow")
numbers().sample(0.5, seed=1)
numbers().sample(1, seed=2, key=str)
numbers().frequencies().sample(0.5, seed=1)
numbers().key_by(str)
pairs().map_values(str)
pairs().keys()
pairs().values()
pairs().map(operator.itemgetter(1))
pairs().reduce_by_key(operator.add)
pairs().reduce_by_key(max)
pairs().reduce_by_key(lambda a, b: a * b)
pairs().aggregate_by_key(int, operator.add, operator.add)
pairs().aggregate_by_key(set, lambda seen, n: seen | {n}, set.union)
pairs().count_by_key()
numbers().frequencies()
numbers().distinct()
numbers().distinct(bool)
pairs().group_by_key()
pairs().cogroup(pairs())
pairs().map_groups(lambda key, values: values)
pairs().map_groups(lambda key, values: values, sort_by=operator.neg)
pairs().join(pairs())
pairs().join(pairs(), how="inner")
pairs().join(pairs(), how="left")
pairs().join(pairs(), how="right")
pairs().join(pairs(), how="outer")
pairs().join(pairs(), how="semi")
pairs().join(pairs(), how="anti")
twice(pairs(), fm.Flow.join)
twice(pairs().group_by_key(), fm.Flow.cogroup)
twice(numbers().map(str), fm.Flow.union)
numbers().sort_by()
numbers().sort_by(reverse=True)
numbers().sort_by(operator.neg).limit(2)
numbers().limit(0)
numbers().limit(2)
numbers().union()
numbers().union(pairs(), rows())
numbers().union(pairs()).union(rows())
chain(numbers(), lambda flow: flow.union(numbers()), 105)
chain(numbers(), lambda flow: flow.map(abs), 105)
numbers().cache()
filled(numbers().map(str).cache()).map(len)
pairs().window(2, time=abs)
pairs().window(2.5, time=abs, every=0.5, lateness=1).count_by_key()
pairs().window(timedelta(days=1), time=lambda n: datetime.fromtimestamp(n, UTC)).group_by_key()
pairs().window(timedelta(2), time=datetime.fromtimestamp, every=timedelta(1), lateness=timedelta(1))
live_pairs().window(2, time=abs, idle=5).count_by_key()
live_pairs().window(2, time=abs).reduce_by_key(max).keys().distinct()
live_pairs().window(2, time=abs).map_groups(lambda key, values: values, sort_by=abs)
live_pairs().window(2, time=abs).join(live_pairs().window(2, time=abs), how="left")
live_pairs().window(2, time=abs).cogroup(live_pairs().window(2, time=abs))
pairs().map_with_state(lambda state, n: (n, state))
live_pairs().map_with_state(lambda state, n: (n, state))
numbers().pipe(["cat"])
numbers().pipe(("cat", "-u"), processes=2)
pairs().through(fm.Job())
pairs().through(Scaled(2))
numbers().map(capturing([1, 2.5, "a", b"b", None, ..., range(2), 1j, {3: frozenset({4})}]))
numbers().map(capturing([re.compile("a+"), Path("a"), np.arange(3), Decimal(1), date(2024, 1, 1)]))
numbers().map(capturing([Counter("aab"), OrderedDict(a=1), defaultdict(list)]))
numbers().map(capturing([Account(1), Sale("tea", 1), Colour.RED]))
numbers().map(capturing(fm))
numbers().map(capturing(fm.Window(0, 1)))
numbers().map(capturing(fm.resource(dict)))
numbers().map(capturing(fm.resource(lambda: 1)))
numbers().map(capturing(fm.resource(dict).get))
numbers().map(capturing(fm.dead_letter("dead.jsonl")))
numbers().map(capturing(Scaled(2)))
numbers().map(capturing(Rejected))
numbers().map(capturing(fm.InputError("message", "path", 1)))
numbers().map(capturing(fm.StepError("message", "step", 1)))
numbers().map(capturing(fm.Inbox[int]))
numbers().map(capturing(fm.Job.reduce))
numbers().map(capturing(stats()))
"""

ACTIONS = """
numbers().collect()
numbers().take(2)
numbers().top(2)
numbers().top(3, key=operator.neg)
numbers().top(3, key=lambda n: n % 2)
numbers().count()
numbers().sum()
numbers().reduce(max)
numbers().reduce(lambda a, b: a + b)
list(numbers())
rows().to_arrow()
numbers().write_text("out/a.txt")
numbers().write_text(Path("out/a.txt.gz"))
numbers().write_text("out/text/")
numbers().write_text("out/text.zst/")
numbers().write_text("-")
numbers().write_text("memory://out/a.txt")
rows().write_text("out/text-parts", partition_by="part")
rows().write_jsonl("out/a.jsonl")
rows().write_jsonl(os.path.abspath("out/jsonl") + "/")
rows().write_jsonl("out/jsonl-parts/", partition_by=["part", "n"])
rows().write_jsonl("-")
rows().write_csv("out/a.csv")
rows().write_csv("out/b.csv", names=["part", "n"])
pairs().write_csv("out/c.csv", names=("a", "b"), delimiter=";", escape_formulas=True)
rows().write_csv("out/csv-parts/", partition_by=("part",))
rows().write_parquet("out/a.parquet")
rows().write_parquet("out/b.parquet", schema={"n": "float64", "part": "int8"})
pairs().write_parquet("out/c/", schema=pa.schema([("a", pa.int32()), ("b", pa.int64())]))
rows().write_parquet("out/parquet-parts/", partition_by="part")
rows().write_database(connect, "copy")
rows().write_database(lambda: sqlite3.connect("rows.db"), ("main", "copy"))
"""


def main():
    if not os.path.exists("input"):
        make_input()
    flows = FLOWS.strip().splitlines()
    # Functions and classes count by their names, which must not follow a move or a renaming.
    flows += [f"numbers().map(capturing(fm.{name}))" for name in RELEASED_NAMES.split()]
    actions = [*(f"{flow}.count()" for flow in flows), *ACTIONS.strip().splitlines()]
    fm.configure(engine="inline")
    progress = f"progress-{os.environ['INSTALL']}"
    with fm.options(checkpoint=progress):
        for action in actions:
            try:
                eval(action, globals())
            except Exception as error:
                error.add_note(f"in {action}")
                raise
        list(fm.follow("input/a.txt", idle_timeout=0.01))
    header = json.loads(Path(progress, "manifest").read_bytes().split(b"\n")[1])
    digests = dict(zip(actions, header["after"], strict=True))
    digests["a followed file"] = [header["job"], header["inputs"]]
    plans = {flow: eval(flow, globals()).explain() for flow in flows}
    # This plan gives a line number in flowmr's own source, which any edit there may move.
    own = "numbers().map(str).filter(fm.increment)"
    plans[own] = re.sub(r"line \d+", "line N", plans[own])
    print(json.dumps({"digests": digests, "plans": plans}))


if __name__ == "__main__":
    main()
