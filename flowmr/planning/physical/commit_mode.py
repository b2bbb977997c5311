"""Whether a run commits its output as it goes, and the plans that cannot be run in that way."""

from __future__ import annotations

from typing import NamedTuple

from flowmr.config.options import Options
from flowmr.errors import PlanError
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Union
from flowmr.planning.logical.plan import LogicalPlan


class Continuity(NamedTuple):
    # Output is committed epoch by epoch, and the run may be stopped and taken up again.
    continuous: bool
    # After a death there is an epoch, or a beginning, to go back to.
    savable: bool


def continuity_of(plan: LogicalPlan, sink: Sink, options: Options) -> Continuity:
    traits = plan.root.traits
    if traits.endless and not sink.continues:
        raise PlanError(
            f"{sink.explain()} could never finish, because the flow is endless. Iterate over "
            'it, write it to a directory (a path that ends in "/"), or put limit(n) before it.'
        )
    continuous = traits.endless or (traits.follows and sink.continues)
    if continuous and (part := sink.typical_part()) and plan.would_follow(part):
        raise PlanError(
            f"{sink.explain()} writes where this flow follows, so it would read its own output "
            "for ever. Write outside the input, or follow a narrower pattern."
        )
    savable = not continuous or all(node.savable for node in plan.nodes)
    if options.checkpoint and not savable:
        raise PlanError(
            "checkpoint cannot be used on an endless flow through a Job or pipe, whose state "
            "cannot be saved. Use map_with_state or window, or run without checkpoint."
        )
    unions = (node for node in plan.nodes if isinstance(node, Union))
    leading = (each for union in unions for each in plan.inputs[union][:-1])
    if options.checkpoint and continuous and any(node.traits.follows for node in leading):
        raise PlanError(
            "With checkpoint, a run ends where follow does, so only the last flow of a union "
            "may follow. To follow several logs at once, give follow a list of paths."
        )
    return Continuity(continuous, savable)
