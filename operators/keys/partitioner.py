"""A key's partition: MurmurHash3 of its canonical encoding, which is the same in any process."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.kernels._native import Vector, partition_keys, rows_by_partition
from flowmr.operators.keys.encoding import encode, encode_value
from flowmr.operators.keys.key_columns import key_vector
from flowmr.operators.keys.pairs import keys_of
from flowmr.operators.records import objects, take
from flowmr.structs import struct


@struct(frozen=True)
class ByKey:
    """Routes pairs whose keys have been checked. Another `seed` subdivides a partition.

    With `by_value`, keys may be mutable, as for `encode_value`.
    """

    seed: int = 0
    by_value: bool = False

    def __call__(self, batch: Batch, reducers: int, /) -> Iterator[tuple[int, Batch]]:
        if reducers == 1:
            yield 0, batch
            return
        partitions = self._partition_all(keys_of(batch.records), reducers)
        for reducer, rows in enumerate(rows_by_partition(partitions, reducers)):
            if rows:
                yield reducer, batch.derive(take(batch.records, rows), rows.__getitem__)

    def _partition_all(self, keys: Records, count: int) -> Vector:
        if vector := key_vector(keys, by_value=self.by_value):
            return partition_keys(vector, count, self.seed)
        partitions = Vector.from_list(self.partition_in_python(objects(keys), count))
        assert partitions is not None
        return partitions

    def partition_in_python(self, keys: list[Any], count: int) -> list[int]:
        """Each key's partition, from 0 up to `count`. The kernels must give the same."""
        from mmh3 import mmh3_32_uintdigest as murmur3

        encodings = map(encode_value if self.by_value else encode, keys)
        return [murmur3(encoding, self.seed) * count >> 32 for encoding in encodings]
