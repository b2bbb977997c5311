"""What it costs to watch a run: word count under `--stats --report`, beside the same without."""

from perf.case import Case, Program, Rows, Task, flowmr
from perf.cases.wordcount import three_lambdas
from perf.datasets import TEXT


def observed(task: Task) -> Rows:
    from functools import partial

    from flowmr.api import running
    from flowmr.insight.account import Account, accounting
    from flowmr.insight.report import Report
    from flowmr.insight.summary import summary_of

    accounts: list[Account] = []
    running.observers.append(partial(accounting, accounts))
    counts = three_lambdas(task)
    Report(task.output + ".html").write([], accounts)
    summary_of(accounts[0])
    return counts


CASES = [
    Case(
        "stats",
        "word count, with stats and a report",
        TEXT,
        flowmr(observed),
        [Program("without", three_lambdas, needs="flowmr", speed=1 / 1.02)],
    ),
]
