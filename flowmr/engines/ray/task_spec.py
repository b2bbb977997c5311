"""Groups splits into tasks. How many there are depends on `mappers`, and not on the input."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from dataclasses import dataclass, replace
from typing import TypeAlias

from flowmr.config.options import Options
from flowmr.engines.ray.inputs import Broadcast, Sent
from flowmr.engines.ray.object_store import Sealed
from flowmr.io.protocols import Cursor, Source, Split
from flowmr.runtime.threads import SideThread

# More tasks would balance better, but each one adds an object for every reducer.
TASKS_PER_MAPPER = 2
# How long the splits of a live source wait for more to fill their task.
_LINGER_SECONDS = 0.2


@dataclass(frozen=True)
class TaskSpec:
    """The work of one task: consecutive splits, and the steps that they go through."""

    splits: tuple[Split, ...]
    steps: tuple[Sealed | Broadcast, ...] = ()
    # The reducer whose results these are.
    share: int | None = None
    # The lowest `concurrency` among the steps.
    cap: int | None = None

    def then(self, step: Sealed | Broadcast, cap: int | None = None) -> TaskSpec:
        cap = min(filter(None, (self.cap, cap)), default=None)
        return replace(self, steps=(*self.steps, step), cap=cap)

    def __str__(self) -> str:
        more = len(self.splits) - 1
        return f"{self.splits[0]}" + (f", and the {more:,} after it" if more else "")


Lanes: TypeAlias = AsyncGenerator[TaskSpec, None]


async def read(source: Source, options: Options, gradual: bool) -> Lanes:
    """Equal shares of a source. If `gradual`, or if its size is unknown, they start small."""
    thread, cursor = SideThread(), None
    try:
        cursor = await thread.call(source.open, options)
        share = cursor.total and -(-cursor.total // (TASKS_PER_MAPPER * options.mappers))
        splits: list[Split] = []
        issued = room = 0
        while True:
            if not splits:
                grown = max(cursor.first_split_size, issued // options.mappers)
                room = grown if not share else min(grown, share) if gradual else share
            taking = thread.call(_take, cursor, room)
            if (
                source.live
                and splits
                and not (await asyncio.wait([taking], timeout=_LINGER_SECONDS))[0]
            ):
                yield TaskSpec(tuple(splits))
                splits = []
            if (split := await taking) is None:
                break
            splits.append(split)
            issued, room = issued + split.size, room - split.size
            # A split ends with a record, so it falls a little short of the room that it had.
            if room <= split.size // 16:
                yield TaskSpec(tuple(splits))
                splits = []
        if splits:
            yield TaskSpec(tuple(splits))
    finally:
        if cursor:
            cursor.close()
        thread.shutdown()


def _take(cursor: Cursor, room: int) -> Split | None:
    split = cursor.take(min(room, cursor.max_split_size))
    return None if split is None else Sent(split)
