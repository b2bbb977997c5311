"""The pages of a plain Parquet column, decoded straight into vectors.

This covers what writers choose by default, and spares a worker the import of pyarrow, which takes
longer than many whole jobs. A rarer page or a damaged one raises `CannotDecode`, and pyarrow then
reads the rows or says what is wrong with the file.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, ParamSpec, TypeVar
from zlib import crc32

from flowmr.errors import InputError, translate_errors
from flowmr.formats.parquet.footer import ColumnChunk, PlainColumn, ReadRange, ThriftStruct
from flowmr.io.files.compression import decompress
from flowmr.kernels._native import (
    Buffer,
    Vector,
    decompress_snappy,
    merge_order,
    read_thrift,
    rows_by_partition,
    unpack_arrow,
    unpack_runs,
    unpack_texts,
)

P = ParamSpec("P")
T = TypeVar("T")

_MAX_HEADER_BYTES = 16 << 10
# A page is decoded whole, so a larger one is left to pyarrow.
_MAX_PAGE_BYTES, _MAX_PAGE_ROWS = 128 << 20, 1 << 21

# The numbers that parquet.thrift gives to a page header's checksum, to codecs and to encodings.
_CHECKSUM = 4
_UNCOMPRESSED, _SNAPPY, _GZIP, _ZSTD = 0, 1, 2, 6
_PLAIN, _RLE, _DICTIONARY_ENCODINGS = 0, 3, (2, 8)


class CannotDecode(InputError):
    """The page is of a rarer kind, or damaged. No other error sends a file to pyarrow."""


class _Page(NamedTuple):
    """A page's values, which are built a batch at a time so that they are used while in cache."""

    length: int
    decode: Callable[[int, int], Vector]  # from a start to a stop

    @classmethod
    def of(cls, values: Vector) -> _Page:
        return cls(len(values), values.slice)

    def decode_all(self) -> Vector:
        return self.decode(0, self.length)


class PageDecoder:
    """Decodes one column chunk, reading about `buffer_size` bytes of the file at a time."""

    def __init__(
        self, read: ReadRange, column: PlainColumn, chunk: ColumnChunk, buffer_size: int
    ) -> None:
        self._read, self._column, self._chunk, self._buffer_size = read, column, chunk, buffer_size
        self._buffer, self._buffer_start = memoryview(b""), 0
        self._dictionary: Vector | None = None
        self._offset = chunk.start
        self._page, self._row = _Page.of(_require(Vector.from_list([]))), 0

    def take(self, count: int) -> Vector:
        """The next `count` values."""
        parts = []
        while count:
            if self._row == self._page.length:
                self._page, self._row = self._read_page(), 0
            start, self._row = self._row, min(self._row + count, self._page.length)
            parts.append(self._page.decode(start, self._row))
            count -= len(parts[-1])
        return parts[0] if len(parts) == 1 else Vector.concat_mixed(parts)

    def _read_page(self) -> _Page:
        """The next page that has any values."""
        while self._offset < self._chunk.stop:
            data = self._read_bytes(self._offset, _MAX_HEADER_BYTES)
            header, header_size = _unpack(read_thrift, data, 0)
            size, stored_size = (_check_size(header.get(n), _MAX_PAGE_BYTES) for n in (2, 3))
            body = self._read_bytes(self._offset + header_size, stored_size)
            if _CHECKSUM in header and not _has_checksum(body, header[_CHECKSUM]):
                raise CannotDecode("a page fails its checksum")
            self._offset += header_size + stored_size
            if (page := self._decode_page(header, body, size)) and page.length:
                return page
        raise CannotDecode("a column has fewer values than its row group")

    def _decode_page(self, header: ThriftStruct, body: memoryview, size: int) -> _Page | None:
        """Field 1 is the page's type: 0 for data, 2 for a dictionary, 3 for version 2 of data."""
        codec, nullable = self._chunk.codec, self._column.nullable
        match header:
            case {1: 0, 5: {1: count, 2: encoding, 3: level_encoding}}:
                count, page = _check_size(count, _MAX_PAGE_ROWS), _decompress(body, size, codec)
                if not nullable:
                    return self._decode_values(page, 0, encoding, count)
                if level_encoding == _RLE:
                    start = 4 + int.from_bytes(memoryview(page)[:4], "little")
                    levels = _decode_levels(memoryview(page)[4:start], count)
                    return self._decode_with_nulls(levels, page, start, encoding)
            case {1: 2, 7: {1: count, 2: 0 | 2}}:
                count, page = _check_size(count, _MAX_PAGE_ROWS), _decompress(body, size, codec)
                self._dictionary = self._decode_values(page, 0, _PLAIN, count).decode_all()
                return None
            case {1: 3, 8: {1: count, 4: encoding, 5: start, 6: 0} as data}:
                # The levels come first, and are never compressed.
                count, start = _check_size(count, _MAX_PAGE_ROWS), _check_size(start, size)
                codec = codec if data.get(7, True) and size > start else _UNCOMPRESSED
                page = _decompress(body[start:], size - start, codec)
                if not nullable:
                    return self._decode_values(page, 0, encoding, count)
                levels = _decode_levels(body[:start], count)
                return self._decode_with_nulls(levels, page, 0, encoding)
        raise CannotDecode("a page is of a rare kind")

    def _decode_with_nulls(self, levels: Vector, page: Buffer, start: int, encoding: int) -> _Page:
        """A page stores only the values of the rows whose definition level is 1."""
        if levels and levels.is_constant and levels[0] == 1:
            return self._decode_values(page, start, encoding, len(levels))
        absent, present = _unpack(rows_by_partition, levels, 2)
        values = self._decode_values(page, start, encoding, len(present)).decode_all()
        both = _require(Vector.concat([values, _require(Vector.constant(None, len(absent)))]))
        return _Page.of(both.take(merge_order(len(levels), present, absent)))

    def _decode_values(self, page: Buffer, start: int, encoding: int, count: int) -> _Page:
        layout, zone = self._column.layout, self._column.zone
        if not count:
            return _Page.of(_require(Vector.from_list([])))
        if start >= len(page):
            raise CannotDecode("a page ends before its values")
        if encoding in _DICTIONARY_ENCODINGS:
            bit_width = memoryview(page)[start]
            indices = _unpack(unpack_runs, page, start + 1, bit_width, count)
            take = _require(self._dictionary).take
            return _Page(count, lambda first, stop: _unpack(take, indices.slice(first, stop)))
        if encoding != _PLAIN:
            raise CannotDecode("a page has a rare encoding")
        if layout in ("u", "z"):
            return _Page.of(_unpack(unpack_texts, page, start, count, layout == "z"))
        stored = memoryview(page)[start:]

        def decode(first: int, stop: int) -> Vector:
            return _require(unpack_arrow(layout, first, stop - first, None, stored, zone))

        # The last value shows at once whether the page is long enough.
        decode(count - 1, count)
        return _Page(count, decode)

    def _read_bytes(self, start: int, size: int) -> memoryview:
        """`size` bytes of the file, or as many as the column chunk has left."""
        stop = min(start + size, self._chunk.stop)
        if stop > self._buffer_start + len(self._buffer):
            ahead = min(max(stop + _MAX_HEADER_BYTES, start + self._buffer_size), self._chunk.stop)
            if start == self._chunk.start and ahead < self._chunk.stop:
                # The first page may be larger than the buffer, and would then be read twice.
                ahead = stop
            self._buffer, self._buffer_start = memoryview(self._read(start, ahead)), start
        return self._buffer[start - self._buffer_start : stop - self._buffer_start]


