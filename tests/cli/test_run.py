import subprocess
import sys
from dataclasses import fields
from importlib import import_module

import pytest

from flowmr.cli.flags import flag
from flowmr.cli.main import main
from flowmr.config.options import Options


def test_a_script_sees_what_it_would_under_python(script, command):
    script("VALUE = 7", "jobs/beside.py")
    name = script(
        """
        import atexit, beside, pickle
        class Point: pass
        print(sys.argv, sys.path[0], __name__, __file__, __spec__, beside.VALUE, sorted(globals()))
        atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Point()))) is Point))
        sys.exit(3)
        """,
        "jobs/job.py",
    )
    arguments = [name, "--", "--buffer", "x", "--help"]
    ours = command("run", *arguments)
    theirs = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    expected = theirs.stdout.replace("'__annotations__', ", "")
    assert (ours.returncode, ours.stdout, ours.stderr) == (3, expected, "")


def test_flags_beat_code_and_the_scripts_classes_come_back(script, command):
    name = script("""
        from dataclasses import dataclass
        @dataclass
        class Point:
            x: int
        fm.configure(native=True, mappers=1)
        flow = fm.from_iterable([1]).map(lambda x: Point(x))
        print(flow.collect() == [Point(1)], "mappers=3" in flow.explain())
    """)
    assert command("run", "--mappers", "3", name).stdout == "True True\n"


@pytest.mark.parametrize(
    ("source", "status", "words"),
    [
        ("1 / 0", 1, ["line 2", "ZeroDivisionError"]),
        ("def", 1, ["line 2", "SyntaxError"]),
        ("fm.read_txt('absent')", 1, ["line 2", "AttributeError", "read_txt"]),
        ("(lambda: fm.from_iterable('x')[0])()", 1, ["in <lambda>", "flow.take(n)"]),
        ("fm.read_text('absent').count()", 1, ["line 2", "InputError", "absent"]),
        ("fm.configure(reader='fast')", 2, ["line 2", "'parallel', 'multiplex'"]),
        ("fm.from_iterable('x').map(lambda s: int(s)).count()", 1, ["line 2", "record: 'x'"]),
        ("read, write = os.pipe(); os.close(read); os.write(write, b'x')", 1, ["BrokenPipe"]),
    ],
)
def test_a_mistake_takes_a_few_lines_and_none_of_flowmrs_frames(
    script, command, source, status, words
):
    result = command("run", "--engine", "inline", script(source))
    assert result.returncode == status
    assert [word for word in words if word not in result.stderr] == []
    assert all("job.py" in line for line in result.stderr.splitlines() if 'File "' in line)
    assert len(result.stderr.splitlines()) <= 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--chunk-size", "big", "job.py"], "--chunk-size must be a number of bytes"),
        (["absent.py"], "cannot open the script"),
        (["--report", "run.txt", "job.py"], ".json or .html"),
        (["--report", "absent/run.html", "job.py"], "there is no directory"),
    ],
)
def test_bad_arguments_are_refused_before_the_script_runs(script, capsys, arguments, message):
    script("raise AssertionError")
    assert main(["run", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize(
    "source",
    [
        "while True: print('x')",
        "fm.from_iterable(range(10**9)).map(str).write_text('-')",
        "fm.from_iterable(range(10**9)).map(print).count()",
    ],
)
def test_a_closed_pipe_ends_the_command_quietly(script, source):
    words = [sys.executable, "-m", "flowmr", "run", script(source)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_explain_prints_the_first_plan_and_runs_nothing(script, command, tmp_path):
    name = script("""
        try:
            fm.from_iterable(["a b"]).flat_map(str.split).distinct().write_text("out.txt")
        except Exception:
            pass
        print("went on")
    """)
    result = command("explain", "--reducers", "5", name)
    assert (result.returncode, result.stderr) == (0, "")
    assert "reducers=5" in result.stdout and "[native]" in result.stdout
    assert result.stdout.endswith("write_text('out.txt')\n")
    assert [each.name for each in tmp_path.iterdir()] == [name]
    assert "ran no action" in command("explain", script("fm.from_iterable([])")).stderr


def test_explain_stops_an_async_script_quietly(script, command):
    name = script("""
        import asyncio
        async def main():
            await asyncio.gather(*(fm.from_iterable([n]).aio.count() for n in range(2)))
        asyncio.run(main())
    """)
    result = command("explain", name)
    assert (result.returncode, result.stdout.count("count()"), result.stderr) == (0, 1, "")


def test_stats_include_the_actions_of_the_scripts_threads(script, command):
    name = script("""
        import threading
        thread = threading.Thread(target=fm.from_iterable([1]).count)
        thread.start()
        thread.join()
    """)
    assert "count() took" in command("run", "--stats", "--engine", "inline", name).stderr


@pytest.mark.parametrize("name", ["explain", "tune"])
def test_a_dry_command_lets_no_late_thread_or_exit_handler_write(script, command, tmp_path, name):
    job = script("""
        import atexit, threading
        flow = fm.from_iterable(["a"])
        def write_late():
            threading.main_thread().join()
            print("thread ran", file=sys.stderr)
            flow.write_text("thread.txt")
        threading.Thread(target=write_late).start()
        atexit.register(flow.write_text, "exit.txt")
        flow.count()
    """)
    assert "thread ran" in command(name, "--engine", "inline", job).stderr
    assert [each.name for each in tmp_path.iterdir()] == [job]


@pytest.mark.parametrize("name", ["run", "explain", "tune"])
def test_help_has_every_option_and_examples(capsys, name):
    with pytest.raises(SystemExit, match="0"):
        import_module(f"flowmr.cli.{name}").main(["--help"])
    text = capsys.readouterr().out
    assert all(flag(option.name) in text for option in fields(Options))
    assert f"examples:\n  flowmr {name}" in text


def test_a_script_without_a_command_is_shown_the_command(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["job.py", "my books"])
    assert "flowmr run job.py 'my books'" in capsys.readouterr().err


def test_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out.startswith("flowmr ")
