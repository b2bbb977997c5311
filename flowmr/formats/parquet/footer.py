"""A Parquet file's footer: its columns, its row groups, and their statistics.

The structures are those of parquet.thrift, whose fields are known here by their numbers.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from datetime import tzinfo
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple

from flowmr.formats.parquet.arrow_schema import LOGICAL_TYPES, find_plain_fields, find_zone_names
from flowmr.formats.parquet.logical_bounds import Decoder, choose_decoder
from flowmr.formats.parquet.logical_layouts import choose_layout, load_zone
from flowmr.io.bounds import Bounds
from flowmr.kernels._native import read_thrift

ThriftStruct = dict[int, Any]
ReadRange = Callable[[int, int], bytes]

_TAIL = struct.Struct("<I4s")
_OPTIONAL = 1
_TIMESTAMP, _IS_UTC = 8, 1
_SIGNED_INTS = (1, 2)
# The format string of Arrow's C data interface, for each physical type and annotation.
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

_FileField = IntEnum(
    "_FileField", {"SCHEMA": 2, "ROWS": 3, "GROUPS": 4, "METADATA": 5, "WRITER": 6, "ORDERS": 7}
)
_ElementField = IntEnum(
    "_ElementField",
    {
        "TYPE": 1,
        "LENGTH": 2,
        "REPETITION": 3,
        "NAME": 4,
        "CHILDREN": 5,
        "CONVERTED": 6,
        "SCALE": 7,
        "LOGICAL": 10,
    },
)
_GroupField = IntEnum("_GroupField", {"CHUNKS": 1, "BYTES": 2, "ROWS": 3})
_ChunkField = IntEnum(
    "_ChunkField", {"CODEC": 4, "SIZE": 7, "DATA": 9, "DICTIONARY": 11, "STATISTICS": 12}
)
_StatisticsField = IntEnum(
    "_StatisticsField", {"OLD_MAX": 1, "OLD_MIN": 2, "NULLS": 3, "MAX": 5, "MIN": 6}
)


class PlainColumn(NamedTuple):
    """A column that `PageDecoder` can read. It has no nesting."""

    # Its number among the leaves of the schema.
    leaf: int
    # From `_LAYOUTS` or `choose_layout`.
    layout: str
    nullable: bool
    zone: tzinfo | None = None


class _OrderedColumn(NamedTuple):
    """A column whose statistics can be compared with Python's values."""

    leaf: int
    decode: Decoder
    is_signed: bool


class RowGroup(NamedTuple):
    number: int
    rows: range
    nbytes: int
    # For each column, the offset in the footer of its chunk's metadata, which is parsed on demand.
    chunks: list[int]


class ColumnChunk(NamedTuple):
    """The pages of one column in one row group."""

    start: int
    stop: int
    codec: int


