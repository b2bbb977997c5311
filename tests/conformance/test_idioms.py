"""The standard library's everyday idioms give plain Python's result on every engine.

A row is a generator. It sets the scene as a script would, yields a function and its inputs, and
then clears up. The function is compared again after that, since warm workers must forget the scene.
"""

import calendar
import csv
import decimal
import locale
import logging
import mimetypes
import os
import random
import socket
import sys
import tempfile
import warnings
from contextlib import contextmanager
from decimal import Decimal

import pytest

import flowmr as fm

IDIOMS = {}


def idiom(row):
    IDIOMS[row.__name__] = contextmanager(row)
    return row


@contextmanager
def setting(read, write, value):
    usual = read()
    write(value)
    try:
        yield
    finally:
        write(usual)


@idiom
def decimal_rounding():
    with decimal.localcontext(rounding=decimal.ROUND_HALF_UP):
        yield lambda n: n.quantize(Decimal("0.01")), [Decimal("0.125"), Decimal("-2.665")]


@idiom
def decimal_precision():
    with decimal.localcontext():
        decimal.getcontext().prec = 5
        yield lambda n: (n / 3, n * n), [Decimal(1), Decimal("1234.5")]


@idiom
def decimal_traps():
    with decimal.localcontext(traps=[decimal.Inexact]):
        yield lambda n: 1 / n, [Decimal(0), Decimal(3), Decimal(4)]


@idiom
def decimal_default_context():
    def divide_in_a_thread(n):
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: n / 3).result()

    decimal.getcontext()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(decimal.DefaultContext, "prec", 3)
        yield divide_in_a_thread, [Decimal(1)]


@idiom
def seeding_the_random_module():
    yield lambda n: (random.seed(n), random.random(), random.gauss()), [1, 2, 3]


@idiom
def warnings_as_errors():
    with warnings.catch_warnings(action="error", category=FutureWarning):
        warnings.simplefilter("ignore", UserWarning)
        yield lambda kind: warnings.warn("soon", kind, 1), [FutureWarning, UserWarning]


@idiom
def logging_levels():
    log = logging.getLogger("idioms")
    with setting(lambda: log.level, log.setLevel, 15):
        yield lambda n: log.getChild("step").isEnabledFor(n), [10, 15, 20]


@idiom
def logging_disable():
    with setting(lambda: logging.root.manager.disable, logging.disable, logging.ERROR):
        yield lambda n: logging.root.isEnabledFor(n), [40, 50]


@idiom
def recursion_limit():
    def depth(n):
        return n and 1 + depth(n - 1)

    with setting(sys.getrecursionlimit, sys.setrecursionlimit, 6000):
        yield depth, [4000]


@idiom
def more_digits():
    with setting(sys.get_int_max_str_digits, sys.set_int_max_str_digits, 0):
        yield lambda n: len(str(10**n)), [5000]


@idiom
def fewer_digits():
    with setting(sys.get_int_max_str_digits, sys.set_int_max_str_digits, 640):
        yield lambda text: int(text), ["0" * 1000, "7"]


@idiom
def csv_field_limit():
    with setting(csv.field_size_limit, csv.field_size_limit, 4):
        yield lambda line: next(csv.reader([line])), ["a,b", "longer"]


@idiom
def csv_dialect():
    csv.register_dialect("pipes", delimiter="|", quoting=csv.QUOTE_NONE)
    yield lambda line: next(csv.reader([line], "pipes")), ['a|"b"']
    csv.unregister_dialect("pipes")


@idiom
def socket_timeout():
    with setting(socket.getdefaulttimeout, socket.setdefaulttimeout, 7.5):
        yield lambda _: socket.getdefaulttimeout(), [0]


@idiom
def first_weekday():
    with setting(calendar.firstweekday, calendar.setfirstweekday, calendar.SUNDAY):
        yield lambda month: calendar.monthcalendar(2024, month)[0], [1, 2]


@idiom
def mime_type():
    mimetypes.add_type("application/x-idiom", ".idiom")
    yield lambda name: mimetypes.guess_type(name), ["a.idiom", "a.html"]
    del mimetypes.types_map[".idiom"]


@idiom
def collation():
    with setting(
        lambda: locale.setlocale(locale.LC_COLLATE),
        lambda name: locale.setlocale(locale.LC_COLLATE, name),
        "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
    ):
        yield lambda _: locale.setlocale(locale.LC_COLLATE), [0]


@idiom
def numpy_errors():
    import numpy as np

    with np.errstate(divide="raise"), np.printoptions(precision=2):
        yield lambda n: str(np.ones(1) / n), [0, 3]


@idiom
def temporary_directory():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", os.getcwd())
        yield lambda _: tempfile.gettempdir(), [0]


@idiom
def umask():
    usual = os.umask(0o027)
    yield lambda _: (mask := os.umask(0o027), os.umask(mask))[0], [0]
    os.umask(usual)


# A cluster's nodes keep their own.
OF_THE_MACHINE = {"temporary_directory", "umask"}


def compare(function, inputs):
    """Results are compared as text, which tells `Decimal("1.0")` from `Decimal(1)`."""
    good, expected = [], []
    for each in inputs:
        try:
            expected.append(repr(function(each)))
            good.append(each)
        except Exception as error:
            with pytest.raises(fm.StepError) as failure:
                fm.from_iterable([each]).map(function).collect()
            assert type(failure.value.__cause__) is type(error)
    assert list(map(repr, fm.from_iterable(good).map(function).collect())) == expected


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_gives_what_plain_python_does(engine, name):
    if engine == "ray" and name in OF_THE_MACHINE:
        pytest.skip("a node has its own")
    with IDIOMS[name]() as (function, inputs):
        compare(function, inputs)
    with warnings.catch_warnings(action="ignore"):
        compare(function, inputs)
