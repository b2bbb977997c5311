"""What it costs to watch a run: word count under `flowmr run --stats`, beside the same without."""

import os
import sys

from perf.case import Case, Program, flowmr
from perf.datasets import TEXT

SCRIPT = os.path.join(os.path.dirname(__file__), "..", "..", "examples", "wordcount.py")


def command(*flags: str) -> list[str]:
    run = [sys.executable, "-m", "flowmr", "run", "--parallelism", "{cores}"]
    return [*run, *flags, SCRIPT, "{input}"]


CASES = [
    Case(
        "stats",
        "word count under --stats",
        TEXT,
        flowmr(command("--stats")),
        [Program("without", command(), needs="flowmr", speed=1 / 1.02)],
        exact=True,
    ),
]
