"""Finds the engine that the options name. Each is imported only when it is chosen."""

from __future__ import annotations

from functools import partial

from flowmr.config.options import Options
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.cache_budget import CacheBudget
from flowmr.runtime.driver.base import Driver
from flowmr.runtime.driver.epoch_driver import EpochDriver


def make_driver(plan: LogicalPlan, sink: Sink, options: Options, caches: CacheBudget) -> Driver:
    from flowmr.planning.settings import find_settings, warn_of_changed_classes

    if options.engine == "ray":
        from flowmr.engines.ray.driver import RayDriver

        return RayDriver(plan, sink, options)
    if options.engine == "inline":
        from flowmr.engines.inline import inline

        warn_of_changed_classes(plan, sink)
        return EpochDriver(plan, sink, options, inline, caches)
    from flowmr.engines.local.lease import local
    from flowmr.runtime.ambient.caller_end import CallerEnd

    # The search comes first, since it finds the context variables whose values must go too.
    settings = find_settings(plan, sink)
    engine = partial(local, CallerEnd(may_resume=bool(options.checkpoint)), settings)
    return EpochDriver(plan, sink, options, engine, caches)
