"""Splits of a CSV file that are cut at record ends which workers found."""

import csv
import io
import random
from concurrent.futures import Future

import pytest

import flowmr as fm
from flowmr.config.options import Options
from flowmr.formats.csv.reader import CsvSource
from flowmr.io.lines import boundaries, record_index
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

STEP = 64


class Mappers:
    """Answers a share of the requests at once, and the rest never."""

    rate = 0.0

    def __init__(self, share):
        self.share, self.random = share, random.Random(1)

    def submit(self, function):
        future = Future()
        if self.random.random() < self.share:
            future.set_result(function())
        return future


@pytest.fixture
def small_steps(monkeypatch):
    for module in (boundaries, record_index):
        monkeypatch.setattr(module, "STEP", STEP)
    monkeypatch.setattr(record_index, "_FEWEST_STEPS", 2)
    monkeypatch.setattr(record_index, "_MAX_REGION_STEPS", 4)
    monkeypatch.setattr(record_index, "_WAIT_SECONDS", 0)
    monkeypatch.setattr(boundaries, "_PROBE", 8)


def write_rows(put, count, odd_share, seed=0):
    rng = random.Random(seed)
    odd = ["a\nb", '"', "1,2\n" * 30, "3,4\n" * 200, '5,"6"\n' * 20, "x" * 300]
    cells = (rng.choice(odd) if rng.random() < odd_share else "plain" for _ in range(count))
    rows = [{"id": str(n), "text": cell} for n, cell in enumerate(cells)]
    text = io.StringIO()
    writer = csv.DictWriter(text, ["id", "text"], lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writeheader()
    writer.writerows(rows)
    return put("rows.csv", text.getvalue()), rows


def cut(path, mappers, size):
    cursor = CsvSource(path).open(Options())
    cursor.mappers = mappers
    return list(iter(lambda: cursor.take(size), None))


@pytest.mark.parametrize("size", [10, 200, 1500])
@pytest.mark.parametrize("answered", [0.5, 1])
@pytest.mark.parametrize("odd_share", [0, 0.01, 0.2])
def test_rows_do_not_depend_on_the_workers_guesses(put, small_steps, odd_share, answered, size):
    path, rows = write_rows(put, 1000, odd_share, seed=size)
    context = Context(Options())
    splits = cut(path, Mappers(answered), size)
    batches = (batch for split in splits for batch in split.batches(context, Pushdown()))
    assert [row for batch in batches for row in batch.objects()] == rows


@pytest.mark.parametrize("rows", [300, 20_000])
def test_the_driver_reads_little_of_a_file_without_quotes(put, small_steps, monkeypatch, rows):
    path, _ = write_rows(put, rows, 0)
    scan, scanned = boundaries.RangeSplitter._scan, []

    def scan_and_count(self, start, begun, target):
        scanned.append(target - begun)
        return scan(self, start, begun, target)

    monkeypatch.setattr(boundaries.RangeSplitter, "_scan", scan_and_count)
    splits = cut(path, Mappers(1), 2000)
    assert sum(scanned) < sum(split.size for split in splits) / 20


def test_workers_index_a_large_file(put):
    block = "7,plain\n" * 100_000 + '8,"two\nlines"\n'
    path = put("large.csv", "id,text\n" + block * 60)
    with fm.options(parallelism=2):
        counts = fm.read_csv(path).map(lambda row: row["text"]).frequencies().collect()
    assert dict(counts) == {"plain": 6_000_000, "two\nlines": 60}
