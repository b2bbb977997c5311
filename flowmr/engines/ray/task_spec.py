"""Groups splits into tasks. How many there are depends on `mappers`, and not on the input."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

from flowmr.config.options import Options
from flowmr.engines.ray.inputs import BroadcastStep, SerializedSplit
from flowmr.engines.ray.object_store import Serialized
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
    steps: tuple[Serialized | BroadcastStep, ...] = ()
    # The reducer whose results these are.
    partition: int | None = None
    # The lowest `concurrency` among the steps.
    concurrency: int | None = None
    # The id of the node that should run it, if that is alive.
    node: str | None = None

    def then(
        self, steps: Iterable[Serialized | BroadcastStep], concurrency: int | None
    ) -> TaskSpec:
        lowest = min(filter(None, (self.concurrency, concurrency)), default=None)
        return replace(self, steps=(*self.steps, *steps), concurrency=lowest)

    def __str__(self) -> str:
        if not self.splits:
            return "none, since it was making the output's files"
        more = len(self.splits) - 1
        return f"{self.splits[0]}" + (f", and the {more:,} after it" if more else "")


TaskSpecs: TypeAlias = AsyncGenerator[TaskSpec, None]


async def scan_source(source: Source, options: Options, gradual: bool) -> TaskSpecs:
    """Tasks of equal size. If `gradual`, or if the source's size is unknown, they start small."""
    thread, cursor = SideThread(), None
    try:
        cursor = await thread.call(source.open, options)
        task_size = cursor.total and -(-cursor.total // (TASKS_PER_MAPPER * options.mappers))
        splits: list[Split] = []
        issued = room = 0
        while True:
            if not splits:
                grown = max(cursor.first_split_size, issued // options.mappers)
                room = grown if not task_size else min(grown, task_size) if gradual else task_size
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
    return None if split is None else SerializedSplit(split)
