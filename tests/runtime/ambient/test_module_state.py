"""Sending a module's settings breaks nothing that a worker must set up for itself."""

import contextvars
import os
import re
import sys
import threading
import warnings

import pytest

import flowmr as fm

ONE = fm.from_iterable([1])
SELF_MADE = """
    import codecs, os, sqlite3, tempfile, threading

    LOCK, SEEN, STATE = threading.Lock(), [], {"pid": os.getpid(), "limit": 1}
    _db, _is_open, _is_registered, _is_loaded, UNIT, SCRATCH = None, False, False, False, "m", None

    def connect():
        return sqlite3.connect(":memory:", check_same_thread=False)

    class Output:
        def __init__(self):
            descriptor = os.open(os.devnull, os.O_WRONLY)
            self.descriptor, self.pid = descriptor, os.getpid()
            self.prefix = "a"

    class Client:
        def __init__(self):
            self.is_open, self.db = False, None

        def open(self):
            self.db = connect()

        def ask(self):
            if not self.is_open:
                self.open()
                self.is_open = True
            return self.db.total_changes

    OUTPUT, CLIENT = Output(), Client()

    def open_db():
        global _db
        _db = connect()

    def ask():
        global _is_open
        if not _is_open:
            open_db()
            SEEN.append("opened")
            _is_open = True
        return _db.total_changes, SEEN

    def decode():
        global _is_registered
        if not _is_registered:
            codecs.register_error(__name__, lambda error: ("?", error.end))
            _is_registered = True
        return bytes([255]).decode(errors=__name__)

    def load(unit="default"):
        global _is_loaded, UNIT
        with LOCK:
            if not _is_loaded:
                UNIT = unit
                _is_loaded = True
        return UNIT

    def make_scratch():
        global SCRATCH
        SCRATCH = tempfile.mkdtemp()
"""


def test_what_a_module_sets_up_is_each_worker_s_own_and_its_settings_are_not(write_module):
    it = write_module(SELF_MADE)

    def use(_):
        are_own = it.OUTPUT.pid == it.STATE["pid"] == os.getpid()
        settings = it.OUTPUT.prefix, it.STATE["limit"], it.load(), it.SCRATCH
        written = os.write(it.OUTPUT.descriptor, b"x")
        return are_own, written, it.ask(), it.CLIENT.ask(), it.decode(), settings

    it.OUTPUT.prefix, it.STATE["limit"] = "b", 2
    it.load("km")
    it.make_scratch()
    os.rmdir(it.SCRATCH)
    expected = [use(1)]
    assert ONE.map(use).collect() == ONE.map(use).collect() == expected
    os.close(it.OUTPUT.descriptor)


def test_a_worker_keeps_what_it_has_loaded_until_its_settings_change(write_module):
    it = write_module("""
        PATH, LIMIT, _model, _memo = "a", 1, None, {}

        def load():
            global _model
            _model = _model or [PATH, iter(range(9))]
            return _model[0], next(_model[1])

        def look_up(n):
            if (n, n) not in _memo:
                _memo[n, n] = PATH
            return _memo[n, n]

        class Index:
            def __init__(self):
                self.path = None

            def get(self):
                self.path = self.path or PATH
                return self.path

        INDEX = Index()
    """)
    flow = ONE.map(lambda n: (*it.load(), it.look_up(n), it.INDEX.get(), it.LIMIT))
    with fm.options(parallelism=1):
        for it.PATH in "aba":
            for it.LIMIT in range(2):
                assert flow.collect() == [(it.PATH, it.LIMIT, it.PATH, it.PATH, it.LIMIT)]


def test_inline_warns_of_a_class_that_workers_would_see_as_it_was():
    class Rule:
        limit, calls = 1, 0

    def step(_):
        Rule.calls += 1
        return Rule.limit

    flow = ONE.map(step)
    with fm.options(engine="inline"):
        assert flow.collect() == flow.collect() == [1]
        Rule.limit = 2
        with pytest.warns(RuntimeWarning, match="Rule.limit has changed"):
            assert flow.collect() == [2]
    assert flow.collect() == [1]


def test_what_a_module_shares_with_a_library_is_still_shared(write_module, tmp_path, monkeypatch):
    (package := tmp_path / "site-packages" / "plotter").mkdir(parents=True)
    (package / "__init__.py").write_text("from plotter.core import STYLE, get_style")
    (package / "core.py").write_text("STYLE = {}\ndef get_style(): return STYLE")
    monkeypatch.syspath_prepend(package.parent)
    it = write_module("""
        from os import environ
        from sys import path
        from plotter import STYLE, get_style

        def read():
            return environ, path, STYLE, get_style()
    """)
    it.STYLE["width"] = 2

    def use(_):
        environ, path, style, used = it.read()
        return environ is os.environ, path is sys.path, style is used, used["width"]

    assert ONE.map(use).collect() == [(True, True, True, 2)]
    del sys.modules["plotter"], sys.modules["plotter.core"]


def test_a_script_s_context_variable_has_the_caller_s_value(engine, monkeypatch):
    for default in "ab":
        tenant = contextvars.ContextVar("tenant", default=default)
        monkeypatch.setattr(sys.modules["__main__"], "tenant", tenant, raising=False)
        flow = ONE.map(lambda _, it=tenant: it.get())
        token = tenant.set("acme")
        assert flow.collect() == ["acme"]
        tenant.reset(token)
        assert flow.collect() == [default]


def test_a_module_that_no_function_uses_is_not_imported(write_module, tmp_path):
    app = write_module(f"""
        import contextvars

        with open({str(tmp_path / "imports")!r}, "a") as file:
            file.write("x")
        LIMIT, request = 1, contextvars.ContextVar("request")
        request.set(1)

        class Match:
            def group(self):
                return LIMIT
    """)
    app.LIMIT = 2
    texts = fm.from_iterable(iter("a"))
    assert texts.map(lambda text: re.search("a", text).group()).collect() == ["a"]
    assert (tmp_path / "imports").read_text() == "x"
    assert fm.from_iterable(iter([app.Match()])).map(lambda it: it.group()).collect() == [2]


def test_a_registered_function_that_cannot_be_sent_brings_a_warning(write_module):
    it = write_module("""
        import threading

        def locked(function, lock=threading.Lock()):
            return lambda: lock and function()

        HANDLERS, RULES, LOCK, _made = {"own": locked(int)}, [], threading.Lock(), {}

        def make(key):
            if key not in _made:
                _made[key] = locked(int)
            return _made[key]()
    """)
    flow = ONE.map(lambda _: (len(it.HANDLERS), len(it.RULES), bool(it.LOCK), it.make("a")))
    it.make("a")
    with warnings.catch_warnings(action="error"):
        assert flow.collect() == [(1, 0, True, 0)]
    lock = threading.Lock()
    it.HANDLERS["late"] = lambda: lock
    it.RULES.append(lambda: lock)
    with pytest.warns(RuntimeWarning, match="cannot be pickled") as caught:
        flow.collect()
    places = {re.search(r" in \w+\.(\S+),", str(each.message))[1] for each in caught}
    assert places == {"HANDLERS.late", "RULES"}
