import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

FIXED = ["--chunk-size", "1MB", "--buffer", "99", "--reader", "parallel"]


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_no_real_output_is_touched(script, command):
    with closing(sqlite3.connect("data.db")) as database:
        database.execute("CREATE TABLE rows (n INTEGER)")
    Path("parts").mkdir()
    for earlier in ("out.txt", "parts/part-00000.jsonl", "bad.jsonl"):
        Path(earlier).write_text("from an earlier run\n")
    name = script("""
        import sqlite3
        numbers = fm.from_iterable(["1", "x", "3"]).map(int, on_error=fm.dead_letter("bad.jsonl"))
        rows = numbers.map(lambda n: {"n": n})
        assert numbers.map(str).write_text("out.txt") == 2
        assert rows.write_jsonl("parts/") == rows.write_csv("-") == 2
        assert rows.write_database(lambda: sqlite3.connect("data.db"), "rows") == 2
        assert numbers.collect() == [1, 3]
        print("noise")
        rows.cache().write_csv("new/")
        open("went on", "w").close()
    """)
    before = everything()
    result = command(
        "tune", "--action", "6", "--checkpoint", "saved", "--parallelism=2", *FIXED, name
    )
    assert result.stdout == "--parallelism 2 --chunk-size 1MB --buffer 99 --reader parallel\n"
    assert "Tuning write_csv('new/'" in result.stderr and "on all of its input" in result.stderr
    assert everything() == before


def test_a_huge_input_is_sampled_and_only_the_free_options_are_tried(script, command):
    name = script("fm.from_iterable(range(10**15)).map(lambda n: time.sleep(0.001)).count()")
    result = command("tune", "--budget", "15", "--parallelism=2", *FIXED[:4], name)
    assert result.returncode == 0, result.stderr
    assert "on the beginning of its input" in result.stderr
    assert "--reader multiplex" in result.stderr and "--buffer" not in result.stderr


def test_a_slow_function_is_given_a_small_sample(script, command):
    Path("lines.txt").write_text("x\n" * 500_000)
    name = script("fm.read_text('lines.txt').map(lambda line: time.sleep(0.01)).count()")
    result = command("tune", "--budget", "20", "--parallelism=2", *FIXED, name)
    assert "on the beginning of its input" in result.stderr


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("pass", [], "ran no action"),
        ("fm.from_iterable([]).count()", ["--action", "2"], "ran only 1"),
        ("fm.from_iterable([99]).map(time.sleep).count()", ["--budget", "0.5"], "Raise --budget"),
        ("fm.from_iterable('x').map(int).count()", [], "StepError"),
    ],
)
def test_what_cannot_be_tuned_says_why(script, command, source, arguments, message):
    result = command("tune", *arguments, script(source))
    assert result.returncode and not result.stdout
    assert message in result.stderr
