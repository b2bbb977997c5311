import asyncio
import datetime
import os
import random
import subprocess
import sys
import time
import uuid
from collections import Counter
from decimal import Decimal

import pytest

import flowmr as fm

pytest.importorskip("duckdb")
pytest.importorskip("pyarrow")

ROWS = [{"id": n, "city": f"city {n % 7}"} for n in range(3000)]


def over(query, rows, **arguments):
    return fm.sql(query, {"t": fm.from_iterable(rows)}, **arguments).collect()


def value(expression):
    return fm.sql(f"select {expression} as v", {}).collect()[0]["v"]


@pytest.mark.parametrize("options", [{}, {"engine": "inline", "native": False, "memory": "1MB"}])
def test_python_and_sql_steps_mix(options):
    visits = fm.from_iterable(ROWS).filter(lambda row: row["id"] % 2)
    cities = fm.sql("select distinct city from v", {"v": visits})
    query = (
        "select city, a.id from visits a join visits b using (id, city) join cities using (city)"
    )
    joined = fm.sql(query, {"visits": visits, "cities": cities})
    expected = Counter()
    for row in ROWS[1::2]:
        expected[row["city"]] += row["id"]
    with fm.options(**options):
        totals = joined.map(lambda row: (row["city"], row["id"])).reduce_by_key(lambda a, b: a + b)
        assert dict(totals.collect()) == expected


def test_tables_run_once_as_part_of_the_action():
    def step(row):
        fm.increment("rows")
        return {"n": 1 / row["id"]}

    table = fm.from_iterable(ROWS).map(step, on_error="skip")
    flow = fm.sql("select count(*) n from (from t union all from t)", {"t": table})
    assert "map(step)" in flow.explain()
    with pytest.warns(RuntimeWarning, match="skipped 1 record"):
        assert flow.collect() == [{"n": 2 * 2999}]
    assert fm.last_run().counters == {"rows": 3000}
    with pytest.raises(fm.StepError, match="ZeroDivisionError"):
        fm.sql("from t", {"t": fm.from_iterable(ROWS).map(step)}).collect()


def test_order_by_holds_through_later_verbs():
    flow = fm.sql("select range n from range(30000) order by n desc", {}).map(lambda row: row["n"])
    assert list(flow) == list(range(29_999, -1, -1))
    sample = flow.sample(0.01).collect()
    assert sample and sample == sorted(sample, reverse=True)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sum(3)", 3),
        (f"{2**100}::hugeint", 2**100),
        (f"{2**128 - 1}::uhugeint", 2**128 - 1),
        ("{'a': [sum(3), null], 'b': 1.0}", {"a": [3, None], "b": Decimal("1.0")}),
        ("map {'k': sum(3)}", [("k", 3)]),
        ("3::decimal(38, 0)", Decimal(3)),
        ("interval 90 minutes", datetime.timedelta(minutes=90)),
        ("to_hours(3000000)", datetime.timedelta(125_000)),
        ("interval '1 day -0.25 seconds'", datetime.timedelta(1, -0.25)),
        ("{'INTERVAL': [to_hours(-3000000)]}", {"INTERVAL": [datetime.timedelta(-125_000)]}),
        ("map {interval 0 days: null::interval}", [(datetime.timedelta(0), None)]),
    ],
)
def test_values_arrive_as_python_would_have_them(expression, expected):
    assert repr(value(expression)) == repr(expected)


def test_intervals_keep_their_months_and_their_order():
    assert value("interval '-14 months 3000000 hours 1 microsecond'") == (-14, 125_000, 1000)
    rows = fm.sql("select to_hours(range) v from range(?) order by v desc", {}, params=[200])
    assert rows.collect() == [{"v": datetime.timedelta(hours=n)} for n in range(199, -1, -1)]


@pytest.mark.parametrize(
    "expression",
    [
        "'infinity'::date",
        "date '0001-01-01' - 1",
        "['-infinity'::timestamptz]",
        "{'at': 'infinity'::timestamp_ns}",
        "timestamp '10000-01-01'",
        "to_days(2000000000)",
        "map {1: time '24:00:00'}",
        "'01:02:03.123456789'::time_ns",
        "union_value(a := to_hours(3000000))",
    ],
)
def test_a_value_that_python_cannot_hold_is_refused_by_its_column(expression):
    with pytest.raises((fm.PlanError, fm.StepError), match=r"column 'v'.*Cast"):
        value(expression)
    assert isinstance(value(f"({expression})::varchar"), str)


def test_nested_and_typed_fields_go_in_and_out():
    row = {"user": {"tags": ["a"], "age": 3}, "day": datetime.date(2024, 2, 29), "raw": b"\xff"}
    row |= {"id": uuid.UUID(int=1), "price": Decimal("1.50"), "none": None}
    assert over("from t", [row]) == [row]
    assert over("select unnest(t.user.tags) tag from t", [row]) == [{"tag": "a"}]


