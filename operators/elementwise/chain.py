"""Running neighbouring steps together, so that those in Python share one loop.

Every step keeps its own operators. When one must run in Python, its loop also takes each record
through the steps that follow, up to the next that runs natively. The output is an `Ahead`, which
passes the operators of those steps untouched. So each batch can take another way through a chain,
and a step that turns out to need awaiting drops out of the loops by itself.

Compiled steps with mixed columns between them share one native function in the same way.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

from flowmr.batch import Batch
from flowmr.batch_limits import split_batch
from flowmr.kernels._native import Vector
from flowmr.operators.async_wrapper.streams import wrap_operators
from flowmr.operators.calls.batch_size import MAX_PYTHON_SLICE_ROWS, BatchSizer
from flowmr.operators.calls.caller import CallResults, as_objects, discard_awaitables
from flowmr.operators.calls.cost_choice import CostChoice
from flowmr.operators.calls.fused_path import FusedPath
from flowmr.operators.calls.native_path import BatchTooLarge, NativePath
from flowmr.operators.calls.python_loop.loop import FailedCall, Handover, Loop, LoopStep
from flowmr.operators.calls.python_loop.loop_source import MAX_FLAT_MAPS, StepShape, Verb
from flowmr.operators.context import Context
from flowmr.operators.elementwise import steps as verbs
from flowmr.operators.elementwise.function_operator import Ahead, FunctionOperator, MustAwait
from flowmr.operators.keys.pairs import PAIR_ADVICE
from flowmr.operators.protocols import Step, Transform
from flowmr.operators.sync_core import SyncStep

# The steps that a loop can run. They go by exact type, since a subclass uses results differently.
_VERBS: dict[type, Verb] = {
    verbs.Map: Verb.MAP,
    verbs.Filter: Verb.FILTER,
    verbs.FlatMap: Verb.FLAT_MAP,
    verbs.KeyBy: Verb.KEY_BY,
    verbs.MapValues: Verb.MAP_VALUES,
    verbs.Keys: Verb.KEYS,
    verbs.Values: Verb.VALUES,
}
_MAX_LOOP_STEPS = 24
# Each place where a loop could stop costs some batches in every trial.
_MAX_NATIVE_STOPS = 4


class StepOpener:
    """Opens each step once for a worker, although tasks that begin differently may share it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # By the identity of the step, and by the step that follows it.
        self._opened: dict[tuple[int, ChainLink | None], ChainLink] = {}

    def open(self, steps: Sequence[Step]) -> list[Transform]:
        """A transform for each chain. Only ordinary batches pass between them."""
        chains: list[list[Transform]] = []
        link: ChainLink | None = None
        for step in reversed(steps):
            key = id(step), link
            if key not in self._opened:
                self._opened[key] = ChainLink(step, link, self._context)
            link = self._opened[key]
            if len(link.reach) <= 1:
                chains.insert(0, [])
            chains[0].insert(0, link.transform)
        return [partial(_apply_in_turn, chain) for chain in chains]

    def clear(self) -> None:
        for link in self._opened.values():
            link.close()
        self._opened.clear()


