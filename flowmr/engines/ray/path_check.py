"""Checks, before any work, that every node sees the local files that a plan reads."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress
from functools import cache
from typing import Any

from flowmr.engines.ray.connection import Cluster
from flowmr.errors import InputError
from flowmr.io.files.input_file import InputFile
from flowmr.planning.logical.plan import LogicalPlan


async def check_paths(plan: LogicalPlan, cluster: Cluster) -> None:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if not cluster.others or not (files := await asyncio.to_thread(_local_files, plan)):
        return
    listed = ray.put(files)
    probes = {
        node: _remote()
        .options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False))
        .remote(listed)
        for node in cluster.others
    }
    for node, probe in probes.items():
        # A node that has died meanwhile will be given no work.
        with suppress(ray.exceptions.RayError):
            if file := await probe:
                raise InputError(
                    f"the Ray node at {cluster.others[node]} does not see this file as the driver "
                    f"does ({file.path}, {file.size:,} bytes). Put the input on storage that all "
                    "nodes share: a URL such as s3://, or the same mount on each.",
                    file.name,
                )


def _local_files(plan: LogicalPlan) -> list[InputFile]:
    return [file for file in plan.local_files() if not file.streamed]


def _first_unseen(files: list[InputFile]) -> InputFile | None:
    for file in files:
        # A file that is still growing is read only as far as the driver saw it.
        if not os.access(file.path, os.R_OK) or os.path.getsize(file.path) < file.size:
            return file
    return None


@cache
def _remote() -> Any:
    import ray

    return ray.remote(num_cpus=0)(_first_unseen)
