"""Reading a row group with pyarrow, which knows every type and encoding."""

from __future__ import annotations

from collections.abc import Iterator
from mmap import mmap

from flowmr.batch import Records
from flowmr.errors import InputError
from flowmr.extras import require
from flowmr.formats.arrow.convert import pa, to_values
from flowmr.formats.parquet.footer import Footer, RowGroup
from flowmr.io.files.input_file import InputFile

pq = require("pyarrow.parquet", "arrow")


class ArrowReader:
    def __init__(
        self, file: InputFile, content: bytes | mmap | None, footer: Footer, buffer_size: int
    ) -> None:
        self._name = file.name
        stream = file.open_stored() if content is None else pa.BufferReader(content)
        self.close = stream.close
        self._reader = pq.ParquetFile(
            stream,
            metadata=footer.arrow_metadata,
            buffer_size=buffer_size,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        footer.arrow_metadata = self._reader.metadata

    def read_columns(
        self, group: RowGroup, rows: range, names: list[str], size: int
    ) -> Iterator[list[Records]]:
        """The named columns of `rows`, at most `size` rows at a time."""
        start = group.rows.start
        # The workers are the parallelism, and pyarrow's threads would only compete with them.
        for batch in self._reader.iter_batches(size, [group.number], names, use_threads=False):
            first, last = max(rows.start - start, 0), min(rows.stop - start, len(batch))
            if first < last:
                yield [to_values(batch[name].slice(first, last - first)) for name in names]
            start += len(batch)
            if start >= rows.stop:
                return
        raise InputError("a row group has fewer rows than its footer says", self._name)
