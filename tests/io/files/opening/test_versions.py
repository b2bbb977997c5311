"""An input that changes during a run gives one version, or an InputError."""

import asyncio
import gzip
import itertools
import os
import shutil
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flowmr as fm
from flowmr import pickling
from flowmr.config.options import Options
from flowmr.formats.csv.reader import CsvSource
from flowmr.formats.json.reader import JsonSource
from flowmr.formats.parquet.reader import ParquetSource
from flowmr.formats.text.reader import TextSource
from flowmr.hadoop.inputs import InputRules
from flowmr.io.files import input_file
from flowmr.io.files.opening import local_file
from flowmr.io.files.whole_files import WholeFileSource
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

pytestmark = pytest.mark.usefixtures("put")

OLD = b"".join(b"1%07d\n" % n for n in range(20_000))
NEW = OLD.replace(b"\n1", b"\n2").replace(b"1", b"2", 1)


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(local_file, "_APPEND_WAITS", ())


def write(name, content):
    """A clock's tick may be longer than a test, so the file is made to look old."""
    Path(name).write_bytes(content)
    os.utime(name, (1, 1))
    return name


def overwrite(name, content, offset=0):
    with open(name, "r+b") as file:
        file.seek(offset)
        file.write(content)


def append(name, content=b"3000\n"):
    with open(name, "ab") as file:
        file.write(content)


def replace(name, content):
    os.replace(write("other", content), name)


CHANGES = {
    "replaced": lambda name: replace(name, NEW),
    "replaced by a longer one": lambda name: replace(name, NEW + NEW),
    "rewritten": lambda name: Path(name).write_bytes(NEW),
    "rewritten longer": lambda name: Path(name).write_bytes(NEW + NEW),
    "rewritten shorter": lambda name: Path(name).write_bytes(NEW[:900]),
    "rewritten with its old time": lambda name: write(name, NEW),
    "edited in the middle": lambda name: overwrite(name, b"2", 90_000),
    "deleted": os.remove,
}


def read_around(source, change, size=1 << 30, load=False, early=0):
    """The records of a run in which `change` comes after `early` splits."""
    cursor, records, context = source.open(Options()), [], Context(Options())
    for number in itertools.count():
        if number == early:
            change()
        if (split := cursor.take(size)) is None:
            break
        split = asyncio.run(split.load()) if load else split
        for batch in pickling.loads(pickling.dumps(split)).batches(context, Pushdown()):
            records += batch.objects()
    return records


@pytest.mark.filterwarnings("ignore:.*looks like a row")
@pytest.mark.parametrize("change", CHANGES)
def test_a_file_that_changes_is_an_error_for_every_reader(change):
    for source in TextSource, CsvSource, JsonSource, WholeFileSource:
        cuts = [(50_000, 1)] * (source is not WholeFileSource)
        for size, early in [(1 << 30, 0), *cuts]:
            for load in False, True:
                name = write("a", OLD)
                with pytest.raises(fm.InputError, match="while it was read") as caught:
                    read_around(source(name), lambda: CHANGES[change]("a"), size, load, early)
                assert caught.value.path == "a"


@pytest.mark.parametrize(
    "change", sorted(CHANGES.keys() - {"rewritten with its old time", "replaced"})
)
def test_a_file_that_changes_is_an_error_through_fsspec(tmp_path, change):
    source = TextSource(f"file://{tmp_path}/{write('a', OLD)}")
    with pytest.raises(fm.InputError, match="while it was read"):
        read_around(source, lambda: CHANGES[change]("a"), 50_000, early=1)


