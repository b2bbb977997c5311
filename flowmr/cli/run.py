"""`flowmr run`."""

import os
import sys
from functools import partial

from flowmr.cli.script import Script, parse, script_parser

_EXAMPLES = """\
  flowmr run --parallelism 4 --memory 2GB wordcount.py books/
  flowmr run --stats --report run.html wordcount.py books/
  flowmr run --engine inline wordcount.py books/"""


def main(arguments: list[str]) -> int:
    parser = script_parser("run", "Run a script as python would, under these options.", _EXAMPLES)
    parser.add_argument(
        "--stats",
        action="store_true",
        help="print where each action's time went, and what to change",
    )
    parser.add_argument(
        "--report", metavar="FILE", help="write the same, with timelines, as .json or .html"
    )
    script, parsed = parse(parser, arguments)
    if parsed.stats or parsed.report is not None:
        _run_observed(script, parsed.stats, parsed.report)
    else:
        script.run()
    return 0


def _run_observed(script: Script, stats: bool, path: str | None) -> None:
    from flowmr.engines.local import fork_client

    fork_client.prepare()  # As the script's first use of flowmr would, so that both load at once.
    from flowmr.api.runner import action
    from flowmr.insight.profile.run_profile import Account, accounting
    from flowmr.insight.report.summary import summary_of

    report = None
    if path is not None:
        from flowmr.insight.report.file import Report

        report = Report(path)
    accounts: list[Account] = []
    action.observers.append(partial(accounting, accounts, for_report=bool(report)))
    pid = os.getpid()
    try:
        script.run()
    finally:
        if os.getpid() == pid:  # A child that the script forked comes this way too.
            if report:
                report.write(script.argv, accounts)
            if stats:
                print(end="", flush=True)  # What the script printed comes first.
                texts = [summary_of(account) for account in accounts]
                print(*texts or [f"{script.name} ran no action."], sep="\n\n", file=sys.stderr)
