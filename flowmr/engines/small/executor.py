"""Executes a physical plan on one thread, an operator at a time, with all its records in memory.

There is one mapper for each scan, but as many reducers as the options say. So the partitions, and
with them the order of the results and the files of a directory, are those that workers would make.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from flowmr.batch import POSITION_BITS, Batch
from flowmr.block import Block
from flowmr.config import SMALL_BYTES
from flowmr.io.protocols import Split
from flowmr.io.splits import MemorySplit
from flowmr.operators.calls.speculation import GiveUp
from flowmr.operators.context import Context
from flowmr.operators.elementwise.pushdown import plan_pushdown
from flowmr.operators.memory.budget import estimate_bytes
from flowmr.operators.protocols import Exchange, MaterializingReducer, Reducer, Step
from flowmr.operators.sync_core import SyncStep
from flowmr.planning.logical.nodes import Cache
from flowmr.planning.physical import nodes
from flowmr.planning.physical.nodes import Exec
from flowmr.runtime.meters import ActorId, Meter, Meters

if TYPE_CHECKING:
    from flowmr.operators.memory.materialize import Summary

# The run is given up once its readers and operators have made this much, all together.
_MAX_BYTES = 64 << 20


class _Work(NamedTuple):
    """A split or a reducer's results, and the steps that they have to go through."""

    input: Split | Iterable[Batch]
    partition: int | None = None
    steps: tuple[Step, ...] = ()


class TaskOutput(NamedTuple):
    batches: list[Batch]
    # The reducer that the records come from, if any.
    partition: int | None
    mapper: int


