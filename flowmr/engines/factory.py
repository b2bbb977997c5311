"""Finds the engine that the options name. Each is imported only when it is chosen."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from flowmr.config.options import Options
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.driver.epoch_driver import Driver

if TYPE_CHECKING:
    from flowmr.engines.ray.driver import RayDriver

AnyDriver: TypeAlias = "Driver | RayDriver"


def driver_for(plan: LogicalPlan, sink: Sink, options: Options) -> AnyDriver:
    if options.engine == "ray":
        from flowmr.engines.ray.driver import RayDriver

        return RayDriver(plan, sink, options)
    if options.engine == "inline":
        from flowmr.engines.inline import inline

        return Driver(plan, sink, options, inline)
    from flowmr.engines.local.lease import local

    return Driver(plan, sink, options, local)
