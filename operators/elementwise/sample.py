"""Samples that are the same under any options: each row's fate is a hash of its key or place."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field
from numbers import Integral

import mmh3

from flowmr.batch import Batch, Records
from flowmr.config.options import Options
from flowmr.errors import ConfigError
from flowmr.operators.async_iterators import closed_after
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.elementwise.function_step import FunctionStep, is_number
from flowmr.operators.elementwise.steps import select
from flowmr.operators.keys.encoding import encode, encode_value
from flowmr.operators.protocols import Step, Transform
from flowmr.operators.records import objects


@dataclass(frozen=True)
class _Lottery:
    """Draws `fraction` of all tickets. With one seed, a larger sample holds a smaller one."""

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

    def draw(self, tickets: Iterable[bytes]) -> list[bool]:
        # The salt also keeps the draw independent of routing, which hashes the same bytes.
        salt, bar, digest = b"sample" + encode(self.seed), int(self.fraction * 2**128), mmh3.hash128
        return [digest(salt + ticket) < bar for ticket in tickets]


@dataclass(frozen=True, init=False)
class SampleByKey(FunctionStep):
    """Keeps all the records of a key, or none of them."""

    lottery: _Lottery = field(kw_only=True)

    def __init__(self, label: Label, function: Function, fraction: float, seed: int) -> None:
        super().__init__(label, function)
        object.__setattr__(self, "lottery", _Lottery(fraction, seed))

    def combine(self, batch: Batch, results: Records) -> Batch:
        return select(batch, self.lottery.draw(map(encode_value, objects(results))))


class SampleByPosition(_Lottery, Step):
    """Needs each batch's rank to be its first record's position in the whole flow."""

    def open(self, context: Context) -> Transform:
        return self._transform

    def explain(self, options: Options) -> str:
        return f"sample({self.fraction}, seed={self.seed})  [by position]"

    async def _transform(self, batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
        async with closed_after(batches):
            async for batch in batches:
                positions = range(batch.rank, batch.rank + len(batch))
                if chosen := select(batch, self.draw(each.to_bytes(16) for each in positions)):
                    yield chosen
