"""A job as parts of a plan: the engine schedules the tasks, sorts, spills, retries and commits.

Map tasks are a step, and the shuffle is the second half of `sort_by` with Hadoop's route. The
tasks that write parts run in the sink's collector, because only a collector is told its reducer's
number even when the reducer has no records.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import field

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.hadoop.job import StreamingJob
from flowmr.hadoop.task_process import StreamingTask
from flowmr.io.commit.encoder import EncodedPart, Encoder, Fragment
from flowmr.io.files.compression import compress
from flowmr.kernels._native import Vector, count_from, rows_by_partition
from flowmr.operators.context import Context
from flowmr.operators.protocols import Combiner, Route, Step, Transform
from flowmr.operators.sort.exchange import RangeSort
from flowmr.structs import struct


@struct(frozen=True)
class MapTasks(Step):
    """The step that runs map tasks. Each record is a reducer's number, a sort key and its lines."""

    job: StreamingJob

    def open(self, context: Context) -> Transform:
        job = self.job

        async def transform(batches: AsyncIterator[Batch]) -> AsyncIterator[Batch]:
            async with aclosing(job.map_task(await _read_map_task(batches, context))) as output:
                async for pairs in output:
                    keys, lines = job.bundle_for_sort(pairs)
                    partitions = job.partitioner.partitions(keys)
                    columns = partitions, job.comparator.sort_keys(keys), lines
                    yield Batch(Vector.tuple_of(columns))

        return transform

    def explain(self, options: Options) -> str:
        return "the mapper"

    def __str__(self) -> str:
        return "the mapper"


class _RankingCombiner(Combiner):
    """Adds each record's rank, which breaks ties in the sort."""

    def add(self, batch: Batch) -> list[Batch]:
        assert isinstance(batch.records, Vector)
        ranks = count_from(batch.rank, len(batch))
        return [Batch(Vector.tuple_of([ranks, *batch.records.children]))]


class HadoopShuffle(RangeSort):
    def combiner(self, context: Context, side: int) -> Combiner:
        return _RankingCombiner()

    def route(self, context: Context) -> Route:
        return _route_by_partition


@struct(frozen=True)
class PartTasks(Encoder):
    """The sink's collector, which runs the reduce tasks, or the map tasks of a map-only job."""

    job: StreamingJob = field(kw_only=True)
    # A task that writes nothing leaves no file.
    lazy: bool = field(kw_only=True)

    async def __call__(
        self, batches: AsyncIterator[Batch], context: Context, partition: int | None, /
    ) -> AsyncIterator[EncodedPart]:
        if partition is None:
            text = self.job.map_only_task(task := await _read_map_task(batches, context))
        else:
            text = self.job.reduce_task(task := StreamingTask(partition, None, context), batches)
        if not self.lazy:
            yield EncodedPart(task.number, 0, [Fragment("", None, b"")])
        async with aclosing(text):
            async for data in text:
                yield EncodedPart(
                    task.number, 0, [Fragment("", None, compress(data, self.compression))]
                )


async def _read_map_task(batches: AsyncIterator[Batch], context: Context) -> StreamingTask:
    [split] = [record async for batch in batches for record in batch.objects()]
    return StreamingTask(split.number, split, context)


def _route_by_partition(batch: Batch, reducers: int, /) -> Iterator[tuple[int, Batch]]:
    assert isinstance(batch.records, Vector)
    ranks, partitions, keys, lines = batch.records.children
    entries = Vector.tuple_of([ranks, keys, lines])
    for reducer, rows in enumerate(rows_by_partition(partitions, reducers)):
        if rows:
            yield reducer, Batch(entries.take(rows))
