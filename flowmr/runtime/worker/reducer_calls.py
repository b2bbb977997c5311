"""What the driver can ask of a reducer. It sends one of these functions to the worker."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from flowmr.batch import Batch
from flowmr.operators.protocols import MaterializingReducer, Reducer, StateReducer, WindowReducer
from flowmr.operators.storage.stored_block import AnyBlock

if TYPE_CHECKING:
    from flowmr.operators.memory.materialize import Summary


def drain(reducer: Reducer) -> Iterator[Batch]:
    return reducer.drain()


def save(reducer: Reducer) -> Iterator[Batch]:
    return reducer.save()


def restore(reducer: Reducer, saved: Iterable[AnyBlock]) -> None:
    for block in saved:
        reducer.add(block.decode())


def summarize(reducer: MaterializingReducer) -> Summary:
    return reducer.summary()


def close_windows(reducer: WindowReducer, watermark: float) -> list[float]:
    return reducer.close(watermark)


def window_results(reducer: WindowReducer, end: float) -> Iterator[Batch]:
    return reducer.results(end)


def advance(reducer: StateReducer, last_split: int) -> Iterator[Batch]:
    return reducer.advance(last_split)
