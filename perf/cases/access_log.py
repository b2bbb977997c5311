"""A parser of several statements, then a sum by key, beside a loop that calls the same parser."""

from perf.case import AnswerRows, BenchmarkTask, Case, Program, flowmr
from perf.datasets import ACCESS_LOG


def flow(task: BenchmarkTask) -> AnswerRows:
    import flowmr as fm
    from examples.access_log import traffic_by_page

    return [(page, *sums) for page, sums in traffic_by_page(fm.read_text(task.input)).collect()]


def loop(task: BenchmarkTask) -> AnswerRows:
    from examples.access_log import parse

    totals: dict[str, list[int]] = {}
    with open(task.input, encoding="utf-8-sig") as lines:
        for line in lines:
            try:
                page, (requests, errors, sent) = parse(line)
            except (IndexError, ValueError):
                continue
            if (total := totals.get(page)) is None:
                total = totals[page] = [0, 0, 0]
            total[0] += requests
            total[1] += errors
            total[2] += sent
    return [(page, *total) for page, total in totals.items()]


CASES = [
    Case(
        "access-log",
        "requests, errors and bytes by page",
        ACCESS_LOG,
        flowmr(flow),
        [Program("python loop", loop, speed=4)],
    )
]
