"""Which share a key belongs to: MurmurHash3 of its canonical encoding, the same in every process."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from mmh3 import mmh3_32_uintdigest

from flowmr.batch import Batch
from flowmr.operators.keys import encode, encode_value
from flowmr.operators.pairs import keys_of, objects


def share_of(key: Any, shares: int, *, seed: int = 0, by_value: bool = False) -> int:
    """The share, from 0 up to `shares`, that `key` belongs to."""
    encoded = encode_value(key) if by_value else encode(key)
    return mmh3_32_uintdigest(encoded, seed) * shares >> 32


@dataclass(frozen=True)
class ByKey:
    """The route of pairs that were checked, keys too. Another `seed` divides one share again."""

    seed: int = 0
    by_value: bool = False

    def __call__(self, batch: Batch, reducers: int, /) -> Iterator[tuple[int, Batch]]:
        if reducers == 1:
            yield 0, batch
            return
        shares: list[list[Any]] = [[] for _ in range(reducers)]
        for pair, key in zip(batch.objects(), objects(keys_of(batch.records)), strict=True):
            shares[share_of(key, reducers, seed=self.seed, by_value=self.by_value)].append(pair)
        for reducer, pairs in enumerate(shares):
            if pairs:
                yield reducer, Batch(pairs, rank=batch.rank, side=batch.side)
