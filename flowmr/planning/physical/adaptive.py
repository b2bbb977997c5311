"""The choices that are made during a run, from the sizes of its data. Every engine calls these.

A sort's ranges are chosen likewise, by `SortBy.ranges`.
"""

from __future__ import annotations

from collections.abc import Iterable

from flowmr.operators.join.broadcast import can_broadcast
from flowmr.operators.memory.materialize import Summary
from flowmr.planning.logical.nodes import Node, Read, walk
from flowmr.planning.physical.nodes import JoinExec

# The customary guess at what a filter keeps. A wrong one costs time, never the result.
_FILTER_SELECTIVITY = 0.1
_BROADCAST_BYTES = 64 << 20
# All the copies of a broadcast side together may take `memory` divided by this.
_BROADCAST_MEMORY_DIVISOR = 32
# A side that the workers map is there twice: in shared memory, and in the worker that builds it.
MAPPED_COPIES = 2


def choose_side_to_measure(node: JoinExec) -> int | None:
    """Of the sides that this kind of join could broadcast, the one that looks smaller."""
    sides = [side for side in (1, 0) if can_broadcast(node.join.how, side)]
    return min(sides, key=lambda side: _estimate_bytes(node.inputs[side].logical), default=None)


def should_broadcast(measured: Iterable[Summary], memory: int, copies: int) -> bool:
    limit = min(memory // (_BROADCAST_MEMORY_DIVISOR * copies), _BROADCAST_BYTES)
    return sum(summary.nbytes for summary in measured) <= limit


def _estimate_bytes(node: Node) -> float:
    """Roughly how large a node's output is, going by the sources behind it."""
    behind = list(walk(node))
    sizes = [each.source.estimate() for each in behind if isinstance(each, Read)]
    total = sum(float("inf") if size is None else size for size in sizes)
    is_filtered = any(each.call[0] == "filter" for each in behind)
    return total * _FILTER_SELECTIVITY if is_filtered else total
