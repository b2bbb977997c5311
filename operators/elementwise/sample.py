"""`sample`. Each row is chosen by a hash of its key or position, so options change nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from numbers import Integral

import mmh3

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.errors import ConfigError
from flowmr.operators.arguments import is_number
from flowmr.operators.context import Context
from flowmr.operators.elementwise.function_step import FunctionStep
from flowmr.operators.elementwise.steps import select_rows
from flowmr.operators.keys.encoding import encode, encode_value
from flowmr.operators.protocols import Operator
from flowmr.operators.records import objects
from flowmr.operators.sync_core import Stateless, SyncStep


@dataclass(frozen=True)
class Sampler:
    """Chooses `fraction` of all rows. With one seed, a larger sample includes a smaller one."""

    fraction: float
    seed: int

    def __post_init__(self) -> None:
        if not (is_number(self.fraction) and 0 <= self.fraction <= 1):
            raise ConfigError(
                f"sample: fraction must be a number from 0 to 1, such as 0.05 for 5%, "
                f"not {self.fraction!r}"
            )
        if not isinstance(self.seed, Integral):
            raise ConfigError(f"sample: seed must be a whole number, not {self.seed!r}")

    def choose(self, identities: Iterable[bytes]) -> list[bool]:
        # The salt also keeps the sample independent of routing, which hashes the same bytes.
        salt, digest = b"sample" + encode(self.seed), mmh3.hash128
        threshold = int(self.fraction * 2**128)
        return [digest(salt + identity) < threshold for identity in identities]


@dataclass(frozen=True)
class SampleByKey(FunctionStep):
    """Keeps all the records of a key, or none of them."""

    sampler: Sampler = field(kw_only=True)

    def make_output(self, batch: Batch, results: Records) -> Batch:
        return select_rows(batch, self.sampler.choose(map(encode_value, objects(results))))


@dataclass(frozen=True)
class SampleByPosition(SyncStep):
    """Needs each batch's rank to be its first record's position in the whole flow."""

    sampler: Sampler

    def operators(self, context: Context) -> list[Operator[Batch]]:
        return [Stateless(self._sample)]

    def explain(self, options: Options) -> str:
        return f"sample({self.sampler.fraction}, seed={self.sampler.seed})  [by position]"

    def _sample(self, batch: Batch) -> Iterator[Batch]:
        positions = range(batch.rank, batch.rank + len(batch))
        yield select_rows(batch, self.sampler.choose(each.to_bytes(16) for each in positions))
