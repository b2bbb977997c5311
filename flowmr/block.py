"""Batches as bytes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flowmr import pickling
from flowmr.batch import Batch
from flowmr.errors import StepError, format_error, format_location
from flowmr.structs import struct


@struct(frozen=True, slots=True)
class Block:
    """A pickled batch or other value, which can be counted, stored and sent without decoding."""

    data: bytes
    # How many records it holds; 1 for anything but a batch.
    count: int = 1
    # The reducer that it came from, if any.
    partition: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # The default for a frozen class with slots is many times slower.
        return Block, (self.data, self.count, self.partition)

    @classmethod
    def of(cls, value: object, partition: int | None = None) -> Block:
        if not isinstance(value, Batch):
            return cls(_pickle(value), 1, partition)
        try:
            return cls(_pickle(value), len(value), partition)
        except StepError:
            for row, record in enumerate(value.objects()):
                _pickle(record, value, row)
            raise

    def decode(self) -> Any:
        """Each call gives a fresh copy."""
        try:
            return pickling.loads(self.data)
        except Exception as error:
            raise StepError(
                f"a record was pickled, but cannot be unpickled\n  {format_error(error)}\n"
                "  Give its class a __reduce__ method, or pass on plain values."
            ) from error

    def cut(self, count: int) -> tuple[Block, Block | None]:
        """A batch's first `count` records, and the rest if there are any."""
        if count >= self.count:
            return self, None
        batch = self.decode()
        head, rest = batch.slice(0, count), batch.slice(count, self.count)
        return Block.of(head, self.partition), Block.of(rest, self.partition)


@contextmanager
def name_step_in_errors(step: object) -> Iterator[None]:
    """Names `step` in the error of a block that is made or decoded inside."""
    try:
        yield
    except StepError as error:
        if not error.step:
            error.step, error.args = str(step), (f"{step} failed: {error}",)
        raise


def _pickle(value: object, batch: Batch | None = None, row: int = 0) -> bytes:
    try:
        return pickling.dumps(value)
    except Exception as error:
        location = batch.origin(row) if batch else None
        where = f" from {format_location(*location)}" if location else ""
        kind = f" of type {type(value).__name__}" if batch else ""
        raise StepError(
            f"a record{kind}{where} cannot be pickled, so it cannot leave its process\n"
            f"  {format_error(error)}\n  Make it plain data first: a list, a tuple or a dict."
        ) from error
