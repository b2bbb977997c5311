"""Reading a row group with pyarrow, which knows every type and encoding."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from mmap import mmap
from typing import Any

from flowmr.batch import Records
from flowmr.errors import InputError
from flowmr.extras import require
from flowmr.formats.arrow.convert import pa, to_values
from flowmr.formats.parquet.footer import Footer, RowGroup
from flowmr.io.files.input_file import InputFile

pq = require("pyarrow.parquet", "arrow")


class ArrowReader(ExitStack):
    def __init__(
        self, file: InputFile, content: bytes | mmap | None, footer: Footer, buffer_size: int
    ) -> None:
        super().__init__()
        self._name, self._table = file.name, file.table
        self._check_version: Callable[[], None] = lambda: None
        self._reader = pq.ParquetFile(
            self.enter_context(self._open(file) if content is None else pa.BufferReader(content)),
            metadata=footer.arrow_metadata,
            buffer_size=buffer_size,
            pre_buffer=False,
            page_checksum_verification=True,
            # Nanoseconds cannot hold the year 9999, and a Delta table has none.
            coerce_int96_timestamp_unit="us" if file.table else None,
        )
        footer.arrow_metadata = self._reader.metadata

    def read_columns(
        self, group: RowGroup, rows: range, names: list[str], size: int
    ) -> Iterator[list[Records]]:
        """The named columns of `rows`, at most `size` rows at a time."""
        start = group.rows.start
        # The workers are the parallelism, and pyarrow's threads would only compete with them.
        batches = self._reader.iter_batches(size, [group.number], names, use_threads=False)
        while (batch := self._read_checked(batches)) is not None:
            first, last = max(rows.start - start, 0), min(rows.stop - start, len(batch))
            if first < last:
                part = batch.slice(first, last - first)
                yield [to_values(self._cast(part[name], name)) for name in names]
            start += len(batch)
            if start >= rows.stop:
                return
        raise InputError("a row group has fewer rows than its footer says", self._name)

    def _cast(self, column: Any, name: str) -> Any:
        """To the type that the file's table gives it."""
        if self._table is None:
            return column
        from flowmr.formats.parquet.delta_types import to_arrow_type
        from flowmr.io.files.finding.table_logs import make_refusal

        kind = self._table.types[name]
        try:
            wanted = to_arrow_type(kind)
            return column if column.type == wanted else column.cast(wanted)
        except (pa.ArrowException, KeyError) as error:
            reason = f"{name!r} is stored as {column.type}, which cannot be made {kind}"
            raise make_refusal(self._name, "Delta", reason) from error

    def _open(self, file: InputFile) -> Any:
        if file.remote:
            return file.open_stored()
        # pyarrow would copy all that it read through Python, so it opens the file itself. It does
        # so first, or else it might open a replacement that the check knows nothing of.
        stream = pa.OSFile(os.fsencode(file.path))
        self._check_version = self.enter_context(file.open_stored()).check
        return stream

    def _read_checked(self, batches: Iterator[Any]) -> Any:
        try:
            return next(batches, None)
        finally:
            self._check_version()
