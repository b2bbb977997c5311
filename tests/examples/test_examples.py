"""Each example, run as a user runs it, gives the answer that plain Python or DuckDB gives."""

import csv
import itertools
import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from perf.answers import difference, read_answer
from perf.case import BenchmarkTask
from perf.cases import pavlo
from perf.datasets import write_pavlo

ROOT = Path(__file__).parents[2]


def run(example, *arguments):
    command = [sys.executable, ROOT / "examples" / f"{example}.py", *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [line.split() for line in done.stdout.splitlines()]


def write(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


@pytest.mark.parametrize("example", ["wordcount", "wordcount_actors"])
def test_word_count_prints_the_ten_most_common_words(example, tmp_path):
    words = [f"w{n}" for n in range(1, 31) for _ in range(n)]
    random.Random(1).shuffle(words)
    book = write(tmp_path / "book", (" ".join(words[n : n + 7]) for n in range(0, len(words), 7)))
    assert run(example, book) == [[str(n), f"'w{n}'"] for n in range(30, 20, -1)]


@pytest.mark.parametrize(
    "spelling", ["{0} {1}", "{1}\t{0}\r", "{0}, {1},0.5", " {0}  {1}\n{1} {0}\n\n{0} {0}"]
)
def test_triangles_do_not_depend_on_how_edges_are_written(spelling, tmp_path):
    edges = set(random.Random(2).sample(list(itertools.combinations(range(40), 2)), 300))
    triples = itertools.combinations(range(40), 3)
    expected = sum({(a, b), (b, c), (a, c)} <= edges for a, b, c in triples)
    path = write(tmp_path / "edges", ["# a graph", *(spelling.format(*edge) for edge in edges)])
    assert run("triangles", path) == [[str(expected)]]


def test_pagerank_matches_power_iteration_with_dead_ends(tmp_path):
    rng = random.Random(3)
    links = {(rng.randrange(7), target) for target in range(10) for _ in range(3)}
    matrix = np.zeros((10, 10))
    for source, target in links:
        matrix[target, source] = 1
    matrix[:, matrix.sum(axis=0) == 0] = 1
    step = 0.85 * matrix / matrix.sum(axis=0) + 0.15 / 10
    expected = np.linalg.matrix_power(step, 20) @ np.full(10, 0.1)
    printed = run("pagerank", write(tmp_path / "links", (f"{a} {b}" for a, b in links)))
    ranks = {int(page): float(rank) for rank, page in printed}
    assert ranks == pytest.approx(dict(enumerate(expected)), abs=1e-6)


def test_kmeans_finds_the_means_of_separate_clusters(tmp_path):
    rng = np.random.default_rng(4)
    clusters = [rng.normal(centre, size=(50, 2)) for centre in [(0, 0), (20, 40), (40, 5)]]
    path = write(tmp_path / "points.csv", ["x,y", *(f"{x},{y}" for x, y in np.vstack(clusters))])
    centres = np.array(run("kmeans", path, 3), dtype=float)
    assert centres == pytest.approx(np.mean(clusters, axis=1), abs=1e-4)


def test_inverted_index_lists_each_file_once(tmp_path):
    a = str(write(tmp_path / "a.txt", ["The whale, the sea.", "Whale!"]))
    b = str(write(tmp_path / "b.txt", ["the ship"]))
    run("inverted_index", tmp_path / "*.txt", tmp_path / "index.jsonl")
    entries = map(json.loads, (tmp_path / "index.jsonl").read_text().splitlines())
    index = [(entry["word"], entry["files"]) for entry in entries]
    assert index == [("sea", [a]), ("ship", [b]), ("the", [a, b]), ("whale", [a])]


def test_access_log_adds_up_pages_and_passes_over_broken_requests(tmp_path):
    requests = [
        '"GET /docs?page=2 HTTP/1.1" 200 5000 "-" "curl/8.5"',
        '"GET /docs HTTP/1.1" 304 -',
        '"-" 408 0',
        '"POST /login HTTP/1.1" 403 17',
    ]
    log = write(tmp_path / "log", (f"::1 - - [03/Mar/2025:10:15:32 +0000] {r}" for r in requests))
    assert run("access_log", log)[1:] == [["2", "0", "5,000", "/docs"], ["1", "1", "17", "/login"]]


def test_demo_prints_ten_words_and_a_throughput():
    lines = run("demo")
    counts = {line[1]: int(line[0].replace(",", "")) for line in lines[2:12]}
    assert {"=", "if", "def"} <= counts.keys()
    assert list(counts.values()) == sorted(counts.values(), reverse=True)
    assert lines[-1][-1] == "MB/s"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pavlo") / "tables"
    write_pavlo(str(directory), 0.002)
    return directory


@pytest.mark.parametrize("case", pavlo.CASES, ids=lambda case: case.name)
def test_pavlo_tasks_agree_with_duckdb(case, tables, tmp_path):
    def answer(program):
        task = BenchmarkTask(str(tables), str(tmp_path / program.name), cores=1, scale=1)
        if (rows := program.run(task)) is not None:
            with open(task.output, "w", newline="") as file:
                csv.writer(file).writerows(rows)
        return read_answer(task.output, exact=False)

    expected = answer(next(peer for peer in case.peers if peer.name == "duckdb"))
    assert expected
    assert difference(answer(case.subject), expected) is None


def test_pavlo_script_reports_every_task(tables):
    with open(tables / "rankings.csv") as file:
        high = Counter(int(page["pageRank"]) > 10 for page in csv.DictReader(file))[True]
    lines = run("pavlo", tables)
    assert len(lines) == 6
    assert int(lines[0][-1]) == (tables / "records.txt").read_text().count("XYZ")
    assert int(lines[1][-1]) == high