def _decompress(body: memoryview, size: int, codec: int) -> Buffer:
    if codec == _SNAPPY:
        return _unpack(decompress_snappy, body, size)
    data: bytes | memoryview = body
    if codec in (_GZIP, _ZSTD):
        with translate_errors(CannotDecode):
            data = decompress(body, ".gz" if codec == _GZIP else ".zst")
    elif codec != _UNCOMPRESSED:
        raise CannotDecode("a page has a rare codec")
    if len(data) != size:
        raise CannotDecode("a page is not as long as its header says")
    page = Buffer(size)
    memoryview(page)[:] = data
    return page


def _decode_levels(runs: memoryview, count: int) -> Vector:
    """Decode definition levels from a copy, so that damaged runs cannot overrun into the values."""
    return _unpack(unpack_runs, _decompress(runs, len(runs), _UNCOMPRESSED), 0, 1, count)


def _unpack(kernel: Callable[P, T], *arguments: P.args, **keywords: P.kwargs) -> T:
    """Call a kernel on a file's data. These two errors are how kernels report damaged data."""
    try:
        return kernel(*arguments, **keywords)
    except (ValueError, IndexError) as error:
        raise CannotDecode(str(error)) from error


def _check_size(field: object, limit: int) -> int:
    if not isinstance(field, int) or not 0 <= field <= limit:
        raise CannotDecode("a size in a page's header is missing or out of range")
    return field


def may_have_checksum(read: ReadRange, offset: int) -> bool:
    """Whether the page at an offset has a checksum, or a header too long or damaged to tell."""
    try:
        return _CHECKSUM in _unpack(read_thrift, read(offset, offset + _MAX_HEADER_BYTES), 0)[0]
    except CannotDecode:
        return True


def verify_checksums(read: ReadRange, chunk: ColumnChunk) -> bool:
    """Whether every page that has a checksum matches it. Nothing is decompressed."""
    offset = chunk.start
    while offset < chunk.stop:
        data = read(offset, min(offset + _MAX_HEADER_BYTES, chunk.stop))
        header, header_size = _unpack(read_thrift, data, 0)
        start = offset + header_size
        offset = start + _check_size(header.get(3), _MAX_PAGE_BYTES)
        if _CHECKSUM in header and not _has_checksum(read(start, offset), header[_CHECKSUM]):
            return False
    return True


def _has_checksum(body: bytes | memoryview, field: object) -> bool:
    # Thrift's integers are signed.
    return isinstance(field, int) and crc32(body) == field % (1 << 32)


def _require(vector: Vector | None) -> Vector:
    if vector is None:
        raise CannotDecode("a vector cannot hold these values")
    return vector
