"""Bases for steps and collectors whose work is done by synchronous operators.

A subclass only makes its operators. The async wrapper turns them into what the runtime calls.
It is imported late, since a job without workers needs no asyncio.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable
from typing import Any, TypeVar

from flowmr.batch import Batch
from flowmr.operators.context import Context
from flowmr.operators.protocols import Operator, Step, Transform
from flowmr.structs import struct

T = TypeVar("T")


class SyncStep(Step, ABC):
    @abstractmethod
    def operators(self, context: Context) -> list[Operator[Batch]]:
        """The operators that a batch goes through, in order. Called once a worker and run."""

    def open(self, context: Context) -> Transform:
        from flowmr.operators.async_wrapper.streams import wrap_operators

        return wrap_operators(self.operators(context))


class SyncCollector(ABC):
    @abstractmethod
    def operator(self, context: Context, partition: int | None) -> Operator[Any]:
        """The operator that makes one split's parts. `partition` is as for any `Collector`."""

    def __call__(
        self, batches: AsyncIterator[Batch], context: Context, partition: int | None, /
    ) -> AsyncIterator[Any]:
        from flowmr.operators.async_wrapper.streams import run_collector

        return run_collector(self.operator(context, partition), batches)


@struct(frozen=True)
class Stateless(Operator[T]):
    """An operator whose output for a batch depends on that batch alone."""

    function: Callable[[Batch], Iterable[T]]

    def process(self, batch: Batch) -> Iterable[T]:
        return self.function(batch)
