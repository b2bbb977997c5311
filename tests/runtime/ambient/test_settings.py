"""The caller's settings hold wherever a function runs, and for that action alone."""

import asyncio
import calendar
import decimal
import operator
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

from support.run_python import python

import flowmr as fm

THIRD = Decimal("0.33")


def third(n):
    return Decimal(n) / 3


async def third_later(n):
    await asyncio.sleep(0)
    return third(n)


def test_the_decimal_context_holds_in_every_kind_of_function(engine, tmp_path):
    (path := tmp_path / "a.csv").write_text("n\n1\n")
    one, close = fm.from_iterable([1]), [Decimal("1.02"), Decimal("1.01")]
    pairs = fm.from_iterable([("k", Decimal(100)), ("k", Decimal(1))])
    with decimal.localcontext(prec=2):
        assert one.map(third, concurrency=2).collect() == one.map(third_later).collect() == [THIRD]
        assert fm.read_csv(path, types={"n": third}).collect() == [{"n": THIRD}]
        assert fm.from_iterable(close).sort_by(lambda n: +n).collect() == close
        assert pairs.reduce_by_key(operator.add).collect() == [("k", 100)]
        assert pairs.values().sum() == 100


def test_readers_and_writers_lose_no_digits_to_the_context(tmp_path):
    rows = [{"n": Decimal("123456.789")}, {"n": Decimal("-1234567890123456789012345.001")}]
    with decimal.localcontext(prec=2, traps=[decimal.Inexact, decimal.Rounded]):
        fm.from_iterable(rows).write_parquet(tmp_path / "a.parquet")
        fm.read_parquet(tmp_path / "a.parquet").write_csv(tmp_path / "a.csv")
        assert fm.read_csv(tmp_path / "a.csv", types={"n": Decimal}).collect() == rows


def test_actions_at_once_keep_their_own_contexts():
    started = threading.Barrier(3)

    def divide(digits):
        with decimal.localcontext(prec=digits):
            started.wait()
            return set(fm.from_iterable([1] * 3000).map(third).map(str).collect())

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(divide, [1, 2, 3])) == [{"0.3"}, {"0.33"}, {"0.333"}]


def test_a_module_s_body_sees_and_leaves_the_settings_as_in_the_caller(engine, write_module):
    with decimal.localcontext(), warnings.catch_warnings(action="ignore"):
        module = write_module("""
            import calendar, contextvars, decimal, warnings

            THIRD = decimal.Decimal(1) / 3
            decimal.getcontext().prec = 6
            calendar.setfirstweekday(calendar.SUNDAY)
            warnings.warn("this module is old")
            tenant = contextvars.ContextVar("tenant", default="nobody")

            class Step:
                def __call__(self, n):
                    return THIRD, decimal.Decimal(n) / 3, calendar.firstweekday(), tenant.get()
        """)
    calendar.setfirstweekday(calendar.MONDAY)
    flow = fm.from_iterable([1]).map(module.Step())
    with decimal.localcontext(prec=2), warnings.catch_warnings(action="error"):
        token = module.tenant.set("acme")
        assert flow.collect() == [(module.THIRD, THIRD, 0, "acme")]
        module.tenant.reset(token)
    assert flow.collect() == [module.Step()(1)]


def test_a_script_s_flags_and_settings_reach_new_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """if True:
        import flowmr as fm, logging, socket, sys, warnings
        import numpy
        socket.setdefaulttimeout(0.01)
        logging.basicConfig(filename="job.log", level=logging.INFO, format="%(message)s")

        def step(n):
            logging.info("record %d", n)
            try:
                warnings.warn("odd")
            except UserWarning:
                return sys.flags.utf8_mode, "numpy" in sys.modules

        def hashes(workers):
            with fm.options(parallelism=workers):
                return fm.from_iterable("a").map(lambda it: print("worker") or hash(it)).collect()

        with fm.options(parallelism=1):
            print(fm.from_iterable([1]).map(step).collect())
        print(hashes(1) == hashes(2))
    """
    printed = python("-Xutf8", "-Werror::UserWarning", "-c", source, PYTHONUNBUFFERED="")
    assert printed.splitlines() == ["[(1, False)]", "worker", "worker", "True"]
    assert Path("job.log").read_text() == "record 1\n"
