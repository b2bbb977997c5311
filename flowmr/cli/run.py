"""`flowmr run`."""

import os
import sys

from flowmr.cli.script import Script, parse_arguments, script_parser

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
    script, parsed = parse_arguments(parser, arguments)
    if parsed.stats or parsed.report is not None:
        _run_profiled(script, parsed.stats, parsed.report)
    else:
        script.run()
    return 0


def _run_profiled(script: Script, stats: bool, path: str | None) -> None:
    from flowmr.engines.local import fork_client

    # The fork server starts first, so that it imports flowmr while this process does.
    fork_client.prestart()
    from flowmr.insight.hooks import attach
    from flowmr.insight.profile.run_profile import Profiler
    from flowmr.insight.report.summary import format_summary

    report = None
    if path is not None:
        from flowmr.insight.report.file import ReportFile

        report = ReportFile(path)
    profiler = Profiler(for_report=bool(report))
    pid = os.getpid()
    try:
        with attach(profiler):
            script.run()
    finally:
        if os.getpid() == pid:  # A child that the script forked gets here too.
            if report:
                report.write(script.argv, profiler.profiles)
            if stats:
                print(end="", flush=True)  # What the script printed comes first.
                texts = [format_summary(profile) for profile in profiler.profiles]
                print(*texts or [f"{script.name} ran no action."], sep="\n\n", file=sys.stderr)
