"""Has the nodes do a sink's tasks, such as making a writer's files, so the driver need not."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from flowmr.engines.ray.outputs import Outputs, Splits, Writer
from flowmr.engines.ray.scheduler import RayScheduler
from flowmr.operators.context import Context


async def run_sink_tasks(
    scheduler: RayScheduler, stage: str, tasks: Sequence[Callable[[], Any]]
) -> list[Any]:
    """The values of those that were done. One that a node declines goes to a node that did one."""
    writers = [_SinkTaskWriter(task) for task in tasks]
    results = await scheduler.run_writers(stage, [(writer, None) for writer in writers])
    able = sorted({node for node, value in results if value is not None})
    declined = [each for each, (_, value) in zip(writers, results, strict=True) if value is None]
    results += await scheduler.run_writers(stage, zip(declined, itertools.cycle(able)))
    return [value for _, value in results if value is not None]


@dataclass
class _SinkTaskWriter(Writer):
    task: Callable[[], Any]
    reducers: int | None = 1

    async def write(
        self, splits: Splits, context: Context, partition: int | None, outputs: Outputs
    ) -> tuple[str, Any]:
        import ray

        return ray.get_runtime_context().get_node_id(), self.task()
