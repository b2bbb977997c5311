"""A plan as text: its stages in the order they start, and how each step will run."""

from __future__ import annotations

from flowmr.config.options import Options
from flowmr.operators.aggregate.totals import Count
from flowmr.operators.elementwise.pushdown import plan_pushdown
from flowmr.operators.protocols import Sink, Step
from flowmr.planning.logical import nodes
from flowmr.planning.logical.nodes import Node
from flowmr.planning.logical.plan import LogicalPlan


def explain(plan: LogicalPlan, options: Options, sink: Sink | None = None) -> str:
    readers = {each: node for node in plan.nodes for each in plan.inputs[node]}
    stages: list[list[str]] = []
    stage_of: dict[Node, int] = {}
    for node in plan.nodes:
        inputs = plan.inputs[node]
        line = _describe(node, plan, readers, options, sink)
        if isinstance(node, nodes.Apply) and not node.relayed and inputs[0] not in plan.shared:
            stage_of[node] = stage_of[inputs[0]]
            stages[stage_of[node]].append(line)
        else:
            behind = " and ".join(str(stage_of[each] + 1) for each in inputs)
            stage_of[node] = len(stages)
            stages.append(
                [f"stage {len(stages) + 1}" + (f", from {behind}" if behind else ""), line]
            )
        if node in plan.shared:
            stages[stage_of[node]].append("stored, since it is used more than once")
    if sink:
        stages[stage_of[plan.root]].append(sink.explain())
    workers = 1 if options.engine == "inline" else options.parallelism
    heading = (
        f"engine={options.engine} workers={workers} mappers={options.mappers} "
        f"reducers={options.reducers} reader={options.reader}"
    )
    return "\n".join([heading, *("\n  ".join(lines) for lines in stages)])


def outline(node: Node, depth: int = 12) -> str:
    """The last few verbs on one line, as they were chained. It opens no file."""
    if not depth:
        return "..."
    first, *others = [
        outline(each, depth - 1 if not n else min(depth - 1, 2))
        for n, each in enumerate(node.inputs)
    ] or [""]
    text = f"{node.call[0]}({', '.join(others)})" if others else node.brief()
    return f"{first}.{text}" if first else text


def _describe(
    node: Node, plan: LogicalPlan, readers: dict[Node, Node], options: Options, sink: Sink | None
) -> str:
    if not isinstance(node, nodes.Read):
        return node.explain(options)
    steps: list[Step] = []
    last: Node = node
    while last not in plan.shared and isinstance(after := readers.get(last), nodes.Apply):
        if after.relayed:
            break
        steps.append(after.step)
        last = after
    counts = last is plan.root and isinstance(sink, Count)
    return node.source.explain(options, plan_pushdown(steps, options, whole=not counts))
