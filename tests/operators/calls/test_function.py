import contextlib
import importlib
import re
import sqlite3
import subprocess
import sys
import threading
from functools import partial
from types import SimpleNamespace

import pytest

import flowmr as fm
from flowmr.errors import PlanError, StepError
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.elementwise.steps import Map

LABEL = Label("map", "f", "job.py:3")


def test_what_is_not_callable_is_refused():
    with pytest.raises(PlanError, match=r"job.py:3 needs a function.*row\['price'\]"):
        Function.bind("price", LABEL)


def test_a_capture_that_cannot_travel_is_named():
    lock, settings = threading.Lock(), SimpleNamespace(pool=[sqlite3.connect(":memory:")])
    with open(__file__) as file:
        for name, function in {
            "`lock`": lambda x: lock,
            "`settings.pool[0]`": lambda x: settings,
            "`file`": lambda x: (lambda: file)(),
            "`guard`": lambda x, guard=lock: x,
            "`key`": partial(max, key=lock),
        }.items():
            with pytest.raises(PlanError, match=r"(?s)job.py:3.*fm\.resource") as caught:
                Function.bind(function, LABEL)
            assert name in str(caught.value)
    settings.pool[0].close()


def test_the_advice_for_a_lock_works_when_followed():
    lock = threading.Lock()
    with pytest.raises(PlanError) as caught:
        Function.bind(lambda _: lock, LABEL)
    names = {"fm": fm, "contextlib": contextlib, "threading": threading}
    handle = eval(re.search(r"handle = (.*), then", str(caught.value))[1], names)

    def guarded(n):
        with handle.get():
            return n

    assert fm.from_iterable([1, 2]).map(guarded).collect() == [1, 2]


def test_a_modules_plain_globals_are_bound_with_its_function(tmp_path, monkeypatch):
    source = "K = 1\nSKIP = []\ndef scale(x): return x * K\ndef f(x): return scale(x), len(SKIP)"
    (tmp_path / "scaling.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module, bound = importlib.import_module("scaling"), []
    for module.K in (2, 3):
        bound.append(Function.bind(module.f, LABEL))
        module.SKIP.append(0)
    del sys.modules["scaling"]
    assert [each.load()(10) for each in bound] == [(20, 0), (30, 1)]
    assert sys.modules.pop("scaling").K == 1


def test_a_modules_objects_are_bound_too_and_the_unchanged_stay_its_own(tmp_path, monkeypatch):
    source = """
import re, threading
PATTERN, MODEL, MISSING, LOCK = re.compile("a"), None, object(), threading.Lock()
def f(x): return PATTERN.pattern, MODEL.size, MISSING, LOCK
"""
    (tmp_path / "matching.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("matching")
    module.PATTERN, module.MODEL = module.re.compile("b"), SimpleNamespace(size=9)
    bound = Function.bind(module.f, LABEL)
    del sys.modules["matching"]
    result, fresh = bound.load()(0), sys.modules.pop("matching")
    assert result == ("b", 9, fresh.MISSING, fresh.LOCK)


def test_a_scripts_cached_functions_and_resources_freeze_alike_in_every_run():
    script = """
import functools, sys
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.calls.resources import resource
handle = resource(dict)
@functools.cache
def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)
sys.stdout.buffer.write(Function.bind(lambda n: handle and fib(n), Label("map")).pickled)
"""
    first, second = (subprocess.check_output([sys.executable, "-c", script]) for _ in range(2))
    assert first == second
    assert Function(first).load()(80) == 23416728348467685


async def test_a_traceback_starts_in_the_users_code(worker):
    with pytest.raises(StepError) as caught:
        await worker.run([0], worker.step(Map, lambda n: 1 / n))
    assert __file__ in caught.value.traceback.splitlines()[1]
