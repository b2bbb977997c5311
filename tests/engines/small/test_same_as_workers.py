"""A small native job uses no worker, and gives what the workers would."""

import asyncio
import decimal
import gzip
import json
import operator
import warnings
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest

import flowmr as fm

LINES = [f"w{n % 7} w{n % 3} x{n}" for n in range(100)]
PAIRS = [(n % 11, n) for n in range(60)]
NAMES = [(n, f"name {n}") for n in range(5, 15)]
Point = namedtuple("Point", "x y")


@dataclass(frozen=True)
class Sale:
    city: str
    amount: int = 0


@pytest.fixture(autouse=True)
def inputs(put):
    put("page.txt", "\n".join(LINES))
    put("page.txt.gz", gzip.compress("\n".join(LINES).encode()))
    put("t.csv", "city,n,day\n" + "".join(f"c{k},{n},2024-01-{k + 1:02}\n" for k, n in PAIRS))
    put("t.jsonl", "".join(json.dumps({"k": k, "tags": [n, "a"]}) + "\n" for k, n in PAIRS))


def words(path="page.txt"):
    return fm.read_text(path).flat_map(str.split)


def pairs():
    return fm.from_iterable(PAIRS)


def sales():
    return fm.read_csv("t.csv", types={"n": int, "day": date}).map(lambda r: (r["city"], r["n"]))


def digit_sum(pair):
    total, rest = 0, pair[1]
    while rest:
        total, rest = total + rest % 10, rest // 10
    fm.increment("sums")
    return total


def used_twice():
    doubled = pairs().map(lambda pair: [pair[1] * 2])
    return doubled.union(doubled).collect()


JOBS = {
    "word count": lambda: sorted(words().map(lambda w: (w, 1)).reduce_by_key(operator.add)),
    "gzip": lambda: words("page.txt.gz").collect(),
    "glob": lambda: words("page.*").count(),
    "csv": lambda: sorted(sales().reduce_by_key(max).collect()),
    "converter": lambda: fm.read_csv("t.csv", types={"n": lambda cell: cell == "7"}).collect(),
    "json": lambda: fm.read_jsonl("t.jsonl").filter(lambda r: r["k"] > 8).collect(),
    "loop": lambda: pairs().map(digit_sum).sum(),
    "mean": lambda: sorted(
        sales().aggregate_by_key(
            lambda: (0, 0),
            lambda a, n: (a[0] + n, a[1] + 1),
            lambda a, b: (a[0] + b[0], a[1] + b[1]),
        )
    ),
    "sort": lambda: pairs().sort_by(lambda pair: pair[0], reverse=True).collect(),
    "distinct": lambda: sorted(pairs().distinct(lambda pair: pair[0])),
    "top": lambda: words().frequencies().sort_by().top(4, key=lambda pair: pair[1]),
    "reduce": lambda: pairs().values().reduce(lambda a, b: a + b),
    "take": lambda: words().take(5),
    "sample": lambda: words().sample(0.2).collect(),
    "groups": lambda: sorted(pairs().group_by_key().map_values(sorted)),
    "map_groups": lambda: sorted(pairs().map_groups(lambda k, ns: [(k, next(ns))], sort_by=abs)),
    "cogroup": lambda: sorted(pairs().cogroup(fm.from_iterable(NAMES)).keys()),
    "used twice": used_twice,
    "namedtuples": lambda: pairs().map(lambda pair: Point(*pair)).filter(lambda p: p.x).collect(),
    "dataclasses": lambda: fm.from_iterable([Sale("a", 1)]).map(lambda s: s.amount).collect(),
    "builtin zero": lambda: sorted(pairs().aggregate_by_key(int, operator.add, operator.add)),
    "empty": lambda: fm.from_iterable([]).frequencies().sort_by().collect(),
} | {
    f"{how} join": lambda how=how: Counter(pairs().join(fm.from_iterable(NAMES), how=how))
    for how in ("inner", "left", "right", "outer", "semi", "anti")
}


def figures():
    stats = fm.last_run()
    # Workers do not report the tasks that a limit cuts short.
    actors = {(it.stage, it.actor) for it in stats.stages if it.records and it.stage != "limit"}
    return stats.counters, stats.skipped, stats.retries, stats.spilled_bytes, actors


