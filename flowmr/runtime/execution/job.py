"""`through`: a `Job`'s actors run in the workers, fed by one stage and read by the next."""

from __future__ import annotations

from flowmr.planning.physical.nodes import JobExec
from flowmr.runtime.driver.attempt import Attempt
from flowmr.runtime.driver.scheduler import StageScheduler
from flowmr.runtime.driver.work import Work, WorkStream
from flowmr.runtime.messages import Partition, ToJob
from flowmr.runtime.worker.service import Worker


async def execute_job(attempt: Attempt, node: JobExec, works: WorkStream) -> WorkStream:
    workers, label = attempt.workers, node.logical.label
    job = workers.define((label, node.logical.job), label)

    async def send_input() -> None:
        async for _ in StageScheduler(attempt, node.key, node.stage, ToJob(job)).run(works):
            pass
        await workers.call_all(Worker.end_job_input, job)

    with attempt.epochs.paused():
        await workers.call_all(Worker.prepare_job, job)
        sending = attempt.spawn(send_input())
        actors = attempt.spawn(workers.call_all(Worker.run_job, job))
        try:
            yield Work(tuple(Partition(job, n, None) for n in range(attempt.options.reducers)))
            await actors
        finally:
            sending.cancel()
            actors.cancel()
