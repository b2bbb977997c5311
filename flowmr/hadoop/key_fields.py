"""Which reducer gets a key, and in what order: Hadoop's defaults, and its `-k` options."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from flowmr.errors import ConfigError
from flowmr.hadoop.lines import to_bytes, vector_of
from flowmr.hadoop.properties import Properties
from flowmr.kernels._native import Vector, key_spans, partition_hadoop_keys

_POSITION = r"([0-9]{1,9})(?:\.([0-9]{1,9}))?([nr]*)"
_KEY = re.compile(rf"-k{_POSITION}(?:,{_POSITION})?")
_NUMBER = re.compile(r"(-?)0*([0-9]*)(?:\.([0-9]*))?")
_INVERT_BYTES = bytes(reversed(range(256)))
_PAST_ANY_BYTE = chr(256)
_SEPARATOR = "mapreduce.map.output.key.field.separator"


class KeySpec(NamedTuple):
    """One `-k`: fields and characters count from 1, and in `last`, 0 means to the end."""

    first: tuple[int, int] = 1, 1
    last: tuple[int, int] = 0, 0
    modifiers: str = ""

    def of(self, keys: Vector, separator: str) -> Vector:
        return key_spans(keys, vector_of([separator]), self.first, self.last)


@dataclass(frozen=True)
class KeyPartitioner:
    reducers: int
    # None for the default partitioner.
    specs: tuple[KeySpec, ...] | None
    separator: str

    @classmethod
    def of(cls, properties: Properties, reducers: int) -> KeyPartitioner:
        classes = "HashPartitioner", "KeyFieldBasedPartitioner"
        chosen = properties.choice("mapred.partitioner.class", classes[0], classes)
        specs = _parse_key_specs(properties, "mapreduce.partition.keypartitioner.options")
        if "num.key.fields.for.partition" in properties.values:
            fields = properties.number("num.key.fields.for.partition", 0)
            specs = (KeySpec(last=(fields, 0)),) if fields else ()
        return cls(
            reducers, None if chosen == classes[0] else specs, properties.separator(_SEPARATOR)
        )

    def partitions(self, keys: Vector) -> Vector:
        if self.specs is None:
            return partition_hadoop_keys((keys,), 1, self.reducers)
        if not self.specs:
            return vector_of([_string_hash(key) % self.reducers for key in keys.to_list()])
        parts = tuple(spec.of(keys, self.separator) for spec in self.specs)
        return partition_hadoop_keys(parts, 0, self.reducers)


@dataclass(frozen=True)
class KeyComparator:
    specs: tuple[KeySpec, ...]
    separator: str

    @classmethod
    def of(cls, properties: Properties) -> KeyComparator:
        classes = "", "Text$Comparator", "KeyFieldBasedComparator"
        chosen = properties.choice("mapreduce.job.output.key.comparator.class", "", classes)
        specs = _parse_key_specs(properties, "mapreduce.partition.keycomparator.options")
        return cls(specs if chosen == classes[-1] else (), properties.separator(_SEPARATOR))

    def sort_keys(self, keys: Vector) -> Vector:
        """Text, or tuples of text, whose plain order is this one."""
        if not self.specs:
            return keys
        return Vector.tuple_of([self._column(spec, keys) for spec in self.specs])

    def _column(self, spec: KeySpec, keys: Vector) -> Vector:
        parts, reverse = spec.of(keys, self.separator), "r" in spec.modifiers
        if not spec.modifiers and not parts.has_nulls and not _may_need_padding(parts):
            return parts
        texts = parts.to_list()
        # A missing field is less than any other.
        sort_key_of = {None: _PAST_ANY_BYTE * 2 if reverse else ""}
        for text in set(texts) - {None}:
            if "n" in spec.modifiers:
                sort_key_of[text] = _numeric(text, reverse)
            else:
                sort_key_of[text] = _descending(text) if reverse else _ascending(text)
        return vector_of(list(map(sort_key_of.__getitem__, texts)))


def _parse_key_specs(properties: Properties, name: str) -> tuple[KeySpec, ...]:
    options = properties.text(name)
    specs, common = [], ""
    for word in re.sub(r"-k\s+", "-k", options).split():
        if re.fullmatch("-[nr]+", word):
            common += word[1:]
        elif (key := _KEY.fullmatch(word)) and int(key[1]) and int(key[2] or 1):
            first, last = (int(key[1]), int(key[2] or 1)), (int(key[4] or 0), int(key[5] or 0))
            specs.append(KeySpec(first, last, key[3] + (key[6] or "")))
        else:
            raise ConfigError(
                f"{name}: {word!r} is not supported. The options are -n, -r and "
                "-k FIELD[.CHARACTER][nr][,FIELD[.CHARACTER][nr]], counting from 1."
            )
    if common and not specs:
        specs.append(KeySpec())
    return tuple(spec._replace(modifiers=spec.modifiers or common) for spec in specs)


def _ascending(text: str) -> str:
    """Text that sorts as `text` does, and after "", which stands for a missing field.

    Only the least texts change: the empty one, and those that are all NULs, gain a NUL.
    """
    return text if text.strip("\0") else text + "\0"


def _may_need_padding(texts: Vector) -> bool:
    """False if `_ascending` would change none of these."""
    lines = b"\n" + to_bytes(texts)
    return b"\0" in lines or b"\n\n" in lines


def _descending(text: str) -> str:
    """Text that sorts in the opposite order to `text`."""
    return text.encode("latin-1").translate(_INVERT_BYTES).decode("latin-1") + _PAST_ANY_BYTE


def _numeric(text: str, reverse: bool) -> str:
    """Text that sorts as the number at the start of `text` does, or as 0 if there is none."""
    number = _NUMBER.match(text)
    assert number
    digits = number[2] + (number[3] or "").rstrip("0")
    if not digits:
        return "1"
    magnitude = f"{len(number[2]):09}{digits}"
    return "0" + _descending(magnitude) if bool(number[1]) != reverse else "2" + magnitude


def _string_hash(key: str) -> int:
    """Java's String.hashCode, which the key-field partitioner uses when given no fields."""
    units = memoryview(key.encode("latin-1").decode(errors="replace").encode("utf-16-le"))
    return reduce(lambda total, unit: (31 * total + unit) & 0x7FFFFFFF, units.cast("H"), 0)
