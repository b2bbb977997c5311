"""The settings in the user's modules that a plan's functions may read."""

from __future__ import annotations

import warnings

from flowmr.io.protocols import Source
from flowmr.operators.calls.function import Function
from flowmr.operators.calls.settings.apply import Setting
from flowmr.operators.calls.settings.code_uses import find_uses
from flowmr.operators.calls.settings.collect import collect_settings
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Cache, Read
from flowmr.planning.logical.plan import LogicalPlan


def find_settings(plan: LogicalPlan, sink: Sink) -> tuple[Setting, ...]:
    """As they are now. They are no part of the job's digest."""
    samples = [source.sample_objects() for source in _list_sources(plan)]
    is_cached = any(isinstance(node, Cache) and not plan.inputs[node] for node in plan.nodes)
    return collect_settings(
        _list_functions(plan, sink),
        [record for sample in samples for record in sample or ()],
        has_other_records=is_cached or any(sample is None for sample in samples),
    )


def warn_of_changed_classes(plan: LogicalPlan, sink: Sink) -> None:
    """For `inline`, which must use the script's own classes, so that its records have them."""
    for roots in filter(None, (function.roots for function in _list_functions(plan, sink))):
        uses = [find_uses(code) for code in roots.codes if roots.classes]
        names = set().union(*(each.names for each in uses))
        names = names.difference(*(each.assigned_parts for each in uses))
        for cls, earlier in roots.classes.items():
            for name in sorted(names & vars(cls).keys()):
                if name not in earlier or vars(cls)[name] is not earlier[name]:
                    warnings.warn(
                        f"{cls.__qualname__}.{name} has changed since its verb was called, and "
                        'only engine="inline" sees that. Set it before calling the verb.',
                        RuntimeWarning,
                        stacklevel=1,
                    )


def _list_sources(plan: LogicalPlan) -> list[Source]:
    return [node.source for node in plan.nodes if isinstance(node, Read)]


def _list_functions(plan: LogicalPlan, sink: Sink) -> list[Function]:
    arguments = [*sink.functions, *(each for call in plan.calls.values() for each in call)]
    arguments += (each for source in _list_sources(plan) for each in source.functions)
    return [each for each in arguments if isinstance(each, Function)]
