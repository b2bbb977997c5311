"""Drives a sink as the runtime does, without the runtime."""

import asyncio
import pickle
from pathlib import Path

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.formats.csv.writer import CsvOutput
from flowmr.formats.json.writer import JsonOutput
from flowmr.formats.parquet.writer import ParquetOutput
from flowmr.formats.sinks import make_sink
from flowmr.formats.text.writer import TextOutput
from flowmr.io.commit import encoder, file_sink, logs, staged_files
from flowmr.kernels._native import Vector
from flowmr.operators.context import Context


def text_sink(path, partition_by=None):
    return make_sink(TextOutput(), path, partition_by=partition_by)


def jsonl_sink(path, partition_by=None):
    return make_sink(JsonOutput(), path, partition_by=partition_by)


def csv_sink(path, partition_by=None, delimiter=",", **arguments):
    return make_sink(CsvOutput(delimiter=delimiter, **arguments), path, partition_by=partition_by)


def parquet_sink(path, partition_by=None, schema=None):
    return make_sink(ParquetOutput(schema=schema), path, partition_by=partition_by)


def parts_of(sink, records, *, size=1000, share=None, native=False):
    """What a worker makes of one split."""

    async def batches():
        for start in range(0, len(records), size):
            chunk = records[start : start + size]
            yield Batch((native and Vector.from_list(chunk)) or chunk)

    async def collect():
        collector = pickle.loads(pickle.dumps(sink.collector))
        return [part async for part in collector(batches(), Context(Options()), share)]

    return pickle.loads(pickle.dumps(asyncio.run(collect())))


def feed(sink, records, **settings):
    for part in parts_of(sink, records, **settings):
        sink.accept(part)
    run_tasks(sink, "accept")


def run_tasks(sink, phase):
    if sink.shares_disk and sink.has_tasks(phase):
        for tasks in sink.tasks(phase):
            for task in reversed(tasks):
                pickle.loads(pickle.dumps(task))()


def shrink_thresholds(monkeypatch, few_directories=3):
    """Have a few records go through logs, tasks, buckets and pieces."""
    monkeypatch.setattr(logs, "SMALL_BYTES", 1)
    monkeypatch.setattr(file_sink, "SMALL_BYTES", 1)
    monkeypatch.setattr(file_sink, "APPEND_BYTES", 1)
    monkeypatch.setattr(file_sink, "UPLOAD_BYTES", 1)
    monkeypatch.setattr(staged_files, "PIECE_BYTES", 1)
    monkeypatch.setattr(encoder, "FEW_DIRECTORIES", few_directories)


def write(sink, *splits, shares=False, **settings):
    try:
        sink.open(Options(), None, False)
        for number, records in enumerate(splits):
            feed(sink, records, share=number if shares else None, **settings)
        run_tasks(sink, "prepare")
        run_tasks(sink, "commit")
        return sink.finish()
    finally:
        sink.close(False)


def written(writer, *splits, size=1000, native=False, **arguments):
    """The text that a writer makes of these splits, in the file "out"."""
    assert write(writer("out", **arguments), *splits, size=size, native=native) == sum(
        map(len, splits)
    )
    return Path("out").read_bytes().decode(errors="surrogateescape")


def tree(root):
    """Every file below `root`, hidden ones too, with its content."""
    files = (path for path in sorted(Path(root).rglob("*")) if path.is_file())
    return {str(path.relative_to(root)): path.read_bytes() for path in files}
