"""Runs Python as a user would, in a process of its own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import flowmr


def python(*arguments, stdin=None, limit=None, **variables):
    """What it prints. `limit` holds the arguments of `ulimit`."""
    command = [sys.executable, *arguments]
    if limit:
        command = ["sh", "-c", f'ulimit {limit} && exec "$@"', "sh", *command]
    environment = {**os.environ, "PYTHONPATH": str(Path(flowmr.__file__).parents[1]), **variables}
    done = subprocess.run(command, input=stdin, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def script(source, **keywords):
    """The same, for `source` saved in the current directory."""
    Path("script.py").write_text("import flowmr as fm\n" + textwrap.dedent(source))
    return python("script.py", **keywords)