class SmallExecutor:
    def __init__(self, context: Context, meters: Meters, check: Callable[[], None]) -> None:
        """`check` is called after each batch, and raises to end the run."""
        self._context, self._options, self._meters = context, context.options, meters
        self._check = check
        self._room = _MAX_BYTES
        self._stored: dict[Exec, list[Block]] = {}
        # What to put in each cache, unless the run is given up.
        self.filled_caches: dict[Cache, list[Block]] = {}

    def run_stage(self, name: str, node: Exec, whole: bool = True) -> list[TaskOutput]:
        """The records of `node`. `whole` is False if they will only be counted."""
        return self._run_tasks(name, self._execute(node), whole)

    def _execute(self, node: Exec) -> Iterable[_Work]:
        match node:
            case nodes.ScanExec():
                return self._scan(node)
            case nodes.StepsExec():
                return _add_steps(self._execute(node.inputs[0]), [each.step for each in node.chain])
            case nodes.UnionExec():
                return chain.from_iterable(map(self._execute, node.inputs))
            case nodes.RelayExec():
                return _replay(self._gather(node))
            case nodes.LimitExec():
                return _replay(self._gather(node, node.logical.count))
            case nodes.ReplayExec():
                if node.store not in self._stored:
                    self._stored[node.store] = self._gather(node.store)
                return _replay(self._stored[node.store])
            case nodes.CacheFillExec():
                self.filled_caches[node.logical] = self._gather(node)
                return _replay(self.filled_caches[node.logical])
            case nodes.CacheScanExec():
                return _replay(node.logical.content)
            case nodes.ExchangeExec():
                return self._exchange(node.stage, node.exchange, [*map(self._execute, node.inputs)])
            case nodes.JoinExec():
                return self._join(node)
            case nodes.SortExec():
                sort, works = node.logical.sort, self._execute(node.inputs[0])
                summary, works = self._materialize(node.stage, sort.materialize(), works)
                return self._exchange(node.output_stage, sort.ranges([summary]), [works])
        raise GiveUp

    def _scan(self, node: nodes.ScanExec) -> Iterator[_Work]:
        meter = self._meters[ActorId(node.output_stage, "source", 0)]
        with closing(meter.timed(node.logical.source.open, self._options)) as cursor:
            size = cursor.max_split_size
            size = size if node.logical.source.skips_rows else min(size, SMALL_BYTES)
            while split := meter.timed(cursor.take, size):
                yield _Work(split)

    def _gather(self, node: Exec, limit: int = sys.maxsize) -> list[Block]:
        """The first records of the node's input. They are encoded, so each reader gets copies."""
        blocks = []
        for task in self.run_stage(node.stage, node.inputs[0]):
            for batch in task.batches:
                if limit > 0:
                    blocks.append(Block.of(batch.slice(0, min(len(batch), limit)), task.partition))
                    limit -= len(batch)
        return blocks

    def _join(self, node: nodes.JoinExec) -> Iterable[_Work]:
        from flowmr.operators.join.broadcast import BroadcastJoin
        from flowmr.operators.memory.materialize import Materialize
        from flowmr.planning.physical.adaptive import choose_side_to_measure, should_broadcast

        join, sides = node.join, [*map(self._execute, node.inputs)]
        if (first := choose_side_to_measure(node)) is None:
            return self._exchange(node.stage, join, sides, 1)
        summary, sides[first] = self._materialize(node.stage, Materialize(join.label), sides[first])
        if not should_broadcast([summary], self._options.memory, self._options.parallelism):
            return self._exchange(node.stage, join, sides, first)
        (small,) = self._run_tasks(node.stage, sides[first])
        step = BroadcastJoin(join.label, join.how, small.batches, first)
        return _add_steps(sides[1 - first], [step])

    def _exchange(
        self, stage: str, exchange: Exchange, sides: Sequence[Iterable[_Work]], first: int = 0
    ) -> list[_Work]:
        reducers = [exchange.reducer(self._context) for _ in range(self._options.reducers)]
        for side in sorted(range(len(sides)), key=lambda side: side != first):
            self._shuffle(stage, exchange, sides[side], side, reducers)
        return [_Work(reducer.drain(), number) for number, reducer in enumerate(reducers)]

    def _materialize(
        self, stage: str, exchange: Exchange, works: Iterable[_Work]
    ) -> tuple[Summary, Iterable[_Work]]:
        reducer = cast(MaterializingReducer, exchange.reducer(self._context))
        self._shuffle(stage, exchange, works, 0, [reducer])
        return reducer.summary(), [_Work(reducer.drain(), 0)]

    def _shuffle(
        self,
        stage: str,
        exchange: Exchange,
        works: Iterable[_Work],
        side: int,
        reducers: Sequence[Reducer],
    ) -> None:
        combiner, route = exchange.combiner(self._context, side), exchange.route(self._context)
        batches = [batch for task in self._run_tasks(stage, works) for batch in task.batches]
        with self._meters[ActorId(stage, "mapper", 0)].working():
            combined = self._apply(combiner.add, _on_side(batches, side))
            combined += self._keep(combiner.flush())
        partitioner = self._meters[ActorId(stage, "partitioner", 0)]
        _count(partitioner, combined)
        for batch in _on_side(combined, side):
            with partitioner.working():
                parts = list(route(batch, len(reducers)))
            for number, part in parts:
                meter = self._meters[ActorId(stage, "reducer", number)]
                _count(meter, [part])
                meter.timed(reducers[number].add, part)
                self._check()

    def _run_tasks(
        self, stage: str, works: Iterable[_Work], whole: bool = True
    ) -> list[TaskOutput]:
        return [self._run_task(stage, number, work, whole) for number, work in enumerate(works)]

    def _run_task(self, stage: str, number: int, work: _Work, whole: bool) -> TaskOutput:
        context, mapper = self._context, (work.partition or 0) % self._options.mappers
        # Opening the steps comes first, since a function that does not compile ends the run.
        operators = [each for step in work.steps for each in self._open(step)]
        source = work.input
        if isinstance(source, Split):
            plan = partial(plan_pushdown, work.steps, self._options, whole=whole)
            source = source.batches(context, context.cached((*map(id, work.steps), whole), plan))
        reading, mapping = (self._meters[ActorId(stage, k, mapper)] for k in ("reader", "mapper"))
        batches = reading.timed(self._keep, source)
        _count(reading, batches)
        _count(mapping, batches)
        with mapping.working():
            for operator in (each.for_split() for each in operators):
                batches = self._apply(operator.process, batches) + self._keep(operator.flush())
        rank = number << POSITION_BITS
        for batch in batches:
            batch.rank, rank = rank, rank + len(batch)
        return TaskOutput(batches, work.partition, mapper)

    def _open(self, step: Step) -> list[Any]:
        assert isinstance(step, SyncStep)
        # The step is kept with its operators, so that no other takes its id.
        return self._context.cached(id(step), lambda: (step, step.operators(self._context)))[1]

    def _apply(
        self, process: Callable[[Batch], Iterable[Batch]], batches: Iterable[Batch]
    ) -> list[Batch]:
        return self._keep(chain.from_iterable(map(process, batches)))

    def _keep(self, batches: Iterable[Batch]) -> list[Batch]:
        """The batches that are not empty. Every batch that the run makes passes through here."""
        kept = []
        for batch in batches:
            self._check()
            self._room -= estimate_bytes(batch.records) + len(batch)
            if self._room < 0:
                raise GiveUp
            if batch:
                kept.append(batch)
        return kept


def _replay(blocks: Iterable[Block]) -> Iterator[_Work]:
    position = 0
    for block in blocks:
        yield _Work(MemorySplit((block,), position), block.partition)
        position += block.count


def _add_steps(works: Iterable[_Work], steps: Sequence[Step]) -> Iterator[_Work]:
    return (work._replace(steps=(*work.steps, *steps)) for work in works)


def _on_side(batches: Iterable[Batch], side: int) -> Iterator[Batch]:
    for batch in batches:
        batch.side = side
        yield batch


def _count(meter: Meter, batches: Iterable[Batch]) -> None:
    for batch in batches:
        meter.records += len(batch)
        meter.bytes += estimate_bytes(batch.records)
