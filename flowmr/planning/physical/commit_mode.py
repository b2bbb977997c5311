"""Whether a run commits its output as it goes, and the plans that cannot be run in that way."""

from __future__ import annotations

from typing import NamedTuple

from flowmr.errors import PlanError
from flowmr.operators.protocols import Sink
from flowmr.planning.physical.nodes import UnionExec
from flowmr.planning.physical.plan import PhysicalPlan


class CommitMode(NamedTuple):
    # Output is committed epoch by epoch, and the run may be stopped and resumed.
    continuous: bool
    # After a worker's death there is an epoch, or the beginning, to go back to.
    recoverable: bool


def choose_commit_mode(plan: PhysicalPlan, sink: Sink) -> CommitMode:
    logical, checkpoint = plan.logical, plan.options.checkpoint
    traits = logical.root.traits
    if traits.endless and not sink.accepts_endless:
        raise PlanError(
            f"{sink.explain()} could never finish, because the flow is endless. Iterate over "
            'it, write it to a directory (a path that ends in "/"), or put limit(n) before it.'
        )
    continuous = traits.endless or (traits.follows and sink.accepts_endless)
    if continuous and (part := sink.typical_part()) and logical.would_follow(part):
        raise PlanError(
            f"{sink.explain()} writes where this flow follows, so it would read its own output "
            "for ever. Write outside the input, or follow a narrower pattern."
        )
    recoverable = not continuous or all(node.savable for node in logical.nodes)
    if checkpoint and not recoverable:
        raise PlanError(
            "checkpoint cannot be used on an endless flow through a Job or pipe, whose state "
            "cannot be saved. Use map_with_state or window, or run without checkpoint."
        )
    unions = (node for node in plan.nodes if isinstance(node, UnionExec))
    leading = (each.logical for union in unions for each in union.inputs[:-1])
    if checkpoint and continuous and any(node.traits.follows for node in leading):
        raise PlanError(
            "With checkpoint, a run ends where follow does, so only the last flow of a union "
            "may follow. To follow several logs at once, give follow a list of paths."
        )
    return CommitMode(continuous, recoverable)
