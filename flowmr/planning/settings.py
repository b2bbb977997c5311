"""The settings in the user's modules that a plan's functions may read."""

from __future__ import annotations

from flowmr.operators.calls.function import Function
from flowmr.operators.calls.settings.apply import Setting
from flowmr.operators.calls.settings.collect import collect_settings
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Cache, Read
from flowmr.planning.logical.plan import LogicalPlan


def find_settings(plan: LogicalPlan, sink: Sink) -> tuple[Setting, ...]:
    """As they are now. They are no part of the job's digest."""
    sources = [node.source for node in plan.nodes if isinstance(node, Read)]
    arguments = [*sink.functions, *(each for call in plan.calls.values() for each in call)]
    arguments += (each for source in sources for each in source.functions)
    samples = [source.sample_objects() for source in sources]
    is_cached = any(isinstance(node, Cache) and not plan.inputs[node] for node in plan.nodes)
    return collect_settings(
        (each for each in arguments if isinstance(each, Function)),
        [record for sample in samples for record in sample or ()],
        has_other_records=is_cached or any(sample is None for sample in samples),
    )