@pytest.mark.parametrize("job", JOBS)
def test_results_and_figures_are_those_of_workers(job, worker_runs):
    small = JOBS[job](), figures()
    assert not worker_runs
    with fm.options(engine="local"):
        assert small == (JOBS[job](), figures())


@pytest.mark.parametrize(
    "write",
    [
        lambda out: sales().reduce_by_key(max).write_csv(f"{out}/", names=["city", "n"]),
        lambda out: words().sort_by().write_text(f"{out}/"),
        lambda out: pairs().join(fm.from_iterable(NAMES)).write_jsonl(f"{out}/"),
        lambda out: fm.read_csv("t.csv").write_jsonl(out, partition_by="city"),
        lambda out: words().write_text(f"{out}/one.txt"),
    ],
)
def test_files_are_those_of_workers(write, worker_runs):
    def read(out):
        files = (each for each in Path(out).rglob("*") if each.is_file())
        return {f.relative_to(out): sorted(f.read_text().splitlines()) for f in files}

    with fm.options(reducers=3):
        small = write("small"), read("small")
        assert not worker_runs
        with fm.options(engine="local"):
            assert small == (write("large"), read("large"))


def test_skipped_records_give_the_same_warnings_and_dead_letters(put, worker_runs):
    put("dirty.jsonl", '"1"\n"x"\n{\n"3"\n')
    policy = fm.dead_letter("bad.jsonl")
    flow = fm.read_jsonl("dirty.jsonl", on_error=policy).map(int, on_error=policy)

    def run():
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = flow.collect()
        shown = sorted((str(each.message), each.filename) for each in caught)
        return result, shown, sorted(Path("bad.jsonl").read_text().splitlines())

    small = run()
    assert not worker_runs and small[0] == [1, 3] and len(small[2]) == 2
    with fm.options(engine="local"):
        assert run() == small


def test_a_cache_is_filled_once_and_read_with_or_without_workers(put, worker_runs):
    cached, expected = words().cache(), words().collect()
    assert cached.count() == len(expected)
    put("page.txt", "changed")
    assert cached.collect() == expected and not worker_runs
    with fm.options(engine="local"):
        assert cached.collect() == expected
        filled_by_workers = words().cache()
        assert filled_by_workers.count() == 1
    put("page.txt", "")
    assert filled_by_workers.collect() == ["changed"]


def test_a_failed_job_raises_the_workers_error_and_writes_nothing():
    with pytest.raises(fm.StepError, match=r"page\.txt, line 1\b") as caught:
        words().map(int).write_text("out/")
    assert isinstance(caught.value.__cause__, ValueError) and not Path("out").exists()
    with pytest.raises(fm.OutputError, match="cannot write a record"):
        pairs().map(lambda pair: [[pair]]).write_csv("out.csv")
    assert not list(Path().glob("*out*"))


def test_results_share_nothing_with_the_input_the_captures_or_each_other(worker_runs):
    rows, table = [{"n": [1]}], {"extra": [2]}

    def extend(row):
        row["n"].append(5)
        return row["n"], table["extra"]

    flow = fm.from_iterable(rows).map(extend)
    first, second = flow.union(flow).collect()
    for part in (*first, fm.from_iterable(rows).collect()[0]["n"]):
        part.clear()
    assert (rows, table, second) == ([{"n": [1]}], {"extra": [2]}, ([1, 5], [2]))


def test_the_callers_decimal_context_reaches_the_job(worker_runs):
    with decimal.localcontext(prec=2):
        thirds = fm.from_iterable([decimal.Decimal(1)]).map(lambda n: n / 3).collect()
    assert thirds == [decimal.Decimal("0.33")] and not worker_runs


def test_it_runs_from_threads_and_inside_a_loop(worker_runs):
    flow, expected = pairs().values(), [n for _, n in PAIRS]

    async def main():
        assert await flow.aio.collect() == [n async for n in flow] == flow.collect() == expected
        assert fm.last_run().stages

    asyncio.run(main())
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda _: flow.collect(), range(8))) == [expected] * 8
    assert not worker_runs


def test_a_captured_table_of_under_a_megabyte_needs_no_worker(worker_runs):
    table = {n: -n for n in range(20_000)}
    for value in (-1, 5):
        table[1] = value
        assert fm.from_iterable([1, 2]).map(lambda n: table[n]).collect() == [value, -2]
    assert not worker_runs
