"""Gives each worker a stream of its own from each random generator that a function can reach.

A stream's seed is a hash of the state of the caller's generator, which is left as it is. At the end
of a run, a worker names the streams that it drew from, and only those generators are advanced.

A stream is seeded once for a run, and not for each task, so a function that seeds a generator
itself gets Python's numbers.
"""

from __future__ import annotations

import gc
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from flowmr.pickling import generators
from flowmr.pickling.captured_generators import Key
from flowmr.pickling.origins import Home, is_users, list_users_modules
from flowmr.structs import struct

# How many objects are looked at in each module, in search of generators below its top.
_MAX_SEARCHED = 2000
_MAX_PARTS = 200

# Actions that run at once may start from one state, so each takes the lowest free number.
_numbers_in_use: set[int] = set()
_lock = threading.Lock()


class Seeds(NamedTuple):
    # What sets this attempt, and then this worker or task, apart from the others.
    salt: tuple[Any, ...]
    # The hashes of the states of the generators that the caller's modules hold.
    states: dict[Key, int]

    def split(self, *part: object) -> Seeds:
        return self._replace(salt=(*self.salt, *part))


class CallerDraws:
    """The caller's generators, for one attempt."""

    def __init__(self, salt: object) -> None:
        self._generators: dict[Any, Any] = generators.find_module_generators()
        self._advanced: set[int] = set()
        with _lock:
            self._number = next(n for n in itertools.count() if n not in _numbers_in_use)
            _numbers_in_use.add(self._number)
        self._states: dict[Key, int] = {
            key: generators.hash_state(it) for key, it in self._generators.items()
        }
        states = {generators.HIDDEN: int.from_bytes(os.urandom(16)), **self._states}
        self.seeds = Seeds((salt, self._number), states)

    def hash_captured(self, key: Key, generator: Any) -> int:
        if key not in self._states:
            self._generators[key], self._states[key] = generator, generators.hash_state(generator)
        return self._states[key]

    def advance(self, keys: Iterable[Key]) -> None:
        with _lock:
            for generator in filter(None, map(self._generators.get, keys)):
                if id(generator) not in self._advanced:
                    self._advanced.add(id(generator))
                    generators.advance(generator)

    def close(self) -> None:
        _numbers_in_use.discard(self._number)


@struct(eq=False)
class _Stream:
    generator: Any
    key: Key
    # The caller's generator that it comes from: that of its key if there is one, else `random`'s.
    source: Key = generators.HIDDEN
    first_state: int = 0

    def seed(self, seeds: Seeds) -> None:
        self.source = self.key if self.key in seeds.states else generators.HIDDEN
        # A captured generator's key is random, so it counts only if there is no state to go by.
        is_captured = isinstance(self.key, bytes) and self.source == self.key
        parts = seeds.states[self.source], seeds.salt, None if is_captured else self.key
        generators.reseed(self.generator, generators.hash_bytes(repr(parts).encode()))
        self.first_state = generators.hash_state(self.generator)

    def has_drawn(self) -> bool:
        return generators.hash_state(self.generator) != self.first_state


class ModuleStreams:
    """The generators that a worker's modules hold, which all its runs share."""

    def __init__(self) -> None:
        self._seeds: Seeds | None = None
        # By the id of the generator, as are the states in which imports last left them.
        self._streams: dict[int, _Stream] = {}
        self._import_states: dict[int, Any] = {}
        self._searched: dict[str, int] = {}
        self._imports = 0
        self._run_states: dict[int, Any] = {}
        self._lock = threading.RLock()

    def seed(self, seeds: Seeds) -> None:
        with self._lock:
            is_first, self._seeds = self._seeds is None, seeds
            for stream in self._streams.values():
                stream.seed(seeds)
            if is_first:
                self._add_new()

    def holds(self, value: object) -> bool:
        return id(value) in self._streams

    def list_drawn(self) -> list[Key]:
        with self._lock:
            return [stream.source for stream in self._streams.values() if stream.has_drawn()]

    @contextmanager
    def importing(self) -> Iterator[None]:
        """A module's body gets the numbers that it did in the caller, to build a table from."""
        with self._lock:
            if not self._imports:
                self._run_states = self._swap_states(self._import_states)
            self._imports += 1
        try:
            yield
        finally:
            with self._lock:
                self._imports -= 1
                if not self._imports:
                    self._import_states = self._swap_states(self._run_states)
                    self._add_new()

    def _swap_states(self, states: dict[int, Any]) -> dict[int, Any]:
        old = {n: generators.get_state(each.generator) for n, each in self._streams.items()}
        for n, state in states.items():
            generators.set_state(self._streams[n].generator, state)
        return old

    def _add_new(self) -> None:
        found, seen = list(generators.find_module_generators().items()), set[int]()
        for name, namespace in list_users_modules().items():
            if self._searched.get(name) != id(namespace):
                self._searched[name] = id(namespace)
                found += (((name, f"#{n}"), it) for n, it in enumerate(_search(namespace, seen)))
        for home, generator in found:
            if id(generator) not in self._streams and self._seeds:
                self._import_states[id(generator)] = generators.get_state(generator)
                stream = self._streams[id(generator)] = _Stream(generator, home)
                stream.seed(self._seeds)


def _search(namespace: dict[str, Any], seen: set[int]) -> Iterator[Any]:
    """The generators in a module's objects, classes, closures and defaults, nearest first."""
    kinds = generators.list_kinds()
    values = (value for name, value in namespace.copy().items() if not name.startswith("__"))
    queue = [value for value in values if gc.is_tracked(value)]
    for value in itertools.islice(queue, _MAX_SEARCHED if kinds else 0):
        if id(value) not in seen:
            seen.add(id(value))
            if not issubclass(type(value), kinds):
                queue += filter(gc.is_tracked, _list_parts(value))
            elif generators.is_generator(value):
                yield value


def _list_parts(value: Any) -> list[Any]:
    kind = type(value)
    if kind is FunctionType:
        return [*(value.__closure__ or ()), *(value.__defaults__ or ()), value.__kwdefaults__]
    if issubclass(kind, ModuleType) or (
        issubclass(kind, type) and not is_users(str(value.__module__))
    ):
        return []
    is_table = kind in (dict, list, tuple, set, frozenset) and len(value) > _MAX_PARTS
    return [] if is_table else gc.get_referents(value)[:_MAX_PARTS]


class CapturedStreams:
    """A worker's copies of the generators that one run's functions captured. Steps share each."""

    def __init__(self, seeds: Seeds, modules: ModuleStreams) -> None:
        self._seeds, self._modules = seeds._replace(states=dict(seeds.states)), modules
        self._streams: dict[Key, _Stream] = {}

    def note_state(self, key: Key, state: int) -> None:
        self._seeds.states[key] = state

    def find(self, key: Key, home: Home | None, load: Callable[[], Any]) -> Any:
        if home:
            module, name = home
            if home in generators.LIBRARY_HOMES:
                __import__(module)
            if self._modules.holds(own := getattr(sys.modules.get(module), name, None)):
                return own
        if key not in self._streams:
            stream = _Stream(load(), key)
            stream.seed(self._seeds)
            self._streams.setdefault(key, stream)
        return self._streams[key].generator

    def list_drawn(self) -> list[Key]:
        return [stream.source for stream in list(self._streams.values()) if stream.has_drawn()]