@pytest.mark.parametrize("gap", [0, 5000])
def test_columns_are_all_the_keys_and_numbers_widen(gap):
    rows = [{"x": 1, "o": {"y": 1}}, *[{}] * gap, {"x": 2.5, "o": {"y": 0.5}, "late": "a"}]
    result = over("select sum(x) x, sum(o.y) y, count(late) late, count(*) n from t", rows)
    assert result == [{"x": 3.5, "y": 1.5, "late": 1, "n": gap + 2}]


@pytest.mark.parametrize("gap", [0, 5000])
@pytest.mark.parametrize("pair", [(1, "one"), (2**53 + 1, 0.5), (True, 2)])
def test_a_column_that_no_type_holds_is_an_error(pair, gap):
    with pytest.raises(fm.OutputError, match="one type"):
        over("select max(x) from t", [*[{"x": pair[0]}] * (gap + 1), {"x": pair[1]}])


def test_an_empty_table_has_the_columns_that_are_asked_for():
    assert over("select count(*) n, sum(x) s from t where t.y > 1", []) == [{"n": 0, "s": None}]
    tables = {"a": fm.from_iterable([{"k": 1}]), "b": fm.from_iterable([])}
    assert fm.sql("select k, v from a left join b using (k)", tables).collect() == [
        {"k": 1, "v": None}
    ]


def test_numpy_parameters_mean_what_pythons_own_do():
    numpy = pytest.importorskip("numpy")
    params = {"n": numpy.int64(1), "at": numpy.datetime64("2024-02-29", "ns")}
    rows = fm.sql("select $n as n, $at as at", {}, params=params).collect()
    assert rows == [{"n": 1, "at": datetime.datetime(2024, 2, 29)}]


def test_values_are_bound_and_names_quoted():
    tables = {'my "t"': fm.from_iterable([{"a b": "x'y"}, {"a b": "z"}])}
    for mark, params in ("?", ["x'y"]), ("$v", {"v": "x'y"}):
        flow = fm.sql(f'from "my ""t""" where "a b" = {mark}', tables, params=params)
        assert flow.collect() == [{"a b": "x'y"}]


@pytest.mark.parametrize(
    ("query", "error", "message"),
    [
        ("selec 1", fm.PlanError, r"test_queries.py:\d+ cannot run\n.*syntax error"),
        ("select citty from t", fm.PlanError, '(?s)"citty" not found.*"city"'),
        ("from ROWS", fm.PlanError, "(?i)rows"),
        ("select 1; select 2", fm.PlanError, "one statement, not 2"),
        ("create table u as from t", fm.PlanError, "no query"),
        ("select id, id from t", fm.PlanError, "two columns have one name"),
        ("select '1'::bit b", fm.PlanError, "Cast it"),
        ("from 'other.csv'", fm.PlanError, "only the tables that it is given"),
        ("set threads = 9", fm.PlanError, "no query"),
        ("select city::int from t", fm.StepError, "Could not convert string 'city"),
        ("select if(range < 900000, 1, error('late')) from range(1000000)", fm.StepError, "late"),
    ],
)
def test_mistakes_are_clear_errors(query, error, message):
    with pytest.raises(error, match=message):
        over(query, ROWS[:3])


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(fm.ConfigError, match="must be a Flow, not a list"):
        fm.sql("from t", {"t": ROWS})
    with pytest.raises(fm.ConfigError, match="one name"):
        fm.sql("from t", dict.fromkeys("tT", fm.from_iterable(ROWS)))


def test_duckdb_keeps_to_the_options_and_fetches_no_extension(tmp_path):
    with fm.options(parallelism=1, memory="400MB", temp_dir=tmp_path):
        rows = fm.sql("select name, value from duckdb_settings()", {}).collect()
    settings = {row["name"]: row["value"] for row in rows}
    assert (settings["threads"], settings["memory_limit"]) == ("1", "300.0 MiB")
    assert settings["temp_directory"].startswith(str(tmp_path))
    for name in "autoinstall_known_extensions", "autoload_known_extensions":
        assert settings[name] == "false"
    assert settings["enable_external_access"] == "false"


def test_a_table_larger_than_memory_spills_and_leaves_nothing(tmp_path):
    table = fm.from_iterable(range(100_000)).map(lambda n: {"n": n, "text": str(n).zfill(1000)})
    query = "select count(*) n from t a join t b using (text) where a.n = b.n"
    with fm.options(memory="96MB", temp_dir=tmp_path):
        assert fm.sql(query, {"t": table}).collect() == [{"n": 100_000}]
    assert fm.last_run().spilled_bytes > 90 << 20
    assert os.listdir(tmp_path) == []


def test_take_stops_the_query():
    assert fm.sql(f"from range({10**15})", {}).take(2) == [{"range": 0}, {"range": 1}]


def test_a_script_may_end_while_its_query_runs():
    script = f"import flowmr as fm; rows = iter(fm.sql('from range({10**12})', {{}})); next(rows)"
    root = os.path.dirname(os.path.dirname(fm.__file__))
    subprocess.run([sys.executable, "-c", script], cwd=root, check=True)


