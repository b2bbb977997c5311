"""Says how a worker ended, and what a run was doing in it."""

from __future__ import annotations

import signal

from flowmr.runtime.driver.worker_group import WorkerGroup
from flowmr.runtime.messages import Partition, Task


def describe_exit(worker: int | None, status: int, workers: WorkerGroup) -> str:
    """Worker None is the fork server."""
    if worker is None:
        return f"the workers' parent process {_exit_reason(status)}"
    return f"worker {worker} {_exit_reason(status)}{_describe_work(worker, workers)}"


def _exit_reason(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((each.name for each in signal.Signals if each == -status), "a signal")
    hint = " (often for using too much memory)" if name == "SIGKILL" else ""
    return f"was killed by {name}{hint}"


def _describe_work(worker: int, workers: WorkerGroup) -> str:
    """A mapper runs its tasks in order, so its oldest task is the one that it was running."""
    oldest: dict[tuple[str, int], Task] = {}
    for its_worker, task in workers.running.values():
        if its_worker == worker:
            oldest.setdefault((task.stage, task.mapper), task)
    lines = [
        f"\n  in: {_describe_steps(task, workers)}\n  split: {task.split}"
        for task in oldest.values()
    ]
    stage = workers.latest_stage
    return "".join(lines) or (f"\n  in: {stage}, between splits" if stage else " as it began")


def _describe_steps(task: Task, workers: WorkerGroup) -> str:
    source = [task.split.exchange] if isinstance(task.split, Partition) else []
    return ", ".join([*(workers.names[n] for n in (*source, *task.steps)), task.stage])
