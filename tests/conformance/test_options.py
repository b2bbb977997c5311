"""Options come from flags, code and variables, in that order of precedence."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields
from pathlib import Path

import pytest
from support.run_python import python

import flowmr as fm
from flowmr.config.options import Options
from flowmr.config.precedence import current_options

# For each option: a value as text, what that means, and a value that is refused.
VALUES = {
    "parallelism": ("3", 3, 0),
    "mappers": ("5", 5, 1.5),
    "reducers": ("7", 7, True),
    "buffer": ("16", 16, -1),
    "chunk_size": ("8MB", 8 << 20, "8 parsecs"),
    "reader": ("multiplex", "multiplex", "serial"),
    "memory": ("1.5gb", 3 << 29, 0),
    "temp_dir": ("/", "/", 7),
    "worker_retries": ("0", 0, "many"),
    "checkpoint": ("/saved", "/saved", True),
    "engine": ("inline", "inline", "spark"),
    "native": ("false", False, "perhaps"),
    "progress": ("false", False, 2),
}


def test_every_option_is_checked_here():
    assert VALUES.keys() == {field.name for field in fields(Options)}


@pytest.mark.parametrize("name", VALUES)
def test_an_option_is_read_from_code_or_a_variable(name, monkeypatch):
    text, meaning, _ = VALUES[name]
    for value in (text, meaning):
        with fm.options(**{name: value}):
            assert getattr(current_options(), name) == meaning
    monkeypatch.setenv(f"FLOWMR_{name.upper()}", text)
    assert getattr(current_options(), name) == meaning


def test_every_option_is_a_flag(tmp_path):
    flags = [
        f"--no-{name}" if meaning is False else f"--{name.replace('_', '-')}={text}"
        for name, (text, meaning, _) in VALUES.items()
    ]
    (show := tmp_path / "show.py").write_text(
        "import json, flowmr.config.precedence as c; print(json.dumps(vars(c.current_options())))"
    )
    shown = json.loads(python("-m", "flowmr", "run", *flags, show))
    assert shown == {name: meaning for name, (_, meaning, _) in VALUES.items()}


@pytest.mark.parametrize("name", VALUES)
def test_a_bad_value_is_refused_at_once_by_name(name):
    with pytest.raises(fm.ConfigError, match=f"{name} must be"):
        fm.configure(**{name: VALUES[name][2]})


def test_a_mistake_lists_what_is_valid(monkeypatch):
    with pytest.raises(fm.ConfigError, match="chunk_size"):
        fm.configure(chunksize=1)
    monkeypatch.setenv("FLOWMR_READER", "serial")
    with pytest.raises(fm.ConfigError, match=r"FLOWMR_READER.*'parallel', 'multiplex'"):
        fm.from_iterable([]).count()


def test_a_flag_beats_code_and_code_beats_a_variable(tmp_path):
    Path(job := tmp_path / "job.py").write_text("""
import flowmr as fm
class OneEach(fm.Job):
    async def reduce(self, inbox, out):
        await out.send(1)
reducers = fm.from_iterable([]).through(OneEach()).count
print(reducers())
fm.configure(reducers=4)
with fm.options(reducers=5):
    print(reducers())
print(reducers())
""")
    assert python(job, FLOWMR_REDUCERS="3").split() == ["3", "5", "4"]
    flagged = python("-m", "flowmr", "run", "--reducers", "6", job, FLOWMR_REDUCERS="3")
    assert flagged.split() == ["6", "6", "6"]


async def test_a_block_holds_for_its_own_task_and_thread_alone():
    async def buffer_within(size):
        with fm.options(buffer=size), fm.options(mappers=9):
            await asyncio.sleep(0)
            return current_options().buffer

    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()
        with fm.options(buffer=1):
            assert thread.submit(current_options).result().buffer == 4096
    assert await asyncio.gather(buffer_within(2), buffer_within(3)) == [2, 3]
    assert current_options().buffer == 4096
