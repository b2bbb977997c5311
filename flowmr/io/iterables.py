"""`from_iterable`: a collection is sliced, and an iterator is pulled as its records are needed."""

from __future__ import annotations

import threading
from collections.abc import AsyncIterable, Collection, Iterable, Iterator
from contextvars import ContextVar
from itertools import islice
from typing import TYPE_CHECKING, Any

from flowmr.batch import Batch
from flowmr.batch_limits import MAX_BATCH_BYTES, extra_bytes
from flowmr.block import Block
from flowmr.config import SMALL_ITEMS
from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError, PlanError, StepError, format_error
from flowmr.io.protocols import Cursor, Source, Split
from flowmr.io.splits import MemorySplit
from flowmr.operators.async_iterators import closed_after
from flowmr.operators.calls.self_contained import is_self_contained
from flowmr.operators.keys.encoding import encode_any

if TYPE_CHECKING:
    import asyncio

# The loop of a caller that awaits its action. Async iterables are pulled there.
caller_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("loop", default=None)

_MAX_RECORDS = 1 << 16
_MAX_BYTES = 2 << 20
_BLOCK_RECORDS = 4096
# Records may suddenly be far larger than those that a split was sized by. It then ends early.
_MAX_OBJECT_BYTES = 4 * MAX_BATCH_BYTES
_RECORDS_PER_CHECK = 32
_SAMPLED_RECORDS = 16
# What a pickle holds once, such as a script's class, matters only in splits smaller than this.
_FEW_RECORDS = 1024
# How long a split that has a record waits for more.
_LINGER_SECONDS = 0.002
_DICT_VIEWS: tuple[type, ...] = type({}.keys()), type({}.values()), type({}.items())
_BUILTIN_COLLECTIONS = list, tuple, range, str, bytes, set, frozenset, dict, *_DICT_VIEWS
_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None)})


