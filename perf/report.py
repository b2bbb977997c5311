"""Results, as a table for people and as pyperf benchmarks for `pyperf compare_to` and the chart."""

import textwrap
from collections.abc import Iterator
from statistics import median

import pyperf

from perf.case import MB
from perf.harness import CaseResult, Trial


def table(comparison: CaseResult) -> Iterator[str]:
    case, subject = comparison.case, comparison.subject
    yield f"{_label(comparison)}: {case.title}"
    if subject.input:
        size = f", {subject.input.stat().st_size / MB:,.1f} MB" if subject.input.is_file() else ""
        yield f"  on {subject.input}{size}"
    for trial in comparison.trials:
        if trial.failure:
            yield f"  {trial.program.name:<22} FAILED"
            yield textwrap.indent(trial.failure, " " * 6)
            continue
        benchmark = _benchmark(comparison, trial)
        time = benchmark.format_value(benchmark.median())
        if len(trial.seconds) > 1:
            time += f" ±{benchmark.median_abs_dev() / benchmark.median():.0%}"
        memory = f"{trial.peak / MB:>7,.0f} MB" if trial.peak else ""
        findings = "; ".join(_findings(comparison, trial))
        yield f"  {trial.program.name:<22} {time:>14}{memory}  {findings}".rstrip()


def benchmarks(comparison: CaseResult) -> list[pyperf.Benchmark]:
    return [_benchmark(comparison, trial) for trial in comparison.trials if not trial.failure]


def _label(comparison: CaseResult) -> str:
    settings = (f"{name}={value}" for name, value in comparison.setting.items())
    return " ".join([comparison.case.name, *settings])


def _findings(comparison: CaseResult, trial: Trial) -> Iterator[str]:
    subject, program, limit = comparison.subject, trial.program, comparison.case.memory_limit
    if trial is subject:
        if limit:
            yield _verdict(f"at most {limit / MB:,.0f} MB", trial.peak <= limit)
        return
    if subject.failure:
        return

    speed = median(trial.seconds) / median(subject.seconds)
    if program.speed is None:
        yield f"flowmr has {speed:.2f}x its speed"
    elif program.speed >= 1:
        verdict = _verdict(f"at least {program.speed:g}x", speed >= program.speed)
        yield f"flowmr has {speed:.2f}x its speed {verdict}"
    else:
        verdict = _verdict(f"at most {1 / program.speed:g}x", speed >= program.speed)
        yield f"flowmr takes {1 / speed:.2f}x its time {verdict}"
    if program.memory and trial.peak:
        memory = subject.peak / trial.peak
        verdict = _verdict(f"at most {program.memory:.2g}x", memory <= program.memory)
        yield f"{memory:.2f}x its memory {verdict}"
    if trial.remark:
        yield trial.remark


def _verdict(target: str, met: bool) -> str:
    return f"[target {target}: {'met' if met else 'MISSED'}]"


def _benchmark(comparison: CaseResult, trial: Trial) -> pyperf.Benchmark:
    program = trial.program
    other = "baseline" if program.is_flowmr or program.yardstick else "peer"
    facts = {
        "name": f"{_label(comparison)}/{program.name}",
        "unit": "second",
        "case": _label(comparison),
        "program": program.name,
        "role": "subject" if trial is comparison.subject else other,
        "cores": trial.cores,
        "input": trial.input and trial.input.name,
        "peak_pss": trial.peak,
        "target_speed": program.speed,
    }
    metadata = {name: value for name, value in facts.items() if value}
    return pyperf.Benchmark([pyperf.Run(trial.seconds, metadata=metadata)])
