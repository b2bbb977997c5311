"""The jobs of the chaos run. As a script, it runs one, and prints its count and its counters."""

from __future__ import annotations

import json
import random
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

import flowmr as fm
from flowmr.runtime.checkpoint import epochs


def write_input(path: Path, lines: int) -> None:
    rng = random.Random(1)
    rows = (" ".join(f"w{int(5000 ** rng.random())}" for _ in range(6)) for _ in range(lines))
    path.write_text("".join(f"{number} {row}\n" for number, row in enumerate(rows)))


def words(line: str) -> list[str]:
    fm.increment("lines")
    return line.split(" ")


def wordcount(lines: fm.Flow[str]) -> int:
    ones = lines.flat_map(words).map(lambda word: (word, 1))
    return ones.reduce_by_key(lambda a, b: a + b).write_jsonl("out/")


def join(lines: fm.Flow[str]) -> int:
    rows = lines.map(words).map(lambda row: (row[1], row[0]))
    return rows.join(rows.count_by_key()).write_jsonl("out")


def sort(lines: fm.Flow[str]) -> int:
    return lines.sort_by(lambda line: words(line)[1]).write_text("out/")


def stored(lines: fm.Flow[str]) -> int:
    """A cache that is used twice, and a relay. The rows are wide, so that workers write them."""
    rows = lines.map(lambda line: " ".join(words(line)).ljust(400)).cache()
    return rows.sample(0.5).union(rows).map(str.rstrip).write_text("out")


class CountWords(fm.Job):
    async def map(self, inbox: fm.Inbox[str], out: fm.Outbox[tuple[str, int]]) -> None:
        async for lines in inbox.batches():
            await out.send_all(Counter(word for line in lines for word in words(line)).items())

    async def reduce(self, inbox: fm.Inbox[tuple[str, int]], out: fm.Outbox[Any]) -> None:
        totals: Counter[str] = Counter()
        async for word, count in inbox:
            totals[word] += count
        await out.send_all(totals.items())


def job(lines: fm.Flow[str]) -> int:
    return lines.through(CountWords()).write_jsonl("out")


JOBS = {"wordcount": wordcount, "join": join, "sort": sort, "stored": stored, "job": job}

if __name__ == "__main__":
    # The jobs are small, so epochs are brought close together: kills must often fall within one.
    # Unlike an assignment, a patch fails if one of these is renamed.
    mock.patch.multiple(epochs, SHORTEST_SECONDS=0.02, _SPACING=1).start()
    source = fm.read_text(sys.argv[2])
    print("ready", flush=True)
    written = JOBS[sys.argv[1]](source)
    print(json.dumps([written, fm.last_run().counters]))
