"""Builtins that compile as the Python functions here, which are inlined like the user's own."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any


def _map(function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        yield function(item)


def _filter(function: Callable[[Any], Any] | None, items: Iterable[Any], /) -> Iterator[Any]:
    for item in items:
        if item if function is None else function(item):
            yield item


def _divmod(dividend: Any, divisor: Any, /) -> Any:
    return dividend // divisor, dividend % divisor


def _pairwise(iterable: Iterable[Any], /) -> Iterator[tuple[Any, Any]]:
    items = list(iterable)
    return zip(items, items[1:])  # noqa: B905, RUF007


# By the builtin's id.
EQUIVALENTS: dict[int, Callable[..., Any]] = {
    id(map): _map,
    id(filter): _filter,
    id(divmod): _divmod,
    id(pairwise): _pairwise,
}