class ChainLink:
    """One worker's step, and the ways in which it can run with the steps that follow it."""

    def __init__(self, step: Step, following: ChainLink | None, context: Context) -> None:
        self._step, self._context = step, context
        # The steps that its loop could include: itself, and some that follow.
        self.reach: list[ChainLink] = []
        self._loops: dict[int, Loop] = {}
        self._fused_paths: dict[int, FusedPath] = {}
        self._operator: FunctionOperator | None = None
        verb = _VERBS.get(type(step))
        if verb is None or step.waits:
            self.transform = step.open(context)
            return
        assert isinstance(step, SyncStep)
        operators = step.operators(context)
        self.transform = wrap_operators(operators)
        self._operator_count = len(operators)
        self._loop_step = LoopStep(str(step.label), StepShape(verb, step.on_error != "raise"))
        if not context.options.native:
            self._loop_step.row_sizer = BatchSizer(MAX_PYTHON_SLICE_ROWS)
            self._loop_step.output_sizer = BatchSizer(MAX_PYTHON_SLICE_ROWS)
        self._native_path = None
        if isinstance(operators[-1], FunctionOperator):
            self._operator = operators[-1]
            self._operator.link = self
            self._native_path = self._operator.caller.native_path
        self.reach = self._find_reach(following)
        # The lengths that a loop may have: up to each compiled step, or the whole reach.
        compiled = [n for n, link in enumerate(self.reach) if link._native_path]
        self._stops = [*compiled[:_MAX_NATIVE_STOPS], len(self.reach)]
        if self._native_path and self._native_path.is_timed:
            self._native_path.choice = CostChoice(len(self._stops))

    def close(self) -> None:
        """Break the cycles, so that the function and what it captured are freed at once."""
        self.reach.clear()
        if self._operator:
            self._operator.link = None

    def process(self, batch: Batch) -> Iterator[Batch]:
        path = self._native_path
        if path is None:
            yield from self._run_uncompiled(batch)
            return
        start, is_chosen = 0, isinstance(batch, Ahead)
        batch = batch.derive(batch.records) if is_chosen else batch
        while start < len(batch):
            rows = path.max_rows if is_chosen else path.slice_rows
            part = batch.slice(start, min(start + rows, len(batch)))
            try:
                yield from (
                    self._run_natively(part) if is_chosen else self._run_chosen_way(path, part)
                )
            except BatchTooLarge:
                continue
            except MustAwait as signal:
                begun, rest = signal.started.batch, batch.slice(start + len(part), len(batch))
                if rest:
                    signal.started.batch = begun.derive(begun.objects() + rest.objects())
                raise
            start += len(part)

    def _load_loop_step(self) -> LoopStep:
        if self._operator:
            self._loop_step.function = self._operator.caller.function
        return self._loop_step

    def _run_chosen_way(self, path: NativePath, batch: Batch) -> Iterator[Batch]:
        with path.choose(batch) as way:
            if way:
                is_trial = not path.choice.is_settled
                yield from self._run_loop(batch, self._stops[way], True, is_trial)
            else:
                yield from self._run_natively(batch)

    def _find_reach(self, following: ChainLink | None) -> list[ChainLink]:
        reach, flat_maps = [], 0
        for link in (self, *(following.reach if following else ()))[:_MAX_LOOP_STEPS]:
            flat_maps += link._loop_step.shape.verb is Verb.FLAT_MAP
            # Ray cuts batches to a fixed size between chains, which a compiled step must have.
            # And a loop through a step that has stand-ins would load its tables.
            begins_chain = link is not self and link._native_path and not link._native_path.is_timed
            if begins_chain or flat_maps > MAX_FLAT_MAPS:
                break
            reach.append(link)
        return reach

    def _run_natively(self, batch: Batch) -> Iterator[Batch]:
        operator = self._operator
        assert operator
        if isinstance(batch.records, Vector) and (stop := self._count_steps_to_fuse()) > 1:
            if stop not in self._fused_paths:
                steps = [link._load_loop_step() for link in self.reach[:stop]]
                self._fused_paths[stop] = FusedPath(steps, self._context.counters)
            if (lists := self._fused_paths[stop].run(batch.records)) is not None:
                return (
                    self._send_ahead(part, stop, False)
                    for part in split_batch(verbs.flatten_lists(batch, lists))
                )
        slices = operator.caller.call_natively(batch, operator.step.arguments)
        return operator.emit_all(slices) if slices else self._run_uncompiled(batch)

    def _count_steps_to_fuse(self) -> int:
        """This step, and those after it that were given mixed columns when they last ran apart."""
        is_mixed = False
        for count, link in enumerate(self.reach):
            path, verb = link._native_path, link._loop_step.shape.verb
            if (
                not (path and path.ran_without_python)
                or link._step.waits
                or (count and not is_mixed)
            ):
                return count
            if verb is Verb.MAP:
                is_mixed = path.gave_mixed_column
            elif verb is not Verb.FILTER:
                return count + 1 if verb is Verb.FLAT_MAP else count
        return len(self.reach)

    def _run_uncompiled(self, batch: Batch) -> Iterator[Batch]:
        """Go as far as the next compiled step, or past it if that step is faster in Python."""
        stop = next(each for each in self._stops if each)
        link = self.reach[stop] if stop < len(self.reach) else None
        choice = link._native_path.choice if link and link._native_path else None
        if link and choice and all(each._can_time_later_steps for each in self.reach[:stop]):
            # Timing starts here, since one longer loop also saves the list before that step.
            with choice.choose(len(batch)) as way:
                is_trial = not choice.is_settled
                yield from self._run_loop(batch, stop + link._stops[way], True, is_trial)
        elif link and choice and choice.best and choice.is_settled:
            yield from self._run_loop(batch, stop + link._stops[choice.best], True)
        else:
            yield from self._run_loop(batch, stop, False)

    @property
    def _can_time_later_steps(self) -> bool:
        """One row of a `flat_map` may be a whole file, which is too much for a trial."""
        return self._loop_step.shape.verb is not Verb.FLAT_MAP and not self._step.waits

    def _run_loop(
        self, batch: Batch, stop: int, goes_native: bool, is_trial: bool = False
    ) -> Iterator[Batch]:
        """Take the batch through `stop` steps in Python, or up to the first that now waits."""
        links = self.reach[:stop]
        stop = next((n for n, link in enumerate(links) if n and link._step.waits), len(links))
        is_next_compiled = stop < len(self.reach) and self.reach[stop]._native_path is not None
        goes_native = goes_native and is_next_compiled
        if stop not in self._loops:
            steps = [link._load_loop_step() for link in links[:stop]]
            self._loops[stop] = Loop(steps, self._context.counters)
        loop, batch = self._loops[stop], as_objects(batch)
        for part in loop.run(batch.objects()):
            for number, calls in part.calls.items():
                if calls and (path := links[number]._native_path):
                    path.count_python_calls(calls, is_trial)
            output = batch.derive(part.records, loop.trace_rows(part))
            is_whole = part.steps_done == stop
            try:
                yield self._send_ahead(output, part.steps_done, goes_native and is_whole)
            except BaseException:
                discard_awaitables([part.handover and part.handover.result])
                raise
            for failure in part.failures:
                links[failure.step]._skip_or_raise(failure, batch)
            if part.handover:
                yield self._hand_over(part.handover, batch)

    def _send_ahead(self, output: Batch, steps_done: int, goes_native: bool) -> Batch:
        done = sum(link._operator_count for link in self.reach[1:steps_done])
        if not (done or goes_native):
            return output
        return Ahead(output.records, output.origin, output.rank, output.side, done, goes_native)

    def _skip_or_raise(self, failure: FailedCall, source: Batch) -> None:
        batch = source.derive([failure.record], lambda _: failure.row)
        if failure.is_non_pair:
            assert self._step.label
            raise self._step.label.failure(failure.error, batch, 0, PAIR_ADVICE)
        assert self._operator
        self._operator.skip_or_raise(failure.error, batch, 0)

    def _hand_over(self, handover: Handover, source: Batch) -> Batch:
        """The record and its awaitable, on their way to the step that must await it."""
        operator = self.reach[handover.step]._operator
        assert operator
        operator.step.mark_waiting()
        if not handover.step:
            raise MustAwait(CallResults(source, handover.row, [handover.result]))
        done = sum(link._operator_count for link in self.reach[1 : handover.step])
        origin = source.derive([], lambda _: handover.row).origin
        return Ahead([handover.record], origin, operators_done=done, awaitables=[handover.result])


def _apply_in_turn(
    transforms: list[Transform], batches: AsyncIterator[Batch]
) -> AsyncIterator[Batch]:
    for transform in transforms:
        batches = transform(batches)
    return batches
