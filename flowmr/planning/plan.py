"""One action's view of the nodes: fixed when it starts, whatever caches fill meanwhile."""

from __future__ import annotations

from collections import Counter

from flowmr.errors import PlanError
from flowmr.planning.nodes import Node, Read, walk

# The customary guess at what a filter keeps. A wrong one costs time, never the result.
_FILTERED = 0.1


class Plan:
    def __init__(self, root: Node) -> None:
        self.root = root
        self.nodes = list(walk(root))
        self.inputs = {node: node.inputs for node in self.nodes}
        self.calls = {node: node.call for node in self.nodes}
        # Numbers follow the user's verbs alone, so they can name things in a checkpoint.
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        uses = Counter(each for inputs in self.inputs.values() for each in inputs)
        self.shared = {node for node, count in uses.items() if count > 1}
        if any(node.traits.endless for node in self.shared):
            raise PlanError(
                "An endless flow is used twice in one action, and could never be stored whole. "
                "Make both results in one pass with flat_map, or run two actions."
            )

    def estimate(self, node: Node) -> float:
        """Roughly how many bytes a node has, going by the input behind it."""
        behind = list(walk(node))
        sizes = [each.source.estimate() for each in behind if isinstance(each, Read)]
        total = sum(float("inf") if size is None else size for size in sizes)
        return total * _FILTERED if any(each.call[0] == "filter" for each in behind) else total