class Footer:
    def __init__(self, read: ReadRange, size: int) -> None:
        length, magic = _TAIL.unpack(read(max(size - _TAIL.size, 0), size))
        if magic != b"PAR1" or length > size - _TAIL.size:
            raise ValueError("it does not end in a footer")
        self._data = read(size - _TAIL.size - length, size - _TAIL.size)
        file = read_thrift(self._data, 0, 2)[0]
        self.metadata = {kv[1]: kv.get(2, b"") for kv in file.get(_FileField.METADATA, ())}
        self._orders: list[ThriftStruct] = file.get(_FileField.ORDERS, [])
        self._writer: bytes = file.get(_FileField.WRITER, b"")

        self._fields = fields = list(_walk_top_level(file[_FileField.SCHEMA]))
        self.names: list[str] = [element[_ElementField.NAME].decode() for _, element in fields]
        plain = find_plain_fields(self.metadata, len(fields))
        self._plain_columns = {
            name: PlainColumn(leaf, layout, element[_ElementField.REPETITION] == _OPTIONAL)
            for name, (leaf, element), is_plain in zip(self.names, fields, plain, strict=True)
            if is_plain and (layout := self._find_layout(element))
        }

        self.groups: list[RowGroup] = []
        self.rows = 0
        for number, group in enumerate(file[_FileField.GROUPS]):
            rows = range(self.rows, self.rows + group[_GroupField.ROWS])
            self.groups.append(
                RowGroup(number, rows, group[_GroupField.BYTES], group[_GroupField.CHUNKS])
            )
            self.rows += len(rows)
        # Some old writers left the total at zero.
        if file[_FileField.ROWS] not in (0, self.rows):
            raise ValueError("its row groups do not add up to its rows")
        # The same footer as pyarrow parsed it, if any column has fallen back to pyarrow.
        self.arrow_metadata: Any = None

    def find_column(self, name: str) -> PlainColumn | None:
        """None if only pyarrow can read it."""
        if name in self._plain_columns or name not in self._logical_fields:
            return self._plain_columns.get(name)
        leaf, element = self._logical_fields[name]
        is_annotated = element.keys() & {_ElementField.CONVERTED, _ElementField.LOGICAL}
        logical = self._read_logical_type(element)
        layout = choose_layout(*_get_storage(element), logical if is_annotated else None)
        if layout is None:
            return None
        column = PlainColumn(leaf, layout, element[_ElementField.REPETITION] == _OPTIONAL)
        if not layout.startswith("ts"):
            return column
        if not logical[_TIMESTAMP][_IS_UTC]:
            return None if self._zone_names.get(name) else column
        zone = load_zone(self._zone_names.get(name) or "UTC")
        return None if zone is None else column._replace(zone=zone)

    def find_leaves(self, is_wanted: Callable[[str], bool]) -> list[int]:
        """The numbers of the leaves of some columns. A nested column may have several."""
        starts = [leaf for leaf, _ in self._fields]
        stops = [*starts[1:], len(self.groups[0].chunks) if self.groups else 0]
        spans = zip(self.names, map(range, starts, stops), strict=True)
        return [leaf for name, span in spans if is_wanted(name) for leaf in span]

    def find_chunk(self, group: RowGroup, leaf: int) -> ColumnChunk | None:
        """Where a column's pages are. None if its metadata is damaged."""
        try:
            fields = self._read_chunk_metadata(group, leaf)
        except ValueError:
            return None
        data, dictionary = fields.get(_ChunkField.DATA), fields.get(_ChunkField.DICTIONARY)
        match data, dictionary or 0, fields.get(_ChunkField.SIZE), fields.get(_ChunkField.CODEC):
            case int(data), int(dictionary), int(size), int(codec) if data or dictionary:
                start = min(filter(None, (data, dictionary)))
                return ColumnChunk(start, start + size, codec)
        return None

    def find_bounds(self, group: RowGroup, name: str) -> Bounds | None:
        """A column's bounds, if they are known and ordered as Python orders its values."""
        column = self._ordered_columns.get(name)
        if column is None:
            return None
        found = self._read_chunk_metadata(group, column.leaf).get(_ChunkField.STATISTICS, {})
        if (nulls := found.get(_StatisticsField.NULLS)) is None:
            return None
        if nulls == len(group.rows):
            return Bounds(None, None, has_nulls=True)
        if column.leaf < len(self._orders) and 1 in self._orders[column.leaf]:
            ends = _StatisticsField.MIN, _StatisticsField.MAX
        elif column.is_signed:
            # Old writers compared all values as if they had signs.
            ends = _StatisticsField.OLD_MIN, _StatisticsField.OLD_MAX
        else:
            return None
        try:
            return Bounds(*column.decode(found[ends[0]], found[ends[1]]), nulls > 0)
        except (KeyError, ValueError, OverflowError):
            # A writer may leave a long bound out, or cut it in the middle of a character.
            return None

    @cached_property
    def _ordered_columns(self) -> dict[str, _OrderedColumn]:
        ordered = {
            name: _OrderedColumn(leaf, partial(_decode_bounds, layout), layout in "ilfg")
            for name, (leaf, layout, *_) in self._plain_columns.items()
            if layout != "b"
        }
        for name, (leaf, element) in self._logical_fields.items():
            physical, length = _get_storage(element)
            annotation = self._read_logical_type(element)
            if decode := choose_decoder(physical, length, annotation, self._writer):
                ordered[name] = _OrderedColumn(leaf, decode, physical in _SIGNED_INTS)
        return ordered

    @cached_property
    def _logical_fields(self) -> dict[str, tuple[int, ThriftStruct]]:
        """The flat columns that Arrow's schema allows to be bytes, dates, times or decimals."""
        logical = find_plain_fields(self.metadata, len(self.names), LOGICAL_TYPES)
        fields = zip(self.names, self._fields, logical, strict=True)
        return {name: field for name, field, fits in fields if fits and _is_flat(field[1])}

    @cached_property
    def _zone_names(self) -> dict[str, str]:
        return {self.names[index]: zone for index, zone in find_zone_names(self.metadata).items()}

    def _read_logical_type(self, element: ThriftStruct) -> ThriftStruct:
        """An older annotation does not say whether a timestamp is in UTC, so it gives none."""
        if _ElementField.LOGICAL in element:
            return read_thrift(self._data, element[_ElementField.LOGICAL])[0]
        older: dict[int | None, ThriftStruct] = {
            5: {5: {1: element.get(_ElementField.SCALE, 0)}},
            6: {6: {}},
        }
        return older.get(element.get(_ElementField.CONVERTED), {})

    def _read_chunk_metadata(self, group: RowGroup, leaf: int) -> ThriftStruct:
        offsets = group.chunks if isinstance(group.chunks, list) else []
        match offsets[leaf : leaf + 1]:
            case [int(offset)]:
                if isinstance(fields := read_thrift(self._data, offset)[0].get(3), dict):
                    return fields
        raise ValueError("the footer does not describe one of its columns")

    def _find_layout(self, element: ThriftStruct) -> str | None:
        if not _is_flat(element):
            return None
        annotation = _CONVERTED_TYPES.get(element.get(_ElementField.CONVERTED), "other")
        if _ElementField.LOGICAL in element:
            match self._read_logical_type(element):
                case {1: _}:
                    annotation = "text"
                case {10: {2: signed}}:
                    annotation = "signed" if signed else "unsigned"
                case _:
                    return None
        return _LAYOUTS.get((element.get(_ElementField.TYPE, -1), annotation))


def _get_storage(element: ThriftStruct) -> tuple[int, int]:
    """A column's physical type, and the length of its values if that is fixed."""
    return element.get(_ElementField.TYPE, -1), element.get(_ElementField.LENGTH, 0)


def _is_flat(element: ThriftStruct) -> bool:
    is_repeated = element.get(_ElementField.REPETITION, 2) > _OPTIONAL
    return not (is_repeated or element.get(_ElementField.CHILDREN))


def _walk_top_level(schema: list[ThriftStruct]) -> Iterator[tuple[int, ThriftStruct]]:
    """Each child of the schema's root, with the number of leaves that come before it."""
    leaves = pending = 0
    for element in schema[1:]:
        if not pending:
            yield leaves, element
            pending = 1
        children = element.get(_ElementField.CHILDREN, 0)
        pending += children - 1
        leaves += not children and _ElementField.TYPE in element


def _decode_bounds(layout: str, *ends: bytes) -> tuple[Any, Any]:
    least, greatest = (
        end.decode() if layout == "u" else struct.unpack(_BOUND_FORMATS[layout], end)[0]
        for end in ends
    )
    return least, greatest
