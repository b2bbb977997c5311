"""Joins Parquet files of one schema, without decoding their pages.

Only the footer says where anything is. So the row groups are copied as they are, and the footers
are merged, with each offset moved. The field numbers are those of parquet.thrift, and the encoding
is Thrift's compact protocol. Page indexes and Bloom filters, which flowmr never writes, are not
moved.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from flowmr.io.commit.staged_files import read_exactly
from flowmr.kernels._native import read_thrift

_MAGIC = b"PAR1"
_TAIL = struct.Struct("<I4s")
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_FILE_ROWS, _FILE_GROUPS = 3, 4
_GROUP_ORDINAL = 7
# The fields that hold offsets: in a RowGroup, its ColumnChunks, and their ColumnMetaData.
_OFFSET = object()
_GROUP_OFFSETS = {1: {2: _OFFSET, 3: dict.fromkeys((9, 10, 11), _OFFSET)}, 5: _OFFSET}

# By field number: its type, and its encoded value.
_Fields = dict[int, tuple[int, bytes]]


def join_files(paths: Sequence[str], final: BinaryIO) -> None:
    position, rows, groups = final.write(_MAGIC), 0, list[bytes]()
    for path in paths:
        with open(path, "rb") as piece:
            tail = piece.seek(-_TAIL.size, os.SEEK_END)
            footer_size, _ = _TAIL.unpack(piece.read())
            body_size = piece.seek(tail - footer_size) - len(_MAGIC)
            footer = _split_struct(piece.read(footer_size))
            piece.seek(len(_MAGIC))
            final.writelines(read_exactly(piece, body_size))
        rows += _decode_integer(footer[_FILE_ROWS][1])
        for group in _split_list(footer[_FILE_GROUPS][1]):
            fields = _split_struct(group)
            # Only encryption reads a group's number, and its 16 bits would limit the file's size.
            fields.pop(_GROUP_ORDINAL, None)
            groups.append(_move_offsets(fields, _GROUP_OFFSETS, position - len(_MAGIC)))
        position += body_size
    footer[_FILE_ROWS] = _I64, _encode_integer(rows)
    footer[_FILE_GROUPS] = _LIST, _encode_list(groups)
    final.write(_TAIL.pack(final.write(_encode_struct(footer)), _MAGIC))


def _move_offsets(fields: _Fields, offsets: dict[int, Any], by: int) -> bytes:
    for number in offsets.keys() & fields.keys():
        (kind, value), inner = fields[number], offsets[number]
        if kind == _LIST:
            items = _split_list(value)
            value = _encode_list([_move_offsets(_split_struct(each), inner, by) for each in items])
        elif kind == _STRUCT:
            value = _move_offsets(_split_struct(value), inner, by)
        elif offset := _decode_integer(value):  # Zero stands for none.
            value = _encode_integer(offset + by)
        fields[number] = kind, value
    return _encode_struct(fields)


def _split_struct(data: bytes) -> _Fields:
    fields, number, at = {}, 0, 0
    while head := data[at]:
        start = at + 1
        if head >> 4:
            number += head >> 4
        else:
            zigzag, start = _read_varint(data, start)
            number = zigzag >> 1
        kind = head & 15
        at = start if kind in (_TRUE, _FALSE) else _skip(data, start, kind)
        fields[number] = kind, data[start:at]
    return fields


def _split_list(data: bytes) -> Iterator[bytes]:
    kind, count, at = _read_list_header(data, 0)
    for _ in range(count):
        start, at = at, _skip(data, at, kind)
        yield data[start:at]


def _skip(data: bytes, at: int, kind: int) -> int:
    """The offset past the value that begins at `at`."""
    if kind == _STRUCT:
        return read_thrift(data, at, 0)[1]
    if kind in (_LIST, _SET):
        kind, count, at = _read_list_header(data, at)
        for _ in range(count):
            at = _skip(data, at, kind)
        return at
    if kind in (_I16, _I32, _I64, _BINARY):
        value, at = _read_varint(data, at)
        return at + value if kind == _BINARY else at
    return at + {_TRUE: 1, _FALSE: 1, _BYTE: 1, _DOUBLE: 8}[kind]


def _read_list_header(data: bytes, at: int) -> tuple[int, int, int]:
    """The items' type, their number, and the offset of the first."""
    count, kind = divmod(data[at], 16)
    return (kind, *_read_varint(data, at + 1)) if count == 15 else (kind, count, at + 1)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] & 128:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _decode_integer(data: bytes) -> int:
    """This and `_encode_integer` serve offsets and counts, which are never negative."""
    return _read_varint(data, 0)[0] >> 1


def _encode_integer(value: int) -> bytes:
    return _encode_varint(value << 1)


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    return bytes([*encoded, value])


def _encode_struct(fields: _Fields) -> bytes:
    encoded, last = bytearray(), 0
    for number, (kind, value) in fields.items():
        if 0 < number - last < 16:
            encoded.append((number - last) << 4 | kind)
        else:
            encoded += bytes([kind]) + _encode_integer(number)
        encoded += value
        last = number
    return bytes(encoded) + b"\0"


def _encode_list(structs: list[bytes]) -> bytes:
    count = len(structs)
    header = bytes([min(count, 15) << 4 | _STRUCT])
    return b"".join([header, _encode_varint(count) if count >= 15 else b"", *structs])
