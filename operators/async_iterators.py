"""Closing an async iterator when its reader is done, so that its producer stops at once."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext
from typing import TypeVar

T = TypeVar("T")


def closed_after(stream: AsyncIterator[T]) -> AbstractAsyncContextManager[AsyncIterator[T]]:
    """`aclosing`, for iterators that may have nothing to close."""
    return aclosing(stream) if isinstance(stream, AsyncGenerator) else nullcontext(stream)
