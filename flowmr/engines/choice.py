"""Finds the engine that the options name. Each is imported only when it is chosen."""

from flowmr.operators.protocols import Sink
from flowmr.planning.plan import Plan
from flowmr.runtime.driver import Driver
from flowmr.settings import Options


def driver_for(plan: Plan, sink: Sink, options: Options) -> Driver:
    if options.engine == "inline":
        from flowmr.engines.inline import inline

        return Driver(plan, sink, options, inline)
    from flowmr.engines.local import local

    return Driver(plan, sink, options, local)
