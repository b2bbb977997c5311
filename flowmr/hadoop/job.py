"""What a job does to lines. Each task is a chain of generators over chunks of whole lines.

map task      input ─► mapper ─► [sort ─► combiner] ─► pairs
reduce task   its whole partition, sorted ─► reducer ─► its part
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from typing import TypeAlias

from flowmr.batch import Batch
from flowmr.hadoop.commands import Command
from flowmr.hadoop.key_fields import KeyComparator, KeyPartitioner
from flowmr.hadoop.lines import KeyedLines, KeyRule, to_bytes
from flowmr.hadoop.task_process import CommandLauncher, StreamingTask
from flowmr.operators.calls.function import Label
from flowmr.operators.sort.external_merge import Sorter
from flowmr.operators.sort.key_order import SortOrder
from flowmr.operators.sort.rows import SortRows

Chunks: TypeAlias = AsyncGenerator[bytes, None]
KeyedChunks: TypeAlias = AsyncGenerator[KeyedLines, None]

ORDER = SortOrder(Label("sort", "by key"))


@dataclass(frozen=True)
class Phase:
    # None for the identity.
    command: Command | None
    # Put between each key and value in the command's input.
    input_separator: str
    # How each line of its output is cut into a key and a value.
    rule: KeyRule


@dataclass(frozen=True)
class StreamingJob:
    launcher: CommandLauncher
    # How input lines are cut, if the mapper is to get them as pairs.
    input_rule: KeyRule | None
    mapper: Phase
    combiner: Phase
    reducer: Phase
    partitioner: KeyPartitioner
    comparator: KeyComparator
    output_separator: str

    def map_task(self, task: StreamingTask) -> KeyedChunks:
        """The pairs for the shuffle."""
        separator = self.reducer.input_separator if self.reducer.command else self.output_separator
        run = self._run_with_combiner if self.combiner.command else self._run_mapper
        return run(task, separator)

    def bundle_for_sort(self, pairs: KeyedLines) -> KeyedLines:
        """Make one row of each key's lines, since a sort's cost is in its rows, not its bytes.

        Not with `-k` options: different keys may then tie, and bundling would reorder their lines.
        """
        return pairs if self.comparator.specs else pairs.bundle_by_key()

    def map_only_task(self, task: StreamingTask) -> Chunks:
        return _keyed_to_bytes(self._run_mapper(task, self.output_separator))

    async def reduce_task(self, task: StreamingTask, batches: AsyncIterator[Batch]) -> Chunks:
        first = await anext(batches, None)

        async def partition() -> Chunks:
            batch = first
            while batch:
                data = to_bytes(batch.records)
                task.count_records("Reduce input", data.count(b"\n"))
                yield data
                batch = await anext(batches, None)

        text = partition()
        if self.reducer.command:
            pairs = self._run_phase(self.reducer, task, text, self.output_separator, bool(first))
            text = _keyed_to_bytes(pairs)
        async with aclosing(text):
            async for data in text:
                # As in Hadoop, a reducer with no input runs, but its lines and counts are dropped.
                if first:
                    task.count_records("Reduce output", data.count(b"\n"))
                    yield data

    async def _run_mapper(self, task: StreamingTask, separator: str) -> KeyedChunks:
        async def lines() -> Chunks:
            assert task.input
            for data in task.input.text():
                task.count_records("Map input", data.count(b"\n"))
                rule = self.input_rule
                yield to_bytes(rule.cut(data, self.mapper.input_separator).lines) if rule else data

        async with aclosing(self._run_phase(self.mapper, task, lines(), separator)) as output:
            async for pairs in output:
                task.count_records("Map output", len(pairs.keys))
                yield pairs

    async def _run_with_combiner(self, task: StreamingTask, separator: str) -> KeyedChunks:
        sorter, count = Sorter(ORDER, task.context), 0
        async with aclosing(self._run_mapper(task, self.combiner.input_separator)) as output:
            async for pairs in output:
                keys, lines = self.bundle_for_sort(pairs)
                sorter.add(SortRows.ranked(count, lines, self.comparator.sort_keys(keys)))
                count += len(lines)
        if count:
            text = _rows_to_bytes(sorter.drain())
            async with aclosing(self._run_phase(self.combiner, task, text, separator)) as output:
                async for pairs in output:
                    yield pairs

    async def _run_phase(
        self, phase: Phase, task: StreamingTask, text: Chunks, separator: str, counts: bool = True
    ) -> KeyedChunks:
        if phase.command:
            text = self.launcher.run(phase.command, task, text, counts)
        async with aclosing(text):
            async for data in text:
                yield phase.rule.cut(data, separator)


async def _rows_to_bytes(blocks: Iterable[SortRows]) -> Chunks:
    for rows in blocks:
        yield to_bytes(rows.records)


async def _keyed_to_bytes(output: KeyedChunks) -> Chunks:
    async with aclosing(output):
        async for pairs in output:
            yield to_bytes(pairs.lines)
