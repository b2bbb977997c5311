"""Which share a key belongs to: MurmurHash3 of its canonical encoding, the same in any process."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.kernels._native import Vector, partition_keys, rows_by_partition
from flowmr.operators.keys.encoding import encode, encode_value
from flowmr.operators.keys.key_columns import key_vector
from flowmr.operators.keys.pairs import keys_of
from flowmr.operators.records import objects, take


@dataclass(frozen=True)
class ByKey:
    """The route of pairs that were checked, keys too. Another `seed` divides one share again."""

    seed: int = 0
    by_value: bool = False

    def __call__(self, batch: Batch, reducers: int, /) -> Iterator[tuple[int, Batch]]:
        if reducers == 1:
            yield 0, batch
            return
        shares = self._shares(keys_of(batch.records), reducers)
        for reducer, rows in enumerate(rows_by_partition(shares, reducers)):
            if rows:
                yield reducer, batch.derive(take(batch.records, rows), rows.__getitem__)

    def partition_of(self, key: Any, count: int) -> int:
        """The share, from 0 up to `count`, that `key` belongs to."""
        return self._python_shares([key], count)[0]

    def _shares(self, keys: Records, count: int) -> Vector:
        if vector := key_vector(keys, by_value=self.by_value):
            return partition_keys(vector, count, self.seed)
        shares = Vector.from_list(self._python_shares(objects(keys), count))
        assert shares is not None
        return shares

    def _python_shares(self, keys: list[Any], count: int) -> list[int]:
        from mmh3 import mmh3_32_uintdigest as murmur3

        encodings = map(encode_value if self.by_value else encode, keys)
        return [murmur3(encoding, self.seed) * count >> 32 for encoding in encodings]
