"""Functions that take `Records` in either form: a list of objects, or a vector."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from flowmr.batch import Records
from flowmr.batch_limits import extra_bytes
from flowmr.compiler.vector.aliases import count_mutable
from flowmr.kernels._native import Vector
from flowmr.operators.memory.budget import estimate_bytes

# The size limits that keyed operators aim for in the batches that they make.
BATCH_ROWS = 1 << 15
BATCH_BYTES = 1 << 20


def objects(records: Records) -> list[Any]:
    """The records as Python objects. A list is not copied."""
    return records if isinstance(records, list) else records.to_list()


def vectorise(records: Records) -> Records:
    """The records as a vector, if they fit one."""
    return (isinstance(records, list) and Vector.from_list(records)) or records


def vectorise_flat(records: Records) -> Records:
    """As `vectorise`, unless a record could hold one object twice, which a vector would copy."""
    # The first row is tried alone, to avoid converting a whole batch in vain.
    if not isinstance(records, list) or not _is_flat(vectorise(records[:1])):
        return records
    vector = vectorise(records)
    return vector if _is_flat(vector) else records


def _is_flat(records: Records) -> bool:
    return isinstance(records, Vector) and count_mutable(records) <= 1


def take(records: Records, rows: Records) -> Records:
    """The records at these row numbers."""
    if isinstance(records, Vector):
        return records.take(rows)
    return list(map(records.__getitem__, objects(rows)))


def cut(records: Records, start: int, stop: int) -> Records:
    """The records from `start` up to `stop`."""
    return records.slice(start, stop) if isinstance(records, Vector) else records[start:stop]


def compact(records: Records) -> Records:
    """The same records, in a form that keeps no larger buffer alive."""
    return records.compact() if isinstance(records, Vector) else records


def shape_of(records: Records) -> Hashable:
    """Vectors of equal shapes can be joined without making a mixed column."""
    if not isinstance(records, Vector):
        return None
    return records.kind, records.names, records.record_class, *map(shape_of, records.children)


def split_large(records: Records) -> Iterator[Records]:
    """The same rows in order, in batches that are within the size limits or have one row."""
    count = len(records)
    if count > BATCH_ROWS or extra_bytes(records) > BATCH_BYTES:
        yield from split_large(cut(records, 0, count // 2))
        yield from split_large(cut(records, count // 2, count))
    elif count:
        yield records


def repeat_like(value: int | None, like: Records) -> Records:
    """`value` for each row of `like`, and in the same form."""
    return (isinstance(like, Vector) and Vector.constant(value, len(like))) or [value] * len(like)


def concat(parts: Sequence[Records]) -> Records:
    """The parts end to end: one vector if they are all vectors, else a list."""
    vectors = [part for part in parts if isinstance(part, Vector)]
    whole = Vector.concat_mixed(vectors) if parts and len(vectors) == len(parts) else None
    return whole or list(chain.from_iterable(map(objects, parts)))


def coalesce(parts: Iterable[Records]) -> Iterator[Records]:
    """The same rows in order, with small vectors joined where their shapes allow."""
    run: list[Vector] = []
    rows = size = 0
    for part in filter(None, parts):
        if isinstance(part, list) or rows + len(part) > BATCH_ROWS or size > BATCH_BYTES:
            yield from _join_if_alike(run)
            run, rows, size = [], 0, 0
        if isinstance(part, list):
            yield part
        else:
            run.append(part)
            rows, size = rows + len(part), size + estimate_bytes(part)
    yield from _join_if_alike(run)


def _join_if_alike(run: list[Vector]) -> list[Vector]:
    whole = Vector.concat(run) if run else None
    return [whole] if whole else run
