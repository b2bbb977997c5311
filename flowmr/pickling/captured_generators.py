"""A random generator that a function captures. Plain copies would all draw the same numbers.

It is frozen with a key. In the caller's process that loads as the generator itself, and in a worker
as a copy with a stream of its own (runtime/ambient/random_streams.py). Only a job's digest sees the
state that it was frozen with.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, TypeAlias
from weakref import WeakValueDictionary

from flowmr import pickling
from flowmr.pickling import generators
from flowmr.pickling.origins import Home

# A generator's name between the processes: where a module holds it, or else its handle's key.
Key: TypeAlias = Home | bytes


class WorkerCopies(Protocol):
    def note_state(self, key: Key, state: int) -> None: ...
    def find(self, key: Key, home: Home | None, load: Callable[[], Any]) -> Any: ...


# In a driver: gives the hash of the state that a generator has in this attempt.
state_hasher: ContextVar[Callable[[Key, Any], int]] = ContextVar("flowmr.state_hasher")
worker_copies: ContextVar[WorkerCopies] = ContextVar("flowmr.generators")
_is_for_digest: ContextVar[bool] = ContextVar("flowmr.for_digest", default=False)
# By key, and by the id of the generator.
_handles: WeakValueDictionary[bytes | int, Handle] = WeakValueDictionary()


class Handle:
    """Keeps a generator for as long as a function needs it. Pickling it sends the current state."""

    def __init__(self, generator: Any) -> None:
        self.generator, self.key = generator, os.urandom(16)
        _handles[self.key] = _handles[id(generator)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        hasher = state_hasher.get(None)
        if (captured := pickling.captured.get()) is not None:  # A function has captured a flow.
            captured[self.key], hasher = self, None
        return _receive, (self.key, hasher and hasher(self.key, self.generator))


@contextmanager
def loading_frozen_states() -> Iterator[None]:
    token = _is_for_digest.set(True)
    try:
        yield
    finally:
        _is_for_digest.reset(token)


def make_reducer() -> Callable[[Any], Any] | None:
    """For one pickle. None unless it is of a function, since a record keeps its exact state."""
    if (captured := pickling.captured.get()) is None:
        return None
    held = reversed(generators.find_module_generators().items())
    return partial(_reduce, captured, {id(generator): home for home, generator in held})


def _reduce(captured: dict[Any, Any], homes: dict[int, Home], value: Any) -> Any:
    if not generators.is_generator(value):
        return NotImplemented
    handle = _handles.get(id(value)) or Handle(value)
    captured[handle.key] = handle
    token = pickling.captured.set(None)
    try:
        return _load, (handle.key, homes.get(id(value)), _pickle_whole(value))
    finally:
        pickling.captured.reset(token)


def _pickle_whole(generator: Any) -> bytes:
    """`Random.__reduce__` leaves out a subclass's attributes, and its constructor's arguments."""
    random = sys.modules.get("random")
    if random and type(generator).__reduce__ is random.Random.__reduce__:
        with suppress(Exception):
            parts = type(generator), generator.getstate(), vars(generator)
            return pickling.dumps(parts, refresh_classes=True)
    return pickling.dumps(generator, refresh_classes=True)


def _load_whole(pickled: bytes) -> Any:
    if type(loaded := pickling.loads(pickled)) is not tuple:
        return loaded
    kind, state, attributes = loaded
    generator = kind.__new__(kind)
    vars(generator).update(attributes)
    generator.setstate(state)
    return generator


def _receive(key: bytes, state: int | None) -> Handle | None:
    if state is not None and (copies := worker_copies.get(None)):
        copies.note_state(key, state)
    return _handles.get(key)


def _load(key: bytes, home: Home | None, pickled: bytes) -> Any:
    if not _is_for_digest.get():
        if handle := _handles.get(key):
            return handle.generator
        if copies := worker_copies.get(None):
            return copies.find(key, home, partial(_load_whole, pickled))
    return _load_whole(pickled)
