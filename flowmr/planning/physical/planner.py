"""Turns a logical plan into a physical one. It reads no input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from flowmr.config.options import Options
from flowmr.operators.protocols import Sink
from flowmr.planning.logical import nodes
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.logical.query import Query
from flowmr.planning.logical.streaming import Stateful, Windowed, WindowedShuffle
from flowmr.planning.physical import nodes as physical
from flowmr.planning.physical.nodes import Exec, StoreReason
from flowmr.planning.physical.plan import PhysicalPlan

if TYPE_CHECKING:
    from flowmr.operators.join.exchange import Join

# The nodes whose output cannot be resumed from a position within it.
_NOT_RESUMABLE = nodes.Shuffle, nodes.Sorted, nodes.Through, nodes.Limit, nodes.Piped


def plan_physical(
    logical: LogicalPlan, sinks: Sequence[Sink | None], options: Options
) -> PhysicalPlan:
    """There is one sink for each root of the logical plan."""
    planner = _Planner(
        logical, options, shows_as_it_goes=any(s and s.shows_output_early for s in sinks)
    )
    for node in logical.nodes:
        planner.add(node)
    roots = []
    for number, (root, sink) in enumerate(zip(logical.roots, sinks, strict=True)):
        key, stage = f"sink-{number}" if number else "sink", sink.explain() if sink else ""
        roots.append(physical.SinkExec(root, key, (planner.output(root, key),), sink, stage=stage))
    return PhysicalPlan(logical, options, list(nodes.walk(*roots)), roots)


class _Planner:
    def __init__(self, logical: LogicalPlan, options: Options, shows_as_it_goes: bool) -> None:
        self._logical, self._options = logical, options
        # Whether a retry may remake records that the caller has seen. On Ray, that is an error.
        self._may_retry_shown = (
            shows_as_it_goes and options.worker_retries > 0 and options.engine != "ray"
        )
        self._planned: dict[Node, Exec] = {}

    def add(self, node: Node) -> None:
        """Plan one node, whose inputs have been planned."""
        key = f"node-{self._logical.numbers[node]}"
        inputs = tuple(
            self.output(each, f"{key}-input-{slot}")
            for slot, each in enumerate(self._logical.inputs[node])
        )
        planned = self._translate(node, key, inputs)
        if reasons := self._reasons_to_store(node):
            is_read = isinstance(node, nodes.Read)
            stage = f"storing {node.brief() if is_read else self._logical.calls[node][0]}"
            planned = physical.StoreExec(node, f"{key}-output", (planned,), reasons, stage=stage)
        self._planned[node] = planned

    def output(self, node: Node, key: str) -> Exec:
        """What one consumer reads. `key` names that consumer's position in a store."""
        planned = self._planned[node]
        is_stored = isinstance(planned, physical.StoreExec)
        return physical.ReplayExec(node, key, (planned,)) if is_stored else planned

    def _reasons_to_store(self, node: Node) -> set[StoreReason]:
        reasons: set[StoreReason] = set()
        if node in self._logical.shared:
            reasons.add("shared")
        is_filled_cache = isinstance(node, nodes.Cache) and not self._logical.inputs[node]
        storable = node.divisible and not node.traits.live
        not_resumable = is_filled_cache or isinstance(node, _NOT_RESUMABLE)
        if self._options.checkpoint and not_resumable and storable:
            reasons.add("checkpointed")
        if isinstance(node, nodes.Sorted) and node.has_unstable_ties and self._may_retry_shown:
            reasons.add("committed")
        return reasons

    def _translate(self, node: Node, key: str, inputs: tuple[Exec, ...]) -> Exec:
        label = str(node.label)
        match node:
            case nodes.Read():
                return physical.ScanExec(node, key, (), output_stage=node.source.describe())
            case nodes.Apply():
                return _fuse(node, key, inputs[0])
            case nodes.Union():
                return physical.UnionExec(node, key, inputs)
            case nodes.Limit():
                return physical.LimitExec(node, key, inputs, stage="limit")
            case nodes.Cache() if inputs:
                return physical.CacheFillExec(node, key, inputs, stage="cache")
            case nodes.Cache():
                return physical.CacheScanExec(node, key, ())
            case nodes.Joined():
                return physical.JoinExec(
                    node, key, inputs, cast("Join", node.exchange), stage=label
                )
            case nodes.Shuffle():
                return physical.ExchangeExec(node, key, inputs, node.exchange, stage=label)
            case nodes.Sorted():
                merging = f"{label}, merging"
                return physical.SortExec(node, key, inputs, stage=label, output_stage=merging)
            case nodes.Through():
                return physical.JobExec(
                    node, key, inputs, stage=f"input of {label}", output_stage=label
                )
            case nodes.Piped():
                feeding = f"input of {label}"
                return physical.PipeExec(node, key, inputs, stage=feeding, output_stage=label)
            case Query():
                return physical.QueryExec(node, key, inputs, self._must_store_rows(node))
            case Windowed():
                return physical.WindowExec(node, key, inputs, stage=label)
            case WindowedShuffle():
                return physical.WindowedExchangeExec(node, key, inputs, stage=label)
            case Stateful():
                calling = f"{label}, calling"
                return physical.StatefulExec(node, key, inputs, stage=label, output_stage=calling)
        raise TypeError(f"the planner has no rule for {type(node).__name__}")

    def _must_store_rows(self, query: Query) -> bool:
        # A query need not give the same rows twice, so no epoch may point into a running one.
        # And DuckDB and a later shuffle may each take most of `memory`, so they take turns.
        return bool(self._options.checkpoint) or any(
            isinstance(node, nodes.Shuffle | nodes.Sorted) and query in nodes.walk(cast(Node, node))
            for node in self._logical.nodes
        )


def _fuse(node: nodes.Apply, key: str, upstream: Exec) -> physical.StepsExec:
    """A step joins the steps before it, unless a relay or a store comes between."""
    if node.relayed:
        upstream = physical.RelayExec(node, key, (upstream,), stage=str(node.call[0]))
    if isinstance(upstream, physical.StepsExec):
        return physical.StepsExec(node, key, upstream.inputs, (*upstream.chain, node))
    return physical.StepsExec(node, key, (upstream,), (node,))
