"""Which of a run's stages feeds which. Meters know a stage only by the name the runtime gave it."""

from __future__ import annotations

from collections.abc import Iterable

from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.logical.query import Query

# The kinds of actor, in the order that records pass through them.
KINDS = ("source", "reader", "mapper", "partitioner", "reducer", "sink")


class Stages:
    """`names` are in the plan's order. One that belongs to no node, such as "epochs", is last."""

    def __init__(self, plan: LogicalPlan, sink: str, measured: Iterable[str]) -> None:
        known = dict.fromkeys(measured)
        self.feeders: dict[str, list[str]] = {}

        def through(names: list[str], before: list[str]) -> list[str]:
            """Chain those of `names` that ran after `before`, and give the chain's end."""
            for name in filter(known.__contains__, names):
                feeders = dict.fromkeys([*self.feeders.get(name, ()), *before])
                self.feeders[name], before = [each for each in feeders if each != name], [name]
            return before

        latest: dict[Node, list[str]] = {}
        for node in plan.nodes:
            inputs = [latest[each] for each in plan.inputs[node]]
            for slot, table in enumerate(node.tables if isinstance(node, Query) else ()):
                inputs[slot] = through([f"sql table {table!r}"], inputs[slot])
            before = list(dict.fromkeys(name for names in inputs for name in names))
            latest[node] = through(_names(node, plan, sink), before)
        self.feeders |= {name: [] for name in known if name not in self.feeders}
        self.names = list(self.feeders)


def _names(node: Node, plan: LogicalPlan, sink: str) -> list[str]:
    """What the stages that a node can have are called, in the order that they would run."""
    verb = str(plan.calls[node][0])
    label = str(node.label or verb)
    names = [f"input of {label}", label, f"{label}, merging", f"storing {verb}"]
    return [*names, sink] if node is plan.root else names