def test_a_change_between_two_reads_of_one_split_is_seen():
    big = OLD * 10
    for name, content in ("a", big), ("a.gz", gzip.compress(big, 0)):
        split = TextSource(write(name, content)).open(Options(mappers=1)).take(1 << 30)
        batches = split.batches(Context(Options()), Pushdown())
        next(batches)
        overwrite(name, b"2", len(big) // 2)
        with pytest.raises(fm.InputError, match="changed while"):
            list(batches)


def test_a_file_that_grows_is_read_as_far_as_it_was_planned(tmp_path):
    lines = OLD.decode().split()
    for size, early, load in (1 << 30, 0, False), (1 << 30, 0, True), (50_000, 1, False):
        source = TextSource(write("a", OLD))
        assert read_around(source, lambda: append("a"), size, load, early) == lines
    source = TextSource(f"file://{tmp_path}/{write('a', OLD)}")
    assert read_around(source, lambda: append("a"), 50_000, early=1) == lines
    source = TextSource(write("a.gz", gzip.compress(OLD)))
    assert read_around(source, lambda: append("a.gz", gzip.compress(NEW)[:50])) == lines
    assert read_around(WholeFileSource(write("a", OLD)), lambda: append("a")) == [("a", OLD)]


def test_a_file_that_was_not_pinned_is_never_cut_at_its_old_size(monkeypatch):
    monkeypatch.setattr(input_file, "_MAX_PINNED_FILES", 0)
    for old, size in (OLD[:90], 1 << 30), (OLD, 1 << 30), (OLD, 50_000):
        source = TextSource(write("a", old))
        found = read_around(source, lambda: CHANGES["rewritten longer"]("a"), size)
        assert found == (NEW + NEW).decode().split()
        with pytest.raises(fm.InputError, match="changed while"):
            read_around(TextSource(write("a", old)), lambda: replace("a", NEW + NEW), size)


def test_a_retry_keeps_its_files_unless_one_that_is_not_pinned_has_changed(monkeypatch, put):
    monkeypatch.setattr(input_file, "_MAX_PINNED_FILES", 1)
    put("d/live", "one\n")
    for source in TextSource, WholeFileSource:
        write("d/old", OLD)
        cursor = source("d").open(Options())
        append("d/live")
        assert cursor.restart().identity() == cursor.identity()
        append("d/old")
        assert cursor.restart() is None


def test_what_leaves_the_bytes_alone_is_no_error():
    for change in lambda: os.chmod("a", 0o600), lambda: os.link("a", "b"):
        assert len(read_around(TextSource(write("a", OLD)), change, 50_000, early=1)) == 20_000
    for change in lambda: os.utime("a"), lambda: replace("a", b"one\n"):
        assert read_around(TextSource(write("a", b"one\n")), change) == ["one"]


def test_another_machine_may_have_its_own_copy(monkeypatch):
    def move(content):
        Path("copy").write_bytes(content)
        os.replace("copy", "a")
        monkeypatch.setattr(local_file, "_HOST", local_file._HOST + "2")

    assert len(read_around(TextSource(write("a", OLD)), lambda: move(OLD))) == 20_000
    with pytest.raises(fm.InputError, match="changed while"):
        read_around(TextSource(write("a", OLD)), lambda: move(NEW))


def write_table(name, first, nested=False):
    values = [[n] if nested else n for n in range(first, first + 40_000)]
    settings = {"compression": "none", "use_dictionary": False, "row_group_size": 5_000}
    pq.write_table(pa.table({"n": values, "d": [Decimal(1)] * 40_000}), name, **settings)


@pytest.mark.parametrize("nested", [False, True])
def test_parquet_that_is_rewritten_at_its_old_size_is_an_error(nested):
    write_table("a", 0, nested)
    write_table("b", 40_000, nested)
    os.utime("a", (1, 1))
    split = ParquetSource("a").open(Options()).take(1 << 30)
    batches = split.batches(Context(Options()), Pushdown())
    next(batches)
    shutil.copyfile("b", "a")
    with pytest.raises(fm.InputError, match="changed while"):
        list(batches)


def test_streaming_reads_one_version():
    rules = InputRules(recursive=False, tasks=2, least=1, most=1 << 20)
    splits = rules.source([write("a", OLD)]).splits
    append("a")
    assert b"".join(block for split in splits for block in split.text()) == OLD
    CHANGES["rewritten longer"]("a")
    with pytest.raises(fm.InputError, match="changed while"):
        list(splits[1].text())


def test_workers_report_a_file_that_a_step_rewrites(tmp_path):
    path = tmp_path / write("a", OLD * 10)

    def rewrite(line):
        return line == "10000005" and path.write_bytes(NEW * 11)

    flow = fm.read_text(path).map(rewrite)
    with fm.options(chunk_size="64KB"), pytest.raises(fm.InputError, match="while it was read"):
        flow.collect()
