"""`with_path`: each record as `(path, record)`, for every reader of files."""

from collections.abc import Iterable, Iterator

from flowmr.batch import Batch, Records
from flowmr.kernels._native import Vector
from flowmr.operators.records import objects


def pair_with_path(path: str, batches: Iterable[Batch]) -> Iterator[Batch]:
    """The batches must have been read with `Pushdown.of_second_item`."""
    return (batch.derive(_make_pairs(path, batch.records)) for batch in batches)


def _make_pairs(path: str, records: Records) -> Records:
    if isinstance(records, Vector) and (paths := Vector.constant(path, len(records))):
        return Vector.tuple_of([paths, records])
    return [(path, record) for record in objects(records)]
