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
from flowmr.hadoop.key_fields import Comparator, Partitioner
from flowmr.hadoop.lines import KeyRule, Pairs, spelled
from flowmr.hadoop.task_process import Launcher, Task
from flowmr.operators.calls.function import Label
from flowmr.operators.sort.external_merge import Sorter
from flowmr.operators.sort.key_order import SortOrder
from flowmr.operators.sort.rows import SortRows

Chunks: TypeAlias = AsyncGenerator[bytes, None]
Output: TypeAlias = AsyncGenerator[Pairs, None]

ORDER = SortOrder(Label("sort", "by key"))


@dataclass(frozen=True)
class Phase:
    # None for the identity.
    command: Command | None
    # What stands between each key and value that it reads, and how what it writes is cut.
    joiner: str
    rule: KeyRule


@dataclass(frozen=True)
class Job:
    launcher: Launcher
    # How input lines are cut, if the mapper is to get them as pairs.
    input_rule: KeyRule | None
    mapper: Phase
    combiner: Phase
    reducer: Phase
    partitioner: Partitioner
    comparator: Comparator
    output_joiner: str

    def map_task(self, task: Task) -> Output:
        """The pairs for the shuffle."""
        joiner = self.reducer.joiner if self.reducer.command else self.output_joiner
        return (self._combined if self.combiner.command else self._mapped)(task, joiner)

    def sortable(self, pairs: Pairs) -> Pairs:
        """Keys often repeat, and the cost of a sort is in its rows, not its bytes.

        Under `-k` options different keys may tie, and bundles would then change their order.
        """
        return pairs if self.comparator.spans else pairs.bundled()

    def map_only_task(self, task: Task) -> Chunks:
        return _text_of(self._mapped(task, self.output_joiner))

    async def reduce_task(self, task: Task, batches: AsyncIterator[Batch]) -> Chunks:
        first = await anext(batches, None)

        async def partition() -> Chunks:
            batch = first
            while batch:
                data = spelled(batch.records)
                task.count_records("Reduce input", data.count(b"\n"))
                yield data
                batch = await anext(batches, None)

        text = partition()
        if self.reducer.command:
            text = _text_of(self._through(self.reducer, task, text, self.output_joiner))
        async with aclosing(text):
            async for data in text:
                # As in Hadoop, a reducer that has no input runs, but what it writes is dropped.
                if first:
                    task.count_records("Reduce output", data.count(b"\n"))
                    yield data

    async def _mapped(self, task: Task, joiner: str) -> Output:
        async def lines() -> Chunks:
            assert task.input
            for data in task.input.text():
                task.count_records("Map input", data.count(b"\n"))
                rule = self.input_rule
                yield spelled(rule.cut(data, self.mapper.joiner).lines) if rule else data

        async with aclosing(self._through(self.mapper, task, lines(), joiner)) as output:
            async for pairs in output:
                task.count_records("Map output", len(pairs.keys))
                yield pairs

    async def _combined(self, task: Task, joiner: str) -> Output:
        sorter, count = Sorter(ORDER, task.context), 0
        async with aclosing(self._mapped(task, self.combiner.joiner)) as output:
            async for pairs in output:
                keys, lines = self.sortable(pairs)
                sorter.add(SortRows.ranked(count, lines, self.comparator.sort_keys(keys)))
                count += len(lines)
        if count:
            text = _spelled(sorter.drain())
            async with aclosing(self._through(self.combiner, task, text, joiner)) as output:
                async for pairs in output:
                    yield pairs

    async def _through(self, phase: Phase, task: Task, text: Chunks, joiner: str) -> Output:
        if phase.command:
            text = self.launcher.run(phase.command, task, text)
        async with aclosing(text):
            async for data in text:
                yield phase.rule.cut(data, joiner)


async def _spelled(blocks: Iterable[SortRows]) -> Chunks:
    for rows in blocks:
        yield spelled(rows.records)


async def _text_of(output: Output) -> Chunks:
    async with aclosing(output):
        async for pairs in output:
            yield spelled(pairs.lines)
