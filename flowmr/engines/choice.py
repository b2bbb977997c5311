"""Finds the engine that the options name. Each is imported only when it is chosen."""

from flowmr.planning.plan import Plan
from flowmr.runtime.crew import Engine
from flowmr.settings import Options


def engine_for(options: Options, plan: Plan) -> Engine:
    if options.engine == "inline":
        from flowmr.engines.inline import inline

        return inline
    from flowmr.engines.local import local

    return local
