"""Holds an unordered result back from a caller that iterates, so that its run can share workers.

A run cannot go on after a death once it has shown part of such a result, and on shared workers the
death may be another run's doing. So it shows none until it has left the workers, or has them to
itself. That is worth the delay only if the result is quick to give once it has begun.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from flowmr.block import Block
from flowmr.compiler.ir.tree import NotCompilable
from flowmr.operators.calls.native_path import ResultUse, compile_for_use
from flowmr.operators.elementwise.function_step import FunctionStep
from flowmr.operators.storage.spool import Spool, SpoolQuota
from flowmr.planning.logical.nodes import Apply
from flowmr.planning.physical import nodes
from flowmr.runtime.driver.worker_group import WorkerGroup

# The verbs whose reducers call the user's function as they give their results.
_CALLING_VERBS = ("map_groups", "map_with_state")


class HeldOutput:
    """The parts of one attempt, on their way to the sink."""

    def __init__(
        self, show: Callable[[Block], Awaitable[None]], quota: SpoolQuota, is_holding: bool
    ) -> None:
        self._show, self._is_holding = show, is_holding
        self._spool = Spool(quota)
        # Past this many bytes, the run streams its result as soon as it is alone on its workers.
        self._room = quota.left // 2

    async def add(self, part: Block, workers: WorkerGroup) -> None:
        if self._is_holding:
            self._room -= len(part.data)
            if self._room > 0 or not workers.isolate():
                self._spool.append(part)
                return
            await self.release()
        await self._show(part)

    async def release(self) -> None:
        if self._is_holding:
            self._is_holding = False
            for part in self._spool:
                await self._show(part)
            self.close()

    def close(self) -> None:
        self._spool.close()


def is_quick_to_give(node: nodes.Exec) -> bool:
    """Whether all its records are nearly made by the time that it gives the first."""
    match node:
        case nodes.CacheScanExec():
            return True
        case nodes.ExchangeExec():
            return node.logical.call[0] not in _CALLING_VERBS
        case nodes.LimitExec() | nodes.CacheFillExec() | nodes.RelayExec():
            return is_quick_to_give(node.inputs[0])
        case nodes.StepsExec():
            return is_quick_to_give(node.inputs[0]) and all(map(_is_quick_step, node.chain))
    return False


def _is_quick_step(node: Apply) -> bool:
    """It gives at most a record for each, by a function that is one native expression."""
    step = node.step
    if not isinstance(step, FunctionStep):
        return node.call[0] in ("keys", "values")
    use = step.result_use
    if use in (None, ResultUse.ITEMS) or step.waits or not step.function.is_self_contained:
        return False
    compiled = compile_for_use(step.function.load(), use)
    return not isinstance(compiled, NotCompilable) and compiled.tree is not None
