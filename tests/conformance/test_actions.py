"""Each action equals plain Python, and has a twin that can be awaited and cancelled."""

import asyncio
import csv
import functools
import heapq
import itertools
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow.parquet
import pytest
from conformance.choices import any_options, exactly, examples, pairs, sources
from conformance.verbs import chain
from hypothesis import given
from hypothesis import strategies as st

import flowmr as fm
from flowmr.api.actions import Actions

pytestmark = pytest.mark.usefixtures("engine")

both_ways = pytest.mark.parametrize("awaited", [False, True], ids=["blocking", "awaited"])


def act(flow, awaited, action, *arguments, **keywords):
    result = getattr(flow.aio if awaited else flow, action)(*arguments, **keywords)
    return asyncio.run(result) if awaited else result


def concatenate(a, b):
    """Associative, but not commutative."""
    return f"{a} {b}"


ON_NUMBERS = {
    "collect": ((), list),
    "take": ((9,), lambda ns: ns[:9]),
    "count": ((), len),
    "sum": ((), sum),
    "reduce": ((lambda a, b: f"{a} {b}",), lambda ns: functools.reduce(concatenate, ns)),
    "top": ((6, lambda n: n % 10), lambda ns: heapq.nlargest(6, ns, key=lambda n: n % 10)),
}


def parts(path):
    return sorted(Path(path).glob("part-*")) if path.endswith("/") else [Path(path)]


def lines_of(path):
    return [line for part in parts(path) for line in part.read_text().splitlines()]


def csv_rows(path):
    rows = (csv.DictReader(part.read_text().splitlines()) for part in parts(path))
    return [row | {"n": int(row["n"])} for row in itertools.chain(*rows)]


# How each writer's output is read back without flowmr.
WRITERS = {
    "write_text": lambda path: list(map(eval, lines_of(path))),
    "write_jsonl": lambda path: list(map(json.loads, lines_of(path))),
    "write_csv": csv_rows,
    "write_parquet": lambda path: [
        row for part in parts(path) for row in pyarrow.parquet.read_table(part).to_pylist()
    ],
}
ROWS = [{"n": n, "word": f"wörd, {n % 7}"} for n in range(120)]


def test_every_action_is_checked_here():
    actions = {name for name in vars(Actions) if not name.startswith("_")}
    assert actions == {*ON_NUMBERS, *WRITERS, "to_arrow", "explain", "write_database"}


@both_ways
@pytest.mark.parametrize("action", ON_NUMBERS)
@examples(3)
@given(
    records=pairs().filter(bool),
    names=st.sampled_from([[], ["sort_by"], ["union"]]),
    source=sources(),
    options=any_options(),
)
def test_an_action_equals_plain_python(action, awaited, records, names, source, options):
    arguments, plain = ON_NUMBERS[action]
    flow, records, _ = chain(names, source(records), records)
    with fm.options(**options):
        result = act(flow.values(), awaited, action, *arguments)
    assert exactly([result]) == exactly([plain([value for _, value in records])])


def test_actions_on_nothing():
    nothing = fm.from_iterable(range(50)).filter(lambda n: n < 0)
    assert nothing.collect() == nothing.take(3) == nothing.top(3) == list(nothing) == []
    assert nothing.count() == nothing.sum() == nothing.write_text("nothing.txt") == 0
    assert Path("nothing.txt").read_bytes() == b""
    assert fm.from_iterable(range(50)).take(0) == []
    with pytest.raises(fm.FlowError, match=r"empty|no records"):
        nothing.reduce(max)


@both_ways
@pytest.mark.parametrize("path", ["out", "out/"], ids=["file", "directory"])
@pytest.mark.parametrize("writer", WRITERS)
@examples(2)
@given(options=any_options())
def test_a_writer_writes_every_record_in_order(writer, path, awaited, options):
    flow = fm.from_iterable(ROWS[::-1]).sort_by(lambda row: row["n"])
    with fm.options(**options):
        assert act(flow, awaited, writer, path) == len(ROWS)
    assert WRITERS[writer](path) == ROWS
    assert Path("out/_SUCCESS").exists() == path.endswith("/")


@pytest.mark.parametrize("writer", WRITERS)
def test_a_failed_run_leaves_the_earlier_output(writer):
    flow = fm.from_iterable(ROWS)
    getattr(flow, writer)("out/")
    with pytest.raises(fm.StepError):
        getattr(flow.map(lambda row: row | {"n": 1 // (row["n"] - 100)}), writer)("out/")
    assert WRITERS[writer]("out/") == ROWS
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_partition_by_makes_a_directory_for_each_value():
    fm.from_iterable(range(30)).map(lambda n: {"odd": n % 2, "n": n}).write_jsonl(
        "out/", partition_by="odd"
    )
    for odd in (0, 1):
        rows = WRITERS["write_jsonl"](f"out/odd={odd}/")
        assert [row["n"] for row in rows] == list(range(odd, 30, 2))


@both_ways
def test_write_database_inserts_every_row(awaited, tmp_path):
    connect = functools.partial(sqlite3.connect, tmp_path / "db")
    with closing(connect()) as database:
        database.execute("create table words (n integer, word text)")
        assert act(fm.from_iterable(ROWS), awaited, "write_database", connect, "words") == len(ROWS)
        rows = database.execute("select n, word from words order by n").fetchall()
    assert rows == [(row["n"], row["word"]) for row in ROWS]


@both_ways
def test_to_arrow_and_from_arrow_keep_the_rows(awaited):
    table = act(fm.from_iterable(ROWS), awaited, "to_arrow")
    assert table.to_pylist() == fm.from_arrow(table).collect() == ROWS


@both_ways
def test_explain_names_the_steps_and_runs_nothing(awaited):
    numbers = iter(range(5))
    plan = act(fm.from_iterable(numbers).map(lambda n: 1 // 0).frequencies(), awaited, "explain")
    assert plan.index("from_iterable") < plan.index("map(") < plan.rindex("frequencies")
    assert next(numbers) == 0


async def test_async_for_gives_the_items_of_an_async_iterable():
    async def numbers():
        for n in range(100):
            await asyncio.sleep(0)
            yield n

    flow = fm.from_iterable(numbers()).map(lambda n: n * n)
    assert [n async for n in flow] == [n * n for n in range(100)]


async def test_a_cancelled_action_stops_and_writes_nothing(tmp_path):
    async def stall(n):
        (tmp_path / "started").touch()
        await asyncio.sleep(600)

    writing = asyncio.create_task(fm.from_iterable(range(9)).map(stall).aio.write_text("out.txt"))
    while not (tmp_path / "started").exists():
        await asyncio.sleep(0.01)
    writing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await writing
    assert [path.name for path in tmp_path.iterdir()] == ["started"]
    assert await fm.from_iterable(range(9)).aio.count() == 9


def test_limit_stops_the_work_before_it_and_hides_later_errors():
    assert fm.from_iterable(range(10**12)).map(lambda n: 6 // (3 - n)).take(3) == [2, 3, 6]
    endless = fm.from_iterable([0]).flat_map(itertools.count)
    assert endless.limit(5).map(str).collect() == ["0", "1", "2", "3", "4"]
