import asyncio
import gc
import importlib
import os
import pickle
import sys
import threading
import time
import weakref
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest

import flowmr as fm
from flowmr import pickling
from flowmr.config.options import Options
from flowmr.operators.calls import capture
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.tables import cache, originals
from flowmr.operators.calls.tables.table import Table
from flowmr.operators.context import Context, current
from flowmr.planning.fingerprint import digest_of

SIZE = 200
LABEL = Label("map")
KEYS = [0, 7, SIZE - 1]


@pytest.fixture(autouse=True)
def _small_tables(monkeypatch):
    monkeypatch.setattr(capture, "MIN_TABLE_LENGTH", SIZE)


@pytest.fixture(params=["local", "inline"])
def engine(request):
    with fm.options(engine=request.param, parallelism=2):
        yield


@pytest.fixture
def loads(monkeypatch):
    """The tables that this process unpickles."""
    loaded, load = [], Table.load
    monkeypatch.setattr(Table, "load", lambda table: loaded.append(table.kind) or load(table))
    cache.keep_only(set())
    return loaded


def apply(function, keys=KEYS):
    return fm.from_iterable(keys).map(function).collect()


def lookups_in(table):
    """One function for each of the tree, the machine and Python."""

    def in_a_loop(n):
        while n % 7:
            n -= 1
        return table[n]

    return [lambda n: table[n], in_a_loop, lambda n: os.getpid() and table[n]]


@pytest.mark.usefixtures("engine")
@pytest.mark.parametrize(
    ("make", "changes"),
    [
        (lambda: dict.fromkeys(range(SIZE), 1), ["t[7] = 1.0", "t[7] = True"]),
        (lambda: list(map(str, range(SIZE))), ["t[7] = 'x'", "t.reverse()", "t.insert(0, None)"]),
        (lambda: {n: ({"a": [n]},) for n in range(SIZE)}, ["t[7][0]['a'][0] = -1"]),
        (lambda: defaultdict(int, Counter(range(8, 300))), ["t.default_factory = str"]),
        (lambda: Counter(range(SIZE)), ["t[7] += 1"]),
        (lambda: [SimpleNamespace(a=1)] * SIZE, ["t[0].a = 2"]),
    ],
)
def test_each_action_sees_a_table_as_it_was_when_its_verb_was_called(make, changes):
    table, flows = make(), []
    for change in ["", *changes]:
        exec(change, {"t": table})
        expected = lookups_in(pickle.loads(pickle.dumps(table)))
        for function, plain in zip(lookups_in(table), expected, strict=True):
            flows.append((fm.from_iterable(KEYS).map(function), repr(list(map(plain, KEYS)))))
            assert repr(flows[-1][0].collect()) == flows[-1][1]
    assert [repr(flow.collect()) for flow, _ in flows[:3]] == [result for _, result in flows[:3]]


@pytest.mark.usefixtures("engine")
def test_sets_and_defaults_and_negative_subscripts_are_exact():
    words, days = set(map(str, range(SIZE))), [date.fromordinal(n + 1) for n in range(SIZE)]
    mixed = {n: n if n % 7 else str(n) for n in range(SIZE)} | {"key": 1.5}
    keys = [0, 1, -1, 7, SIZE - 1, -SIZE]
    for _ in range(2):
        for function in (lambda n: str(n) in words, lambda n: days[n], lambda n: mixed.get(n, -1)):
            assert apply(function, keys) == list(map(function, keys))
        words.remove("7" if "7" in words else "0")
        words.add("-1")
    with pytest.raises(fm.StepError, match="IndexError"):
        apply(lambda n: days[n], [0, SIZE])


@pytest.mark.parametrize("engine", ["local", "inline"])
def test_what_a_function_does_to_its_copy_shows_nowhere_else(engine):
    table = {n: [n] for n in range(SIZE)}

    def grow(n):
        table[n].append(0)
        return len(table[n])

    def hide(n):
        sys.hidden_table = table
        return os.getpid() and n

    def spoil(n):
        vars(sys).pop("hidden_table", {0: []})[0].append(0)
        return len(table[n])

    with fm.options(engine=engine, parallelism=1):
        for _ in range(2):
            assert apply(grow, [0, 0]) == [2, 3]
            both = fm.from_iterable([2]).map(grow).map(lambda n: os.getpid() and len(table[n]))
            assert both.collect() == [1]
            assert (apply(hide, [0]), apply(spoil, [0])) == ([0], [1])