async def test_cancelling_interrupts_the_query(tmp_path):
    with fm.options(temp_dir=tmp_path, parallelism=1):
        slow = fm.sql(f"select sum(hash(range)) from range({10**15})", {})
        task = asyncio.ensure_future(slow.aio.collect())
        while not os.listdir(tmp_path):
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.2)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_workers_death_repeats_nothing_though_the_order_changes(tmp_path, checkpointed):
    def dying(flag):
        def step(row):
            if row["id"] == 2000 and not flag.exists():
                flag.touch()
                os._exit(1)
            return row

        return step

    table = fm.from_iterable(ROWS).map(dying(tmp_path / "before"))
    flow = fm.sql("from t order by random()", {"t": table}).map(dying(tmp_path / "after"))
    with fm.options(**{"checkpoint": tmp_path / "checkpoint"} if checkpointed else {}):
        assert sorted(flow.collect(), key=lambda row: row["id"]) == ROWS
    assert fm.last_run().retries == 2


@pytest.mark.parametrize("side", ["table", "result"])
def test_a_checkpoint_goes_on_from_either_side_of_the_query(tmp_path, side):
    checkpoint, mended = tmp_path / "checkpoint", tmp_path / "mended"

    def step(row):
        if not mended.exists():
            assert not (checkpoint / "manifest").exists(), "stopped after an epoch"
            time.sleep(0.005)
        return row

    table = fm.from_iterable(ROWS)
    flow = fm.sql("from t order by random()", {"t": table.map(step) if side == "table" else table})
    flow = flow.map(step) if side == "result" else flow
    with fm.options(checkpoint=checkpoint, engine="inline"):
        with pytest.raises(fm.StepError, match="stopped after an epoch"):
            flow.collect()
        mended.touch()
        assert sorted(flow.collect(), key=lambda row: row["id"]) == ROWS


@pytest.mark.parametrize(
    ("directory", "partition_by", "columns", "direct"),
    [
        ("it's", None, None, True),
        ("plain", None, ["city", "id"], True),
        ("parts", ["code", "day"], None, True),
        ("parts", "day", ["day", "id"], True),
        ("sales [1]", None, None, False),
    ],
)
def test_parquet_is_the_same_scanned_directly(tmp_path, directory, partition_by, columns, direct):
    codes, days = ["007", "NULL", "a/b", None], [datetime.date(2024, 1, 1), None]
    choose = random.Random(1).choice
    rows = [{"code": choose(codes), **row, "day": choose(days)} for row in ROWS[:50]]
    fm.from_iterable(rows).write_parquet(f"{tmp_path / directory}/", partition_by=partition_by)
    table = fm.read_parquet(tmp_path / directory, columns=columns)
    flow = fm.sql("from t", {"t": table})
    assert ("t is scanned directly" in flow.explain()) == direct
    assert repr(flow.collect()) == repr(table.collect())


def test_parquet_files_of_different_types_lose_nothing(tmp_path):
    fm.from_iterable([{"x": 1}]).write_parquet(tmp_path / "a.parquet")
    fm.from_iterable([{"x": 1.5, "y": "b"}]).write_parquet(tmp_path / "b.parquet")
    flow = fm.sql("from t", {"t": fm.read_parquet(tmp_path)})
    assert flow.collect() == [{"x": 1, "y": None}, {"x": 1.5, "y": "b"}]
    (tmp_path / "c.parquet").write_text("this is no Parquet file at all")
    with pytest.raises(fm.InputError, match=r"c\.parquet"):
        flow.collect()


def test_an_iterating_caller_never_gets_a_tied_row_twice(tmp_path):
    seen = tmp_path / "seen"

    def step(row):
        while row["id"] == 2000 and not seen.exists():
            time.sleep(0.01)
        return os._exit(1) if row["id"] == 2000 else row

    flow = fm.sql("from t order by id > 1000", {"t": fm.from_iterable(ROWS)}).map(step)
    with pytest.raises(fm.WorkerError, match="part of"):
        for _ in flow:
            seen.touch()


def test_an_endless_flow_cannot_be_a_table():
    with pytest.raises(fm.PlanError, match="could never finish"):
        fm.sql("from t", {"t": fm.follow("log")})


def test_an_interval_with_months_reaches_the_workers():
    rows = fm.sql("select interval '14 months 3 days' as age", {})
    assert rows.map(lambda row: row["age"]).collect() == [(14, 3, 0)]


def test_the_parquet_of_an_empty_flow_is_an_empty_table(tmp_path):
    fm.from_iterable([]).write_parquet(tmp_path / "none.parquet")
    fm.from_iterable([]).write_parquet(tmp_path / "nothing.parquet")
    tables = {"t": fm.read_parquet(tmp_path)}
    assert fm.sql("select count(x) as n from t", tables).collect() == [{"n": 0}]
    assert fm.sql("from (select 1 as n) left join t on true", tables).collect() == [{"n": 1}]
