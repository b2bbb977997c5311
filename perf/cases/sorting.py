"""Sorting a file's lines into another file, beside sort(1) with the same cores and memory."""

from perf.case import BenchmarkTask, Case, Program, flowmr
from perf.datasets import RECORDS

SORT = ["env", "LC_ALL=C", "sort", "-S", "2G", "--parallel={cores}", "-o", "{output}", "{input}"]


def sort_lines(task: BenchmarkTask) -> None:
    import flowmr as fm

    fm.read_text(task.input).sort_by().write_text(task.output)


CASES = [
    Case(
        "sort",
        "the lines of a file, in 2 GB of memory",
        RECORDS.part(0.24),
        flowmr(sort_lines, memory="2GB"),
        [Program("sort", SORT, speed=1)],
        exact=True,
    )
]
