"""Which jobs are worth trying without workers. Whether they stay native shows only as they run."""

from __future__ import annotations

from collections.abc import Iterator

from flowmr.config import SMALL_BYTES
from flowmr.config.options import Options
from flowmr.config.precedence import is_chosen
from flowmr.operators.calls.function import Function
from flowmr.operators.protocols import Sink, Step
from flowmr.operators.sync_core import SyncCollector
from flowmr.planning.logical import nodes
from flowmr.planning.logical.plan import LogicalPlan

# With less, the job's state might have to spill.
_MIN_MEMORY = 256 << 20
# Columns need no parsing, so one thread decodes this much in less time than workers take to start.
_MAX_SELECTED_BYTES = 8 << 20
# The verbs whose operators respect `Context.speculative`, and need no event loop.
_VERBS = frozenset(
    {
        *("map", "flat_map", "filter", "key_by", "map_values", "keys", "values", "sample"),
        *("reduce_by_key", "aggregate_by_key", "count_by_key", "frequencies", "distinct"),
        *("group_by_key", "map_groups", "join", "cogroup", "sort_by", "limit", "union"),
        *("cache", "cached"),
    }
)


def is_small(plan: LogicalPlan, sink: Sink, options: Options) -> bool:
    """Choosing an engine asks for its workers. Choosing `parallelism` only sets a cap."""
    if is_chosen("engine") or options.checkpoint or options.progress or not options.native:
        return False
    reads = [node for node in plan.nodes if isinstance(node, nodes.Read)]
    verbs = [node for node in plan.nodes if not isinstance(node, nodes.Read)]
    arguments = [*sink.functions, *(each for node in verbs for each in node.call)]
    return (
        options.memory >= _MIN_MEMORY
        and isinstance(sink.collector, SyncCollector)
        and all(node.call[0] in _VERBS for node in verbs)
        and all(it.is_small or plan.inputs[it] for it in verbs if isinstance(it, nodes.Cache))
        and not any(node.step.waits for node in verbs if isinstance(node, nodes.Apply))
        and all(each.is_self_contained for each in arguments if isinstance(each, Function))
        and all(it.source.is_small(SMALL_BYTES) or _skips_most(it, plan, options) for it in reads)
    )


def _skips_most(read: nodes.Read, plan: LogicalPlan, options: Options) -> bool:
    """Whether a filter lets a large source pass over all but a little of its input."""
    if not read.source.skips_rows:
        return False
    from flowmr.operators.elementwise.pushdown import plan_pushdown, starts_with_conditions

    steps = list(_find_fused_steps(read, plan))
    if not starts_with_conditions(steps):
        return False
    return read.source.reads_at_most(_MAX_SELECTED_BYTES, plan_pushdown(steps, options, whole=True))


def _find_fused_steps(node: nodes.Node, plan: LogicalPlan) -> Iterator[Step]:
    """The steps that run in the tasks that read `node`."""
    consumers = {each: consumer for consumer, inputs in plan.inputs.items() for each in inputs}
    while node not in plan.shared and isinstance(after := consumers.get(node), nodes.Apply):
        if after.relayed:
            return
        yield after.step
        node = after
