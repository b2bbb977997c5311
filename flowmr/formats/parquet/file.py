"""One open Parquet file: the columns to read, the row groups to skip, and its rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from flowmr.batch import Batch, Location, Records
from flowmr.errors import FlowError, InputError
from flowmr.formats.parquet.footer import Footer, RowGroup
from flowmr.formats.parquet.pages import CannotDecode, PageDecoder
from flowmr.formats.parquet.partition_columns import restore_columns
from flowmr.io.bounds import Bounds, can_skip_group
from flowmr.io.columns import to_dicts
from flowmr.io.files.compression import detect_compression, find_archive_suffix
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.input_file import InputFile
from flowmr.kernels._native import Vector
from flowmr.pushdown import Pushdown

if TYPE_CHECKING:
    from mmap import mmap

    from flowmr.formats.parquet.pyarrow_fallback import ArrowReader

# Each column is read through a buffer of this size, however large its row group.
_LOCAL_BUFFER = 256 << 10
_REMOTE_BUFFER = 4 << 20
# Wide rows make shorter batches.
_BATCH_ROWS, _BATCH_BYTES = 16 << 10, 4 << 20
# A batch of no more columns than this may have twice the rows.
_FEW_COLUMNS = 4


class ParquetFile(ExitStack):
    def __init__(
        self,
        file: InputFile,
        text_partitions: frozenset[str],
        content: bytes | None = None,
        footer: Footer | None = None,
    ) -> None:
        """`content` is the whole file, and `footer` its footer, if the caller has them already."""
        super().__init__()
        self._file, self._name = file, file.name
        self._content: bytes | mmap | None = content
        self._buffer_size = _REMOTE_BUFFER if file.remote else _LOCAL_BUFFER
        with translate_read_errors(file.name):
            if content is None and file.streamed:
                self._content = file.read_all()
            elif content is None and file.sequential and file.size:
                self._content = _map_copy(file)
            self.footer = footer or self._read_footer()
            self._names, self._partitions = restore_columns(file, self.footer, text_partitions)
        self.groups, self.rows = self.footer.groups, self.footer.rows

    def choose_columns(self, columns: Sequence[str] | None, pushdown: Pushdown) -> list[str]:
        """The keys of the records: the user's columns, less those that the flow never looks at."""
        if len(set(self._names)) < len(self._names):
            raise InputError(f"two columns have one name: {self._names!r:.300}", self._name)
        for name in columns or ():
            if name not in self._names and self.rows:
                raise InputError(
                    f"columns= names {name!r}, but the columns are {self._names!r:.500}", self._name
                )
        wanted = pushdown.columns
        return [name for name in columns or self._names if wanted is None or name in wanted]

    def can_skip(self, group: RowGroup, pushdown: Pushdown, names: Sequence[str]) -> bool:
        with translate_read_errors(self._name):
            return can_skip_group(
                pushdown.conditions,
                lambda name: self._find_bounds(group, name) if name in names else None,
            )

    def read(self, group: RowGroup, rows: range, names: Sequence[str]) -> Iterator[Batch]:
        """Some or all of a group's rows."""
        stored = [name for name in names if name not in self._partitions]
        location = Location(self._name, None)
        with translate_read_errors(self._name):
            for length, values in self._read_columns(group, rows, stored):
                found = dict(zip(stored, values, strict=True))
                columns = {
                    name: found[name] if name in found else _repeat(self._partitions[name], length)
                    for name in names
                }
                yield Batch(to_dicts(columns, length), lambda row: location)

    def _read_columns(
        self, group: RowGroup, rows: range, names: list[str]
    ) -> Iterator[tuple[int, list[Records]]]:
        """Each batch's length and columns. pyarrow goes on from where the kernels had to stop."""
        most = _BATCH_ROWS * (2 if len(names) <= _FEW_COLUMNS else 1)
        size = max(1, min(most, _BATCH_BYTES * len(group.rows) // max(1, group.nbytes)))
        with suppress(CannotDecode):
            for length, values in self._decode_pages(group, rows, names, size):
                yield length, values
                rows = rows[length:]
        for values in self._fallback.read_columns(group, rows, names, size) if rows else ():
            yield len(values[0]), values

    def _decode_pages(
        self, group: RowGroup, rows: range, names: list[str], size: int
    ) -> Iterator[tuple[int, list[Records]]]:
        decoders = [self._open_column(group, name) for name in names]
        # Pages can only be decoded in order, so any rows before `rows` are decoded and dropped.
        for part, wanted in (range(group.rows.start, rows.start), False), (rows, True):
            for start in range(0, len(part), size):
                length = min(size, len(part) - start)
                values: list[Records] = [decoder.take(length) for decoder in decoders]
                if wanted:
                    yield length, values

    def _open_column(self, group: RowGroup, name: str) -> PageDecoder:
        column = self.footer.find_column(name)
        if column is None or (chunk := self.footer.find_chunk(group, column.leaf)) is None:
            raise CannotDecode("this column is not a plain one")
        if self._needs_cast(name):
            raise CannotDecode("its table gives this column another type")
        return PageDecoder(self._read, column, chunk, self._buffer_size)

    def _needs_cast(self, name: str) -> bool:
        if self._file.table is None:
            return False
        from flowmr.formats.parquet.delta_types import needs_cast

        return needs_cast(self.footer.find_column(name), self._file.table.types[name])

    @cached_property
    def _fallback(self) -> ArrowReader:
        from flowmr.formats.parquet.pyarrow_fallback import ArrowReader

        reader = ArrowReader(self._file, self._content, self.footer, self._buffer_size)
        self.callback(reader.close)
        return reader

    def _read(self, start: int, stop: int) -> bytes:
        return self._file.read(start, stop) if self._content is None else self._content[start:stop]

    def _read_footer(self) -> Footer:
        size = self._file.size if self._content is None else len(self._content)
        try:
            return Footer(self._read, size)
        except (FlowError, MemoryError):
            raise
        except Exception as error:
            advice = 'If other files lie beside the data, choose with a glob such as "*.parquet".'
            if suffix := detect_compression(self._name):
                advice = f"Parquet is read from its end, so decompress a whole {suffix} file first."
            if kind := find_archive_suffix(self._name)[0]:
                advice = "Extract it, and read the files."
                if kind == "zip":
                    members = f"zip://**/*.parquet::{self._name}"
                    advice = f"Give its members, as in read_parquet({members!r})."
                raise InputError(f"this is a {kind} archive. {advice}", self._name) from None
            message = f"this is no Parquet file, or it is cut short. {advice}"
            raise InputError(message, self._name) from error

    def _find_bounds(self, group: RowGroup, name: str) -> Bounds | None:
        if name in self._partitions:
            return Bounds.of_constant(self._partitions[name])
        bounds = self.footer.find_bounds(group, name)
        if bounds and self._needs_cast(name):
            # A cast keeps an instant, but a date that becomes a datetime compares otherwise.
            is_instant = getattr(bounds.least, "tzinfo", None) is not None
            return bounds if is_instant else None
        return bounds


def _map_copy(file: InputFile) -> mmap:
    """The file's bytes in a temporary file, where they can be read in any order."""
    import mmap
    import shutil
    import tempfile

    with file.open() as stream, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        return mmap.mmap(copy.fileno(), 0, prot=mmap.PROT_READ)


def _repeat(value: object, length: int) -> Records:
    return Vector.constant(value, length) or [value] * length
