"""The source of `from_arrow`. Each split holds a slice of the data, as an Arrow IPC stream."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.formats.arrow.convert import pa, read_records, to_stream
from flowmr.formats.arrow.vectors import compact
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.protocols import Cursor, Source, Split
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

# These libraries' tables give the same rows every time. A query, such as DuckDB's, need not.
_TABLE_LIBRARIES = ("pyarrow", "pandas", "polars")
_FIRST_SPLIT_BYTES = 256


class ArrowSource(Source):
    def __init__(self, data: Any) -> None:
        if not hasattr(data, "__arrow_c_stream__"):
            raise ConfigError(
                "from_arrow needs a table with __arrow_c_stream__, as pyarrow, pandas, Polars and "
                f"DuckDB make, not a {type(data).__name__}. For records, use from_iterable."
            )
        self._data = data
        library = type(data).__module__.partition(".")[0]
        self.rewinds = library in _TABLE_LIBRARIES and isinstance(data, Sized)
        self.has_given_rows = False

    def open(self, options: Options) -> Cursor:
        if self.has_given_rows and isinstance(self._data, pa.RecordBatchReader):
            raise _exhausted_error(self)
        return ArrowCursor(self, options)

    def fingerprint(self) -> str:
        return f"from_arrow({type(self._data).__name__})"

    def open_reader(self) -> Any:
        with translate_read_errors(self.describe()):
            return pa.RecordBatchReader.from_stream(self._data)


class ArrowCursor(Cursor):
    """Split sizes are in bytes, and the position is a count of rows."""

    def __init__(self, source: ArrowSource, options: Options) -> None:
        self._source = source
        self._reader = source.open_reader()
        self._rest: Any = None
        self._row_bytes = 1
        self._position = self._to_skip = 0
        self.max_split_size = options.chunk_size
        self.first_split_size = min(_FIRST_SPLIT_BYTES, self.max_split_size)

    def take(self, size: int) -> Split | None:
        with translate_read_errors(self._source.describe()):
            if not self._refill():
                if self._source.has_given_rows and not self._position and not self._source.rewinds:
                    raise _exhausted_error(self._source)
                return None
            rows = max(1, min(size, self.max_split_size) // self._row_bytes)
            batch, self._rest = self._rest.slice(0, rows), self._rest.slice(rows)
            if batch.num_columns:
                batch = pa.record_batch(list(map(compact, batch.columns)), batch.schema.names)
            split = ArrowSplit(self._position, len(batch), to_stream(batch))
        self._source.has_given_rows = True
        self._position += len(batch)
        return split

    def position(self) -> Any:
        return self._position

    def seek(self, position: Any) -> None:
        if position and not self._source.rewinds:
            raise ConfigError(
                f"{self._source.describe()} may not give the same rows twice, so it cannot go on "
                "from a checkpoint. Remove the checkpoint to start again, or pass a Table."
            )
        self._position = self._to_skip = position

    def identity(self) -> Any:
        checksum = 0
        for batch in self._source.open_reader() if self._source.rewinds else ():
            checksum = zlib.crc32(to_stream(batch), checksum)
        return [self._reader.schema.names, checksum]

    def _refill(self) -> bool:
        while not self._rest:
            batch = next(self._reader, None)
            if batch is None:
                return False
            self._row_bytes = max(1, pa.ipc.get_record_batch_size(batch) // max(1, len(batch)))
            skipped = min(self._to_skip, len(batch))
            self._rest = batch.slice(skipped)
            self._to_skip -= skipped
        return True


@dataclass
class ArrowSplit(Split):
    first: int
    count: int
    stream: bytes

    def __post_init__(self) -> None:
        self.size = len(self.stream)

    def __str__(self) -> str:
        return f"rows {self.first:,} to {self.first + self.count:,} of from_arrow"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        with translate_read_errors(str(self)):
            batch = pa.ipc.open_stream(self.stream).read_next_batch()
            if pushdown.columns is not None:
                names = enumerate(batch.schema.names)
                batch = batch.select([index for index, name in names if name in pushdown.columns])
            yield from map(Batch, read_records(batch))


def _exhausted_error(source: ArrowSource) -> InputError:
    return InputError(
        f"{source.describe()} can be read only once, and has been. "
        "To use its records again, call .cache(), or pass a Table."
    )
