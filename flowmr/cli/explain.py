"""`flowmr explain`."""

from flowmr.api.runner import action
from flowmr.cli.script import parse, script_parser, stop
from flowmr.config.precedence import current_options
from flowmr.operators.protocols import Sink
from flowmr.planning.explain import explain
from flowmr.planning.logical.plan import LogicalPlan

_DESCRIPTION = "Run a script up to its first action, print that action's plan, and stop."
_EXAMPLES = """\
  flowmr explain wordcount.py books/
  flowmr explain --no-native wordcount.py books/"""


def main(arguments: list[str]) -> int:
    script, _ = parse(script_parser("explain", _DESCRIPTION, _EXAMPLES), arguments)
    plans: list[str] = []

    def intercept(plan: LogicalPlan, sink: Sink) -> Sink:
        plans.append(explain(plan, current_options(), sink))
        stop()

    action.interceptors.append(intercept)
    script.run_until_stopped()
    if not plans:
        raise script.ran_no_action()
    print(plans[0])
    return 0
