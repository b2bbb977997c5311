"""Checks the checksums of Parquet pages ahead of a scan, because DuckDB ignores them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from flowmr.formats.parquet.file import ParquetFile
from flowmr.formats.parquet.footer import ColumnChunk, Footer
from flowmr.formats.parquet.pages import CannotDecode, verify_checksums
from flowmr.io.files.input_file import InputFile


class _Check(NamedTuple):
    """The columns to check in one row group. A chunk is None if its metadata is damaged."""

    file: InputFile
    group: int
    names: list[str]
    chunks: list[ColumnChunk | None]


def check_pages(
    files: list[InputFile], is_read: Callable[[str], bool], threads: int
) -> Generator[None, None, None]:
    """Raise what `read_parquet` would for a damaged page. It yields often, to be interrupted."""
    checks: list[_Check] = []
    for file in files:
        checks += _plan_checks(file, is_read)
        yield
    pool = ThreadPoolExecutor(threads, "flowmr")
    try:
        yield from pool.map(_run_check, checks)
    finally:
        pool.shutdown(cancel_futures=True)


def _plan_checks(file: InputFile, is_read: Callable[[str], bool]) -> Iterator[_Check]:
    footer = Footer(file.read, file.size)
    names, leaves = list(filter(is_read, footer.names)), footer.find_leaves(is_read)
    for group in footer.groups:
        if group.rows:
            chunks = [footer.find_chunk(group, leaf) for leaf in leaves]
            yield _Check(file, group.number, names, chunks)


def _run_check(check: _Check) -> None:
    with suppress(CannotDecode), check.file.open_stored() as stored:
        if all(chunk and verify_checksums(stored.read_range, chunk) for chunk in check.chunks):
            return
    # The reader knows rarer kinds of page, so it decides whether this one is damaged.
    with ParquetFile(check.file, frozenset()) as opened:
        group = opened.groups[check.group]
        deque(opened.read(group, group.rows, check.names), maxlen=0)
