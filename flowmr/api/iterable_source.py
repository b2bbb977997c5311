"""The source whose records come from the caller. See `early_start` for why it imports late."""

from __future__ import annotations

from collections.abc import AsyncIterable, Iterable
from typing import TYPE_CHECKING, TypeVar

from flowmr.api.early_start import load_api_for_items

if TYPE_CHECKING:
    from flowmr.api.flow import Flow

U = TypeVar("U")


def from_iterable(items: Iterable[U] | AsyncIterable[U]) -> Flow[U]:
    """The items of a sync or async iterable, pulled as they are needed.

    An iterator serves one action; a second is an error.

    >>> import flowmr as fm
    >>> fm.from_iterable(n * n for n in range(4)).collect()
    [0, 1, 4, 9]
    """
    load_api_for_items(items)
    from flowmr.api.flow import Flow
    from flowmr.io.iterables import IterableSource

    return Flow._read(IterableSource(items))
