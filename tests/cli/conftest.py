import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import flowmr


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    """An empty directory, in which child processes import the flowmr that is under test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(flowmr.__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setenv("FLOWMR_PARALLELISM", "2")


@pytest.fixture
def script():
    def write(source, name="job.py"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("import os, sys, time, flowmr as fm\n" + textwrap.dedent(source))
        return name

    return write


@pytest.fixture
def command():
    def run(*arguments, **how):
        words = [sys.executable, "-m", "flowmr", *arguments]
        return subprocess.run(words, capture_output=True, text=True, timeout=100, **how)

    return run
