"""The pages of a plain Parquet column, decoded straight into vectors.

This covers what writers choose by default, and spares a worker the import of pyarrow, which takes
longer than many whole jobs. Anything else raises, and pyarrow reads the rows or names the fault.
"""

from __future__ import annotations

from zlib import crc32

from flowmr.formats.parquet.footer import Chunk, Column, Fields, Read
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

_LONGEST_HEADER = 16 << 10
_CHECKSUM = 4
# A page is decoded whole.
_MOST_BYTES, _MOST_ROWS = 128 << 20, 1 << 21

_UNCOMPRESSED, _SNAPPY = 0, 1
_SUFFIXES = {2: ".gz", 6: ".zst"}
_PLAIN, _RUNS, _BY_DICTIONARY = 0, 3, (2, 8)


class Declined(ValueError):
    """The page is of a rarer kind, or damaged."""


class Pages:
    """One column chunk. It is read through a buffer of about `buffer` bytes."""

    def __init__(self, read: Read, column: Column, chunk: Chunk, buffer: int) -> None:
        self._read, self._column, self._chunk, self._buffer = read, column, chunk, buffer
        self._held, self._held_from = memoryview(b""), 0
        self._dictionary: Vector | None = None
        self._offset = chunk.start
        self._rest = _sure(Vector.from_list([]))

    def take(self, count: int) -> Vector:
        """The next `count` values."""
        parts = []
        while count:
            page = self._rest or self._next_page()
            parts.append(page.slice(0, count))
            self._rest = page.slice(count, len(page))
            count -= len(parts[-1])
        return parts[0] if len(parts) == 1 else _sure(Vector.concat(parts))

    def _next_page(self) -> Vector:
        while self._offset < self._chunk.stop:
            header, length = read_thrift(self._bytes(self._offset, _LONGEST_HEADER), 0)
            size, stored = header[2], header[3]
            if not (0 <= size <= _MOST_BYTES and 0 <= stored <= _MOST_BYTES):
                raise Declined
            body = self._bytes(self._offset + length, stored)
            if _CHECKSUM in header and crc32(body) != header[_CHECKSUM] % (1 << 32):
                raise Declined
            self._offset += length + stored
            if values := self._page(header, body, size):
                return values
        raise Declined

    def _page(self, header: Fields, body: memoryview, size: int) -> Vector | None:
        """By the number of its type: data, a dictionary, or the second version of data."""
        codec, nullable = self._chunk.codec, self._column.nullable
        match header:
            case {1: 0, 5: {1: count, 2: encoding, 3: level_encoding}} if count <= _MOST_ROWS:
                page = _expand(body, size, codec)
                if not nullable:
                    return self._values(page, 0, encoding, count)
                if level_encoding == _RUNS:
                    start = 4 + int.from_bytes(memoryview(page)[:4], "little")
                    levels = _levels(memoryview(page)[4:start], count)
                    return self._with_nulls(levels, page, start, encoding)
            case {1: 2, 7: {1: count, 2: 0 | 2}} if count <= _MOST_ROWS:
                self._dictionary = self._values(_expand(body, size, codec), 0, _PLAIN, count)
                return None
            case {1: 3, 8: {1: count, 4: encoding, 5: length, 6: 0} as data} if count <= _MOST_ROWS:
                codec = codec if data.get(7, True) and size > length else _UNCOMPRESSED
                page = _expand(body[length:], size - length, codec)
                if not nullable:
                    return self._values(page, 0, encoding, count)
                return self._with_nulls(_levels(body[:length], count), page, 0, encoding)
        raise Declined

    def _with_nulls(self, levels: Vector, page: Buffer, start: int, encoding: int) -> Vector:
        """A page stores only the values of the rows whose level is 1."""
        if levels.is_constant and levels[0] == 1:
            return self._values(page, start, encoding, len(levels))
        absent, present = rows_by_partition(levels, 2)
        values = self._values(page, start, encoding, len(present))
        both = _sure(Vector.concat([values, _sure(Vector.constant(None, len(absent)))]))
        return both.take(merge_order(len(levels), present, absent))

    def _values(self, page: Buffer, start: int, encoding: int, count: int) -> Vector:
        layout = self._column.layout
        if not count:
            return _sure(Vector.from_list([]))
        if encoding in _BY_DICTIONARY:
            width = memoryview(page)[start]
            return _sure(self._dictionary).take(unpack_runs(page, start + 1, width, count))
        if encoding != _PLAIN:
            raise Declined
        if layout == "u":
            return unpack_texts(page, start, count)
        return _sure(unpack_arrow(layout, 0, count, None, memoryview(page)[start:], None))

    def _bytes(self, start: int, size: int) -> memoryview:
        """That many, or as many as the chunk has left."""
        stop = min(start + size, self._chunk.stop)
        if stop > self._held_from + len(self._held):
            ahead = min(max(stop + _LONGEST_HEADER, start + self._buffer), self._chunk.stop)
            self._held, self._held_from = memoryview(self._read(start, ahead)), start
        return self._held[start - self._held_from : stop - self._held_from]


def _expand(body: memoryview, size: int, codec: int) -> Buffer:
    if not 0 <= size <= _MOST_BYTES:
        raise Declined
    if codec == _SNAPPY:
        return decompress_snappy(body, size)
    page = Buffer(size)
    memoryview(page)[:] = body if codec == _UNCOMPRESSED else decompress(body, _SUFFIXES[codec])
    return page


def _levels(runs: memoryview, count: int) -> Vector:
    """They are copied, so that damaged runs cannot go on into the values."""
    return unpack_runs(_expand(runs, len(runs), _UNCOMPRESSED), 0, 1, count)


def _sure(vector: Vector | None) -> Vector:
    if vector is None:
        raise Declined
    return vector
