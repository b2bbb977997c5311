"""Who reads a large compressed file: the driver, or one worker."""

import gzip
import math
from types import SimpleNamespace

import pytest

import flowmr as fm
from flowmr.config.options import Options
from flowmr.formats.csv.reader import CsvSource
from flowmr.io.lines import sharing, source
from flowmr.io.lines.splits import FileSplit
from flowmr.operators.context import Context
from flowmr.operators.storage.spool import Spool
from flowmr.pushdown import Pushdown
from flowmr.runtime.driver import scheduler

ROWS = 2000
FAST, SLOW = math.inf, 1.0


@pytest.fixture(autouse=True)
def short_timing(monkeypatch):
    monkeypatch.setattr(sharing, "_MIN_TIMED", 1000)


def write_files(put, count, last_line=""):
    text = "".join(f'{n:05},"two\nlines"\n' for n in range(ROWS))
    for file in range(count):
        put(f"in/{file}.csv.gz", gzip.compress(f"id,text\n{text}{last_line}".encode()))
    return [{"id": f"{n:05}", "text": "two\nlines"} for n in range(ROWS)] * count


def cut(rate, **options):
    cursor = CsvSource("in").open(Options(chunk_size=500, **options))
    cursor.mappers = SimpleNamespace(rate=rate)
    return list(iter(lambda: cursor.take(500), None))


def read(splits):
    batches = (batch for split in splits for batch in split.batches(Context(Options()), Pushdown()))
    return [row for batch in batches for row in batch.objects()]


@pytest.mark.parametrize(
    ("files", "rate", "options", "read_by_workers"),
    [
        (1, FAST, {}, 1),
        (1, SLOW, {}, 0),
        (3, FAST, {}, 3),
        (2, SLOW, {}, 0),
        # The last two would leave half the mappers idle.
        (8, SLOW, {}, 6),
        (1, FAST, {"checkpoint": "saved"}, 0),
        (8, FAST, {"checkpoint": "saved"}, 7),
        (8, SLOW, {"checkpoint": "saved"}, 0),
        (8, FAST, {"reader": "multiplex"}, 0),
    ],
)
def test_workers_read_files_unless_sharing_is_better(put, files, rate, options, read_by_workers):
    rows = write_files(put, files)
    splits = cut(rate, mappers=4, **options)
    assert sum(isinstance(split, FileSplit) for split in splits) == read_by_workers
    assert read(splits) == rows


def test_an_error_has_its_line_after_a_worker_takes_over(put):
    write_files(put, 1, last_line="one,cell,too many\n")
    with pytest.raises(fm.InputError, match=f"line {2 * ROWS + 2:,}"):
        read(cut(FAST, mappers=4))


def test_later_files_wait_for_a_reader_who_may_stop(put, monkeypatch):
    monkeypatch.setattr(sharing.SharingChoice, "is_small", lambda *_: True)
    monkeypatch.setattr(source, "_MAX_QUEUED_FILE", 0)
    monkeypatch.setattr(scheduler, "_MAX_UNWANTED_BYTES", 1)
    spooled, append = [], Spool.append
    monkeypatch.setattr(Spool, "append", lambda *both: spooled.append(1) or append(*both))
    lines = [f"{n:0100}" for n in range(50_000)]
    for file in range(4):
        put(f"in/{file}.gz", gzip.compress("\n".join(lines).encode(), compresslevel=1))
    with fm.options(parallelism=2, chunk_size="1KB"):
        assert list(fm.read_text("in")) == lines * 4
    assert len(spooled) <= 4
