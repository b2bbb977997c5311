"""A small job pays for no event loop or process, and a large one starts its fork server early."""

import math
import os
import random
import re
from time import sleep

import pytest
from support.run_python import script

from flowmr.engines.small.effects import seems_impure


def test_a_small_job_imports_no_event_loop_and_starts_no_process(put):
    put("t.csv", "city,n\na,1\na,2\n")
    source = """
        import sys
        rows = fm.read_csv("t.csv", types={"n": int}).map(lambda row: (row["city"], row["n"]))
        rows.reduce_by_key(max).join(fm.from_iterable([("a", 0)])).sort_by().write_jsonl("out")
        print(fm.last_run().native_fraction, sys.modules.keys() & {"asyncio", "subprocess"})
    """
    assert script(source) == "1.0 set()"


def test_the_fork_server_starts_before_the_api_loads_if_the_input_is_large(put):
    put("large.txt", "x" * (2 << 20))
    source = """
        import sys
        def watch(event, arguments):
            if event == "subprocess.Popen":
                print("flowmr.api.flow" in sys.modules)
        sys.addaudithook(watch)
        print(fm.read_text("large.txt").count())
    """
    assert script(source).split() == ["False", "1"]


@pytest.mark.parametrize(
    "statement",
    [
        "fm.read_text('large.txt')",
        "fm.read_parquet('large.txt')",
        "fm.from_iterable(iter('ab'))",
        "fm.from_iterable('ab').map(lambda letter: sys.getrefcount(letter))",
        "fm.follow('large.txt')",
    ],
)
def test_the_fork_server_starts_before_the_compiler_loads_though_the_api_is_loaded(put, statement):
    put("large.txt", "x" * (2 << 20))
    source = f"""
        import sys
        def watch(event, arguments):
            if event == "subprocess.Popen":
                print("flowmr.compiler.ir.tree" in sys.modules)
        fm.Flow
        sys.addaudithook(watch)
        {statement}
    """
    assert script(source) == "False"


def test_a_function_seems_impure_if_it_names_a_library_function_with_effects():
    impure = [print_twice, lambda n: print_twice(n), lambda n: sleep(n), os.stat]
    impure += [lambda n: random.random(), lambda n: os.getpid()]
    pure = [str.split, max, math.sqrt, re.compile("a").findall, lambda n: isinstance(n, int)]
    pure += [lambda n: math.sqrt(n), lambda n: os.path.basename(n), lambda n: re.split("a", n)]
    assert [each for each in impure + pure if seems_impure(each)] == impure


def print_twice(value):
    print(value, value)


def test_the_event_loop_can_still_be_imported_after_the_main_thread_has_ended():
    source = """
        import threading
        flow = fm.from_iterable(iter("ab"))
        def run():
            threading.main_thread().join()
            import uvloop
            print("imported")
        threading.Thread(target=run).start()
    """
    assert script(source) == "imported"