@pytest.mark.usefixtures("engine")
def test_a_part_of_a_table_that_is_also_captured_stays_one_object():
    rows = [{"n": n} for n in range(SIZE)]
    by_number, first, same = dict(enumerate(rows)), rows[0], rows
    twin = [{"n": n} for n in range(SIZE)]
    assert apply(lambda n: rows[n] is first, [0, 1]) == [True, False]
    assert apply(lambda n: rows[n] is by_number[n], [0]) == [True]
    assert apply(lambda n: (rows is same, rows is twin), [0]) == [(True, False)]


@pytest.mark.usefixtures("engine")
def test_what_unpickling_does_to_a_table_shows_exactly_once():
    class Lookup:
        def __init__(self, table):
            self.table = table

        def find(self, n):
            return self.table[n]

    class WithState(Lookup):
        def __setstate__(self, state):
            self.table = state["table"]
            self.table[7] += 100

    def rebuild(table):
        table[7] += 100
        return Lookup(table)

    class WithReduce(Lookup):
        def __reduce__(self):
            return rebuild, (self.table,)

    table = {n: n for n in range(SIZE)}
    for cls, expected in [(Lookup, 7), (WithState, 107), (WithReduce, 107), (Lookup, 7)]:
        assert apply(cls(table).find, [7]) == [expected]


def test_an_unchanged_table_is_pickled_and_loaded_once(loads):
    table = {n: str(n) for n in range(SIZE)}
    with fm.options(engine="inline", parallelism=1):
        for function in lookups_in(table):
            apply(function)
        before, first = len(loads), Function.bind(lambda: table, LABEL).tables[0]
        for function in lookups_in(table):
            assert apply(function) == list(map(function, KEYS))
    assert len(loads) == before
    assert Function.bind(table.get, LABEL).tables[0] is first


def at_once(action, count=4):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(action, range(count)))


def run_with(function, use):
    """`use` a copy of the function, as a run does in a worker."""
    current.set(context := Context(Options()))
    try:
        return use(function.load())
    finally:
        asyncio.run(context.exits.aclose())


def test_threads_that_capture_a_table_at_once_pickle_it_once_for_each_change(monkeypatch):
    table, pickled, make = list(range(SIZE)), [], originals._pickle
    monkeypatch.setattr(
        originals, "_pickle", lambda t: time.sleep(0.02) or pickled.append(0) or make(t)
    )
    for changes in (1, 2):
        table[0] = -changes
        for _ in range(2):
            at_once(lambda _: Function.bind(table.count, LABEL))
        assert len(pickled) == changes


def test_short_runs_at_once_take_turns_with_one_copy(loads):
    function = Function.bind(list(range(SIZE)).count, LABEL)

    def use(count):
        time.sleep(0.02)
        return count(7)

    at_once(lambda _: run_with(function, use), 1)
    cache.find(function.tables[0].digest, 0).load_seconds = 60
    assert at_once(lambda _: run_with(function, use)) == [1] * 4
    assert len(loads) == 1


@pytest.mark.parametrize(("changes", "expected_loads"), [(False, 4), (True, 12)])
def test_runs_that_overlap_keep_a_copy_each_and_see_no_others_change(
    loads, changes, expected_loads
):
    table, barrier = {n: [n] for n in range(SIZE)}, threading.Barrier(4, timeout=60)
    function = Function.bind(table.get, LABEL)

    def use(get):
        if changes:
            get(7).append(0)
        barrier.wait()
        return list(get(7))

    for _ in range(3):
        assert at_once(lambda _: run_with(function, use)) == [[7, 0] if changes else [7]] * 4
    assert len(loads) == expected_loads


