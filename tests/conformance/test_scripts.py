"""A script needs no guard and no context, wherever it is run from."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.run_python import python, script

import flowmr as fm

WORD_COUNT = """\
import flowmr as fm
words = fm.from_iterable(["to be or", "not to be to"]).flat_map(lambda line: line.split(" "))
counts = words.map(lambda word: (word, 1)).reduce_by_key(lambda a, b: a + b)
print(counts.top(2, key=lambda pair: pair[1]))
"""


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        ["job.py"],
        ["-m", "job"],
        ["-c", WORD_COUNT],
        ["-"],
        ["-i"],
        ["-m", "flowmr", "run", "job.py"],
    ],
    ids=["file", "module", "-c", "standard input", "REPL", "flowmr run"],
)
def test_a_script_runs_the_same_from_anywhere(arguments):
    Path("job.py").write_text(WORD_COUNT)
    assert python(*arguments, stdin=WORD_COUNT) == "[('to', 3), ('be', 2)]"


def total(n):
    return fm.from_iterable(range(n)).map(lambda x: fm.increment("seen") or x).sum()


def test_each_thread_has_its_own_run_and_stats():
    with ThreadPoolExecutor(2) as threads:
        results = threads.map(lambda n: (total(n), fm.last_run().counters["seen"]), [10, 100])
    assert list(results) == [(45, 10), (4950, 100)]


async def test_a_blocking_action_works_inside_a_running_loop():
    assert asyncio.get_running_loop().is_running()
    assert total(10) == 45


def test_standard_input_and_output_are_files_named_by_a_dash():
    source = 'fm.read_text("-").map(str.upper).sort_by().write_text("-")'
    assert script(source, stdin="b\nc\na\n") == "A\nB\nC"


def test_no_optional_library_is_needed_or_loaded():
    source = """
        import sys
        from flowmr import *
        from_iterable("abc").map(str.upper).frequencies().write_jsonl("out.jsonl")
        read_jsonl("out.jsonl").write_csv("out.csv", names=["letter", "count"])
        rows = read_csv("out.csv").map_batches(list).count()
        print(rows, sys.modules.keys() & {"duckdb", "fsspec", "numpy", "pyarrow", "ray", "rich"})
    """
    for name in ["duckdb", "fsspec", "numpy", "pyarrow", "ray"]:
        Path(f"{name}.py").write_text("raise ImportError('not installed')")
    assert script(source) == "3 set()"


def test_a_missing_extra_is_named():
    Path("pyarrow.py").write_text("raise ImportError('not installed')")
    source = """
        rows = fm.from_iterable([{"a": 1}])
        for action in [rows.to_arrow, lambda: rows.write_parquet("out.parquet")]:
            try:
                action()
            except fm.ConfigError as error:
                print("flowmr[arrow]" in str(error))
    """
    assert script(source).split() == ["True", "True"]


def test_the_scripts_own_classes_come_back_as_themselves():
    source = """
        import dataclasses, enum
        class Colour(enum.Enum):
            RED = 1
            BLUE = 2
        @dataclasses.dataclass(frozen=True)
        class Pixel:
            colour: Colour
            def scale(self):
                return SCALE
        SCALE, method = 1, Pixel.scale
        pixels = fm.from_iterable(range(50)).map(lambda n: Pixel(Colour(n % 2 + 1)))
        counts = dict(pixels.frequencies().collect())
        SCALE = 2
        assert counts == {Pixel(Colour.RED): 25, Pixel(Colour.BLUE): 25}
        assert all(type(p) is Pixel and p.colour is Colour(p.colour.value) for p in counts)
        print(Pixel.scale is method, [each.scale() for each in counts])
    """
    assert script(source, PYTHONHASHSEED="random") == "True [2, 2]"


def test_a_sort_that_spills_many_runs_needs_few_descriptors():
    source = """
        fm.configure(parallelism=2, memory="64KB", buffer=100)
        lines = fm.from_iterable(range(30_000)).map(lambda n: f"{n * 7919 % 30_000:0100}")
        print(lines.sort_by().map(int).collect() == list(range(30_000)))
        print(fm.last_run().spilled_bytes > 30_000 * 100)
    """
    assert script(source, limit="-n 64").split() == ["True", "True"]


def test_a_disk_that_takes_no_more_leaves_the_earlier_output_and_nothing_else():
    Path("out.txt").write_text("earlier\n")
    source = """
        fm.configure(parallelism=2, memory="256KB", temp_dir="spill")
        lines = fm.from_iterable(range(40_000)).map(lambda n: f"{n * 7919 % 40_000:0200}")
        for flow in [lines, lines.sort_by(), lines.cache(), lines.distinct()]:
            try:
                flow.write_text("out.txt")
            except fm.OutputError:
                print("refused")
    """
    assert script(source, limit="-f 1024").split() == ["refused"] * 4
    assert Path("out.txt").read_text() == "earlier\n"
    assert sorted(map(str, Path().rglob("*"))) == ["out.txt", "script.py", "spill"]