class IterableSource(Source):
    def __init__(self, items: Iterable[Any] | AsyncIterable[Any]) -> None:
        if not hasattr(items, "__getitem__") and not isinstance(items, Iterable | AsyncIterable):
            hint = " Call it first." if callable(items) else ""
            raise PlanError(f"from_iterable needs an iterable, not {type(items).__name__}.{hint}")
        self._items = items
        self._is_used = False
        self.rewinds = isinstance(items, Collection) and not isinstance(items, Iterator)
        self.live = not self.rewinds

    def open(self, options: Options) -> Cursor:
        if self.rewinds:
            return _CollectionCursor(self._items, options)
        if self._is_used:
            raise InputError(
                "from_iterable was given an iterator, and an earlier action has used it. "
                "Give it a list, or put cache() after it."
            )
        self._is_used = hasattr(self._items, "__next__") or hasattr(self._items, "__anext__")
        return _IteratorCursor(self._items, options)

    def fingerprint(self) -> str:
        return "from_iterable(...)"

    def estimate(self) -> int | None:
        return 64 * len(self._items) if isinstance(self._items, Collection) else None

    def sample_objects(self) -> list[object] | None:
        items: Any = self._items
        if type(items) in (list, tuple):
            # The first of each type, among more records than are worth looking inside.
            spread = items[:: len(items) // _FEW_RECORDS + 1]
            return [*{type(it): it for it in reversed(spread)}.values(), *spread[:_SAMPLED_RECORDS]]
        is_builtin = type(items) in _BUILTIN_COLLECTIONS
        return list(islice(items, _SAMPLED_RECORDS)) if is_builtin else None

    def is_small(self, max_bytes: int) -> bool:
        items: Any = self._items
        if type(items) not in _BUILTIN_COLLECTIONS or _is_longer(items, SMALL_ITEMS):
            return False
        return is_self_contained(list(items), max_bytes)


def _is_longer(items: Collection[Any], length: int) -> bool:
    """A range may be too long for `len`."""
    return bool(items[length:]) if isinstance(items, range) else len(items) > length


def _new_digest() -> Any:
    import hashlib

    return hashlib.sha256()


class _ItemCursor(Cursor):
    def __init__(self, options: Options) -> None:
        self.max_split_size = _MAX_RECORDS
        self._max_bytes = min(options.chunk_size, _MAX_BYTES, options.memory // 64)
        self._taken = 0
        self._has_compared = False

    def _make_split(self, items: list[Any]) -> Split | None:
        if not items:
            return None
        starts = range(0, len(items), _BLOCK_RECORDS)
        try:
            pieces = (_copy_repeated(items[at : at + _BLOCK_RECORDS]) for at in starts)
            blocks = tuple(Block.of(Batch(piece)) for piece in pieces)
        except StepError as error:
            raise InputError(f"from_iterable: {error}") from error.__cause__
        split = MemorySplit(blocks, self._taken)
        self._taken += len(items)
        fitting = self._count_fitting(items, sum(len(block.data) for block in blocks))
        self.max_split_size = max(1, min(fitting, _MAX_RECORDS))
        return split

    def _count_fitting(self, items: list[Any], nbytes: int) -> int:
        """The size of the next split. Smaller splits would not save what the records share."""
        fitting = len(items) * self._max_bytes // nbytes
        if len(items) == 1:
            return fitting if self._has_compared else max(fitting, 2)
        self._has_compared = True
        if fitting >= _FEW_RECORDS:
            return fitting
        shared = min(len(Block.of(Batch([item])).data) for item in (items[0], items[-1]))
        return (len(items) - 1) * self._max_bytes // max(nbytes - shared, 1)


def _pop_fitting(ready: list[Any], size: int) -> list[Any]:
    items = ready[:size]
    while extra_bytes(items) > _MAX_OBJECT_BYTES:
        del items[len(items) // 2 :]
    del ready[: len(items)]
    return items


def _copy_repeated(items: list[Any]) -> list[Any]:
    """A pickle keeps `[row] * 3` as one object, but records must behave as separate copies."""
    if _IMMUTABLE.issuperset(map(type, items)) or len(set(map(id, items))) == len(items):
        return items
    # The pickle of each item that has come twice, and None for those that have come once.
    seen: dict[int, Block | None] = {}

    def copy_if_seen(item: Any) -> Any:
        if type(item) in _IMMUTABLE or id(item) not in seen:
            seen[id(item)] = None
            return item
        block = seen[id(item)] = seen[id(item)] or Block.of(item)
        return block.decode()

    try:
        return list(map(copy_if_seen, items))
    except StepError:
        return items  # Pickling the batch will say which record is wrong.


class _CollectionCursor(_ItemCursor):
    def __init__(self, items: Any, options: Options) -> None:
        super().__init__(options)
        self.total = len(items)
        self._items = items
        self._rest = iter(items)
        self._ready: list[Any] = []

    def take(self, size: int) -> Split | None:
        self._ready += islice(self._rest, max(size - len(self._ready), 0))
        return self._make_split(_pop_fitting(self._ready, size))

    def position(self) -> int:
        return self._taken

    def seek(self, position: int) -> None:
        self._taken, self._rest = position, islice(self._rest, position, None)

    def identity(self) -> str:
        if isinstance(self._items, range):
            return repr(self._items)
        digest = _new_digest()
        for item in self._items:
            digest.update(encode_any(item))
        return digest.hexdigest()


class _IteratorCursor(_ItemCursor):
    """Pulls on another thread or loop, so that items are not delayed while it waits for more."""

    def __init__(self, items: Any, options: Options) -> None:
        super().__init__(options)
        self._items = items
        self._digest = _new_digest() if options.checkpoint else None
        self._ready: list[Any] = []
        self._wanted = 0
        self._ended = self._closed = False
        self._error: BaseException | None = None
        self._changed = threading.Condition()
        self._wake_puller: Any = None
        self._cancel_puller: Any = lambda: None

    def take(self, size: int) -> Split | None:
        return self._make_split(self._gather(size))

    def position(self) -> tuple[int, str]:
        return self._taken, self._digest.hexdigest() if self._digest else ""

    def seek(self, position: tuple[int, str]) -> None:
        """Pull and drop the items that were already processed, and check that they are the same."""
        while self._taken < position[0]:
            items = self._gather(min(position[0] - self._taken, _MAX_RECORDS))
            if not items:
                break
            self._taken += len(items)
        if self.position() != position:
            raise ConfigError(
                "The iterator given to from_iterable has other items than it had when the "
                "checkpoint was made. Delete the checkpoint to start again."
            )

    def identity(self) -> None:
        return None

    def close(self) -> None:
        with self._changed:
            self._closed = self._ended = True
            self._wanted = 0
            self._changed.notify_all()
        self._cancel_puller()

    def _gather(self, size: int) -> list[Any]:
        with self._changed:
            self._wanted = size
            if self._wake_puller is None:
                self._start()
            if not self._ended:
                self._wake_puller()
            self._changed.wait_for(lambda: self._ready or self._ended)
            self._changed.wait_for(lambda: len(self._ready) >= size or self._ended, _LINGER_SECONDS)
            items = _pop_fitting(self._ready, size)
        if self._error and not items:
            raise InputError(
                f"the iterable given to from_iterable failed after {self._taken:,} items\n"
                f"  {format_error(self._error)}"
            ) from self._error
        if self._digest:
            self._digest.update(b"".join(map(encode_any, items)))
        return items

    def _start(self) -> None:
        import asyncio

        self._wake_puller = self._changed.notify_all
        if not isinstance(self._items, AsyncIterable):
            threading.Thread(target=self._pull, daemon=True).start()
        elif loop := caller_loop.get():
            asyncio.run_coroutine_threadsafe(self._pull_async(), loop)
        else:
            threading.Thread(target=asyncio.run, args=(self._pull_async(),), daemon=True).start()

    def _pull(self) -> None:
        ready = self._ready
        try:
            for item in self._items:
                ready.append(item)
                if not (count := len(ready)) % _RECORDS_PER_CHECK:
                    self._want_fewer_if_large(count)
                if count <= 1 or count >= self._wanted:
                    with self._changed:
                        self._changed.notify_all()
                        self._changed.wait_for(lambda: len(ready) < self._wanted or self._closed)
                    if self._closed:
                        break
        except BaseException as error:
            self._error = error
        self._end()

    async def _pull_async(self) -> None:
        import asyncio

        ready, loop, room = self._ready, asyncio.get_running_loop(), asyncio.Event()
        cancel = asyncio.current_task().cancel  # type: ignore[union-attr]
        self._wake_puller = lambda: loop.call_soon_threadsafe(room.set)
        self._cancel_puller = lambda: loop.is_closed() or loop.call_soon_threadsafe(cancel)
        try:
            async with closed_after(aiter(self._items)) as items:
                async for item in items:
                    ready.append(item)
                    if not (count := len(ready)) % _RECORDS_PER_CHECK:
                        self._want_fewer_if_large(count)
                    if count <= 1 or count >= self._wanted:
                        with self._changed:
                            self._changed.notify_all()
                        while len(ready) >= self._wanted and not self._closed:
                            room.clear()
                            await room.wait()
                        if self._closed:
                            break
                    elif count % 256 == 0:
                        await asyncio.sleep(0)  # The iterable may never yield to the loop.
        except BaseException as error:
            self._error = error
        self._end()

    def _want_fewer_if_large(self, count: int) -> None:
        if extra_bytes(self._ready[-2:]) * _RECORDS_PER_CHECK > MAX_BATCH_BYTES // 8:
            with self._changed:
                self._wanted = min(self._wanted, max(count, 1))

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()
