"""What lies in Ray's object store: tasks' outputs, and the values that the driver sends out.

Ray rebuilds a lost output by running its task again, and assumes that it comes out the same. It
need not: a function may read the clock. A reader that mixed two versions would lose some
records and repeat others, so each output is checked against the hash of its first version.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import mmh3

from flowmr.block import Block
from flowmr.errors import format_error
from flowmr.runtime.driver.base import WorkerDied

# Ray sends a smaller value inside the task's own message.
_INLINE_BYTES = 64 << 10
# Shuffle blocks are fetched together, until they hold this much.
_FETCH_BYTES = 32 << 20
# A task that waits for shuffle blocks gives its CPU back to Ray after this long.
_FETCH_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class ShuffleBlock:
    """One output of a task: a reference to a list of blocks in the object store."""

    reference: Any
    records: int
    size: int
    hash: int


@dataclass(frozen=True)
class Serialized:
    """A value that the driver sends to tasks, such as a step, pickled by `flowmr.pickling`.

    A large one goes in the object store, so that it is sent to each node only once.
    """

    content: Any

    @classmethod
    def of(cls, value: object) -> Serialized:
        import ray

        block = Block.of(value)
        return cls(block if len(block.data) <= _INLINE_BYTES else ray.put(block))

    def load(self) -> Any:
        block = self.content if isinstance(self.content, Block) else _fetch([self.content])[0]
        return block.decode()


def hash_blocks(blocks: Iterable[Block]) -> int:
    hasher = mmh3.mmh3_x64_128()
    for block in blocks:
        hasher.update(block.data)
    return hasher.uintdigest()


def count_records(shuffle_blocks: Iterable[ShuffleBlock]) -> int:
    return sum(each.records for each in shuffle_blocks)


def fetch_blocks(shuffle_blocks: Iterable[ShuffleBlock]) -> Iterator[Block]:
    """The blocks in order. Only some of them are on this node at a time."""
    for group in _group_by_size(shuffle_blocks):
        for output, blocks in zip(group, _fetch([each.reference for each in group]), strict=True):
            if hash_blocks(blocks) != output.hash:
                raise WorkerDied(
                    "a node was lost, and the records that it held came out differently when they "
                    "were made again"
                )
            yield from blocks


def _group_by_size(shuffle_blocks: Iterable[ShuffleBlock]) -> Iterator[list[ShuffleBlock]]:
    group: list[ShuffleBlock] = []
    size = 0
    for each in shuffle_blocks:
        group.append(each)
        size += each.size
        if size >= _FETCH_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _fetch(references: list[Any]) -> Any:
    import ray

    seconds = _FETCH_SECONDS
    try:
        while True:
            try:
                return ray.get(references, timeout=seconds)
            except ray.exceptions.GetTimeoutError:
                _wait_without_a_cpu(references)
                # A timeout cancels the transfer, so a slow one must get longer in the end.
                seconds *= 2
    except ray.exceptions.RayError as error:
        raise WorkerDied(
            f"Ray lost records, and could not rebuild them\n  {format_ray_error(error)}"
        ) from None


def _wait_without_a_cpu(references: list[Any]) -> None:
    """Objects that were lost need a CPU to be made again, and their readers may hold them all.

    Ray takes a task's CPU back while it waits for another task, but not while it waits for a
    transfer. So wait for an empty task, which starts once its arguments are on this node.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # Soft, since a node that is being drained takes no new task.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=True)
    ray.get(_empty_task().options(scheduling_strategy=here).remote(*references))


@cache
def _empty_task() -> Any:
    import ray

    return ray.remote(num_cpus=0)(lambda *_: None)


def format_ray_error(error: BaseException) -> str:
    """The first line of one of Ray's errors, which run to pages."""
    return format_error(getattr(error, "cause", None) or error).splitlines()[0]
