import re
import sys
import types
from collections import Counter

import pytest

import flowmr as fm
from flowmr.compiler.frontend.captures import MAX_SNAPSHOT_ITEMS, take_snapshot
from flowmr.compiler.native_function import compile_native


@pytest.mark.parametrize(
    "change",
    [
        "table['a'][0].append(2)",
        "table['a'][0][0] = 1.0",
        "table['b'].add(3)",
        "table['c'] = None",
        "table['a'] = table.pop('a')",
        "table['z'] = table.pop('b')",
    ],
)
def test_any_change_at_any_depth_is_seen(change):
    table = {"a": ([1], re.compile("x")), "b": {1, 2}}
    snapshot = take_snapshot(table)
    assert snapshot.is_current()
    exec(change)
    assert not snapshot.is_current()


def test_what_cannot_be_checked_cheaply_has_no_snapshot():
    deep = []
    for _ in range(100):
        deep = [deep]
    for value in (deep, [0] * (MAX_SNAPSHOT_ITEMS + 1), [Counter()], {1: types.SimpleNamespace()}):
        assert take_snapshot(value) is None


def test_a_part_that_is_held_many_times_is_listed_once():
    part = list(range(10_000))
    table = [(part,)] * 10_000
    table.append(table)
    snapshot = take_snapshot(table)
    assert snapshot.is_current()
    assert id(part) in snapshot.find_shared_parts()
    part[-1] = None
    assert not snapshot.is_current()


@pytest.fixture
def module(monkeypatch):
    module = types.ModuleType("seen_words")
    monkeypatch.setitem(sys.modules, "seen_words", module)
    source = """
SEEN = set()
def note(x): SEEN.add(x); return x
def is_seen(x): return x in SEEN
def shout(x): return print(x) if x < 0 else x in SEEN
"""
    exec(source, vars(module))
    return module


def test_a_step_sees_what_an_earlier_one_adds_to_a_modules_set(module):
    numbers = fm.from_iterable(range(20_000)).map(module.note).filter(module.is_seen)
    with fm.options(engine="inline"):
        assert numbers.count() == 20_000


def test_a_function_with_a_path_in_python_takes_no_modules_set_as_constant(module):
    assert compile_native(module.is_seen).obstacles == ()
    assert "belongs to an imported module" in compile_native(module.shout).reason
