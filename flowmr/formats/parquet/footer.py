"""What a Parquet file says of itself: its columns, its row groups, and their statistics.

The structures are those of parquet.thrift, whose fields are known here by their numbers.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from flowmr.formats.parquet.arrow_schema import plain_fields
from flowmr.formats.parquet.statistics import Bounds
from flowmr.kernels._native import read_thrift

Fields = dict[int, Any]
Read = Callable[[int, int], bytes]

_TAIL = struct.Struct("<I4s")
_OPTIONAL = 1
# By physical type and annotation, the letters of Arrow's C data interface.
_LAYOUTS = {
    (0, None): "b",
    (1, None): "i",
    (1, "signed"): "i",
    (1, "unsigned"): "I",
    (2, None): "l",
    (2, "signed"): "l",
    (2, "unsigned"): "L",
    (4, None): "f",
    (5, None): "g",
    (6, "text"): "u",
}
_CONVERTED_TYPES: dict[int | None, str | None] = {
    None: None,
    0: "text",
    **dict.fromkeys(range(11, 15), "unsigned"),
    **dict.fromkeys(range(15, 19), "signed"),
}
_BOUND_FORMATS = {"i": "<i", "I": "<I", "l": "<q", "L": "<Q", "f": "<f", "g": "<d"}

_File = IntEnum("_File", {"SCHEMA": 2, "ROWS": 3, "GROUPS": 4, "NOTES": 5, "ORDERS": 7})
_Element = IntEnum(
    "_Element",
    {"TYPE": 1, "REPETITION": 3, "NAME": 4, "CHILDREN": 5, "CONVERTED": 6, "LOGICAL": 10},
)
_Group = IntEnum("_Group", {"CHUNKS": 1, "BYTES": 2, "ROWS": 3})
_Chunk = IntEnum("_Chunk", {"CODEC": 4, "SIZE": 7, "DATA": 9, "DICTIONARY": 11, "STATISTICS": 12})
_Statistics = IntEnum("_Statistics", {"OLD_MAX": 1, "OLD_MIN": 2, "NULLS": 3, "MAX": 5, "MIN": 6})


class Column(NamedTuple):
    """A column of plain numbers, truths or text, one to a row."""

    place: int
    layout: str
    nullable: bool


class Group(NamedTuple):
    number: int
    rows: range
    nbytes: int
    # Where the footer describes each column's chunk.
    chunks: list[int]


class Chunk(NamedTuple):
    """The pages of one column in one row group."""

    start: int
    stop: int
    codec: int


class Footer:
    def __init__(self, read: Read, size: int) -> None:
        length, magic = _TAIL.unpack(read(max(size - _TAIL.size, 0), size))
        if magic != b"PAR1" or length > size - _TAIL.size:
            raise ValueError("it does not end in a footer")
        self._data = read(size - _TAIL.size - length, size - _TAIL.size)
        file = read_thrift(self._data, 0, 2)[0]
        self.metadata = {kv[1]: kv.get(2, b"") for kv in file.get(_File.NOTES, ())}
        self._orders: list[Fields] = file.get(_File.ORDERS, [])

        fields = list(_top_level(file[_File.SCHEMA]))
        self.names: list[str] = [element[_Element.NAME].decode() for _, element in fields]
        plain = plain_fields(self.metadata, len(fields))
        self.columns = {
            name: Column(place, layout, element[_Element.REPETITION] == _OPTIONAL)
            for name, (place, element), is_plain in zip(self.names, fields, plain, strict=True)
            if is_plain and (layout := self._layout(element))
        }

        self.groups: list[Group] = []
        self.rows = 0
        for number, group in enumerate(file[_File.GROUPS]):
            rows = range(self.rows, self.rows + group[_Group.ROWS])
            self.groups.append(Group(number, rows, group[_Group.BYTES], group[_Group.CHUNKS]))
            self.rows += len(rows)
        # Some old writers left the total at zero.
        if file[_File.ROWS] not in (0, self.rows):
            raise ValueError("its row groups do not add up to its rows")
        # pyarrow's reading of the same footer, once a column has needed it.
        self.for_arrow: Any = None

    def chunk(self, group: Group, name: str) -> Chunk:
        fields = self._chunk(group, self.columns[name])
        start = min(filter(None, (fields[_Chunk.DATA], fields.get(_Chunk.DICTIONARY))))
        return Chunk(start, start + fields[_Chunk.SIZE], fields[_Chunk.CODEC])

    def bounds(self, group: Group, name: str) -> Bounds | None:
        """A column's bounds, if they are known and ordered as Python orders its values."""
        column = self.columns.get(name)
        if column is None or column.layout == "b":
            return None
        found = self._chunk(group, column).get(_Chunk.STATISTICS, {})
        if (nulls := found.get(_Statistics.NULLS)) is None:
            return None
        if nulls == len(group.rows):
            return Bounds(None, None, has_nulls=True)
        if column.place < len(self._orders) and 1 in self._orders[column.place]:
            ends = _Statistics.MIN, _Statistics.MAX
        elif column.layout in "ilfg":
            # Old writers compared all values as if they had signs.
            ends = _Statistics.OLD_MIN, _Statistics.OLD_MAX
        else:
            return None
        try:
            least, greatest = (_bound(found[end], column.layout) for end in ends)
        except (KeyError, UnicodeDecodeError):
            # A writer may leave a long bound out, or cut it in the middle of a character.
            return None
        return Bounds(least, greatest, nulls > 0)

    def _chunk(self, group: Group, column: Column) -> Fields:
        fields: Fields = read_thrift(self._data, group.chunks[column.place])[0][3]
        return fields

    def _layout(self, element: Fields) -> str | None:
        if element.get(_Element.CHILDREN) or element.get(_Element.REPETITION, 2) > _OPTIONAL:
            return None
        annotation = _CONVERTED_TYPES.get(element.get(_Element.CONVERTED), "other")
        if _Element.LOGICAL in element:
            match read_thrift(self._data, element[_Element.LOGICAL])[0]:
                case {1: _}:
                    annotation = "text"
                case {10: {2: signed}}:
                    annotation = "signed" if signed else "unsigned"
                case _:
                    return None
        return _LAYOUTS.get((element.get(_Element.TYPE, -1), annotation))


def _top_level(schema: list[Fields]) -> Iterator[tuple[int, Fields]]:
    """Each child of the schema's root, with the number of leaves that come before it."""
    leaves = pending = 0
    for element in schema[1:]:
        if not pending:
            yield leaves, element
            pending = 1
        children = element.get(_Element.CHILDREN, 0)
        pending += children - 1
        leaves += not children and _Element.TYPE in element


def _bound(stored: bytes, layout: str) -> Any:
    return stored.decode() if layout == "u" else struct.unpack(_BOUND_FORMATS[layout], stored)[0]
