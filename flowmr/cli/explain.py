"""`flowmr explain`."""

from flowmr.cli.script import parse_arguments, script_parser, stop_script
from flowmr.config.precedence import current_options
from flowmr.insight.hooks import ActionHooks, attach
from flowmr.operators.protocols import Sink
from flowmr.planning.explain import explain
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.planning.physical.planner import plan_physical

_DESCRIPTION = "Run a script up to its first action, print that action's plan, and stop."
_EXAMPLES = """\
  flowmr explain wordcount.py books/
  flowmr explain --no-native wordcount.py books/"""


def main(arguments: list[str]) -> int:
    script, _ = parse_arguments(script_parser("explain", _DESCRIPTION, _EXAMPLES), arguments)
    explainer = _Explainer()
    attach(explainer)
    script.run_until_stopped()
    if not explainer.plans:
        raise script.no_action_error()
    print(explainer.plans[0])
    return 0


class _Explainer(ActionHooks):
    def __init__(self) -> None:
        # Several, if the script's threads or tasks each reach an action.
        self.plans: list[str] = []

    def choose_sink(self, plan: LogicalPlan, sink: Sink) -> Sink:
        self.plans.append(explain(plan_physical(plan, [sink], current_options())))
        stop_script()