def test_a_table_that_is_loading_lets_other_threads_run():
    """Python hands the GIL over only when it runs bytecode."""
    table, calls = Function.bind(list(range(200_000)).count, LABEL).tables[0], []
    sys.setprofile(lambda _, event, __: event == "call" and calls.append(event))
    try:
        table.load()
    finally:
        sys.setprofile(None)
    assert len(calls) >= len(table.read()) >> 16


def test_a_changed_table_is_loaded_once_to_build_its_lookup(loads):
    table = {n: str(n) for n in range(SIZE)}
    with fm.options(engine="inline", parallelism=1):
        for changes in (1, 2):
            table[7] = f"change {changes}"
            assert apply(lambda n: table[n]) == [table[n] for n in KEYS]
            assert len(loads) == changes


def test_a_table_has_the_pickle_that_a_digest_expects():
    values = [Decimal("1.5"), date.min, datetime.now(UTC), timedelta(1), 1j, b"", {1}, Counter("a")]
    table = [*values, defaultdict(Counter), defaultdict(list), *map(str, range(30_000))]
    assert Function.bind(table.count, LABEL).tables[0].read() == pickling.dumps(table)


def test_a_worker_maps_the_lookup_that_another_built(loads):
    table = {str(n): f"value {n}" for n in range(SIZE)}
    keys = list(map(str, KEYS))
    with fm.options(parallelism=2):
        apply(lambda key: table[key], keys)
    with fm.options(engine="inline"):
        assert apply(lambda key: table.get(key), keys) == [table[key] for key in keys]
    assert loads == []


def test_a_table_is_let_go_once_nothing_holds_it():
    table = set(range(SIZE, 2 * SIZE))
    watch, flow = weakref.ref(table), fm.from_iterable([0]).map(table.__contains__)
    digest = Function.bind(table.__contains__, LABEL).tables[0].digest

    def is_kept_by_worker():
        return apply(lambda _: digest in cache.list_digests(), [0])

    with fm.options(parallelism=1):
        flow.collect()
        assert is_kept_by_worker() == [True]
        del table, flow
        gc.collect()
        originals.sweep()
        assert (watch(), is_kept_by_worker()) == (None, [False])


@pytest.mark.parametrize(("memory", "kept"), [(1 << 30, 3), (60_000, 2), (20_000, 0)])
async def test_what_is_kept_fits_in_half_of_the_memory(loads, memory, kept):
    functions = [Function.bind(list(range(n, n + SIZE)).count, LABEL) for n in range(3)]
    for order in (functions, functions[::-1]):
        context = Context(Options(memory=memory))
        token = current.set(context)
        loads.clear()
        assert all(function.load()(5) == 1 for function in order)
        current.reset(token)
        await context.exits.aclose()
    assert len(loads) == 3 - kept


def test_a_function_that_is_pickled_for_another_machine_holds_its_tables():
    table = list(range(SIZE, 0, -1))
    function = Function.bind(lambda n: table[n], LABEL)
    with cache.sharing(sent := {}):
        handle = pickle.dumps(function)
    pickled = pickle.dumps(pickle.loads(handle))
    sent.clear()
    cache.keep_only(set())
    assert pickle.loads(pickled).load()(0) == SIZE


def test_a_modules_table_is_bound_and_digested_like_its_other_globals(tmp_path, monkeypatch):
    source = f"TABLE = list(range({SIZE}))\ndef f(n): return TABLE[n] if n >= 0 else f(-n)"
    (tmp_path / "with_a_table.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("with_a_table")
    functions = [module.f, lookups_in(module.TABLE)[0]]
    bound = [Function.bind(function, LABEL) for function in functions]
    with monkeypatch.context() as patch:
        patch.setattr(capture, "MIN_TABLE_LENGTH", sys.maxsize)
        whole = [Function.bind(function, LABEL) for function in functions]
    assert [len(each.tables) for each in bound + whole] == [1, 1, 0, 0]
    for value in (7, "changed"):
        module.TABLE[7] = value
        assert digest_of(bound) == digest_of(whole)
        assert apply(module.f, [-7]) == [value]
    del sys.modules["with_a_table"]
